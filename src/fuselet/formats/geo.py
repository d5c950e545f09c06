"""Reading pictures that have a place on the map, through rasterio."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats.common import SOFTWARE, decoding, in_file
from fuselet.formats.segments import Segments, whole_segments
from fuselet.image import Geometry, Image, Meaning, Place, Shape, Stored, Tags, Window
from fuselet.image.stored import WindowDecoder

Grid = dict[str, Any] | None  # to resample to

BAND_PROPERTIES = ("descriptions", "units", "scales", "offsets", "colorinterp")
SEGMENT = 512
GEO_BOXES = b"uuid\xb1\x4b\xf8\xbd", b"asoc\0\0\0\x11lbl gml.data", b"asoc\0\0\0\x10lbl gml.data"
# By default GDAL takes one band's nodata for data, and fits its approximations to each window, which leaves seams.
WARPING = {"UNIFIED_SRC_NODATA": "NO", "tolerance": 1e-6, "XSCALE": 1, "YSCALE": 1}
GDAL_CACHE = 8 << 20  # bytes that one handle may hold


def opened(path: Path, *arguments: Any, **options: Any) -> Any:
    rasterio = from_extra("rasterio", "geo", f"{path}, which has a place on the map,")
    if any("\ud800" <= letter <= "\udfff" for letter in str(path.absolute())):
        raise InputError(f"GDAL cannot open {path}, because its name or its folder's is not UTF-8; rename it")
    return rasterio.open(path.absolute(), *arguments, **options)


def has_place(jp2: Path) -> bool:
    """Whether a JPEG 2000 file has a box of GeoJP2 or GMLJP2."""
    with decoding(jp2), jp2.open("rb") as file:
        while len(head := file.read(32)) >= 8:
            if head[4:].startswith(GEO_BOXES):
                return True
            size = int.from_bytes(head[:4])
            size = int.from_bytes(head[8:16]) if size == 1 else size
            if size < 8:
                break
            file.seek(size - len(head), 1)
    return False


def open_images(path: Path) -> list[Image]:
    with decoding(path), opened(path) as dataset:
        if dataset.colorinterp[0].name == "palette":
            raise InputError(f"{path} holds classes with a palette, which cannot be mixed; expand it to RGB")
        files = tuple(Path(own) for own in dataset.files if not own.startswith("/vsi"))
        if missing := [own for own in files if not own.exists()]:
            raise InputError(f"{path} refers to {missing[0]}, which is not there")
        bands = _data_bands(dataset)
        properties = {name: tuple(getattr(dataset, name)[band - 1] for band in bands) for name in BAND_PROPERTIES}
        properties["tags"] = tuple(
            {name: own for name, own in dataset.tags(band).items() if not name.startswith("STATISTICS_")}
            for band in bands
        )
        meaning = Meaning(is_rgb(properties["colorinterp"]), nodata=dataset.nodata, bands=properties)
        gcps, gcp_crs = dataset.gcps
        transform = None if gcps or dataset.transform.is_identity else dataset.transform
        geometry = Geometry(Place(dataset.crs or gcp_crs, transform, gcps, dataset.rpcs))
        tags = Tags(side_files=files, gdal=dataset.tags(), is_output=dataset.tags().get("TIFFTAG_SOFTWARE") == SOFTWARE)
        block = dataset.block_shapes[0]
        is_tiled = block[1] < dataset.width
        rows, columns = (side * max(SEGMENT // side, 1) if side <= 4 * SEGMENT else SEGMENT for side in block)
        segment = (rows, columns) if is_tiled else (SEGMENT // 8, dataset.width)
        is_cheap = is_tiled and dataset.driver == "GTiff" and not dataset.compression
        pixels = _stored(path, (*dataset.shape, len(bands)), np.result_type(*dataset.dtypes), segment, None, is_cheap)
    return [in_file(path, pixels, tags=tags, meaning=meaning, geometry=geometry)]


def resampled(image: Image, place: Place, shape: Shape) -> Image:
    """Read on another grid."""
    grid = {"crs": place.crs, "transform": place.transform, "height": shape[0], "width": shape[1]}
    own = image.geometry.place
    assert own
    pixels = _stored(image.tags.path, (*shape, image.channels), image.dtype, (SEGMENT, SEGMENT), grid)
    rpcs = own.resampled(place.warp_to(own)).rpcs if own.crs == place.crs else None
    return replace(image, pixels=pixels, geometry=Geometry(replace(place, rpcs=rpcs)))


def _stored(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], segment: Shape, grid: Grid, is_cheap: bool = False
) -> Stored:
    windows = Segments(
        path, (shape[0], shape[1]), segment, partial(_Reader, path.absolute(), grid), _Reader.read, GDAL_CACHE
    )
    return Stored(
        shape,
        dtype,
        partial(_decode, windows, (shape[0], shape[1])),
        WindowDecoder(windows, None if is_cheap else whole_segments(segment), segment),
    )


def is_rgb(colours: Sequence[Any]) -> bool:
    return [colour.name for colour in colours] == ["red", "green", "blue"]


def _data_bands(dataset: Any) -> list[int]:
    return [band for band, colour in enumerate(dataset.colorinterp, 1) if colour.name != "alpha"]


def _decode(windows: Segments, shape: Shape) -> Image:
    """By window too, or GDAL would cache a second copy."""
    return windows(Window.whole(shape))


def _half_span(grid: dict[str, Any], dataset: Any) -> float:
    """What makes a difference of left edges one of middles."""
    return (grid["transform"].a * grid["width"] - dataset.transform.a * dataset.width) / 2


class _Reader:
    """A file's bands, resampled to a grid if one is given. The file closes with it."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.view = self.dataset = dataset = opened(path)
        self.bands = _data_bands(dataset)
        if grid:
            from rasterio.enums import Resampling
            from rasterio.vrt import WarpedVRT

            # Without a nodata value, only an alpha band can say what falls outside the source.
            extra: dict[str, Any] = {"add_alpha": dataset.nodata is None and len(self.bands) == dataset.count}
            extra |= {} if dataset.crs else {"src_crs": "EPSG:3857", "crs": "EPSG:3857"}
            if dataset.crs and dataset.crs.is_geographic and dataset.crs == grid["crs"]:  # 180° east is 180° west
                turn = 360 * round((grid["transform"].c - dataset.transform.c + _half_span(grid, dataset)) / 360)
                extra["src_transform"] = dataset.transform.translation(turn, 0) @ dataset.transform
            self.view = WarpedVRT(dataset, resampling=Resampling.cubic, **grid | extra | WARPING)

    def read(self, window: Window) -> Image:
        view, place = self.view, (window[:2], window[2:])
        pixels = np.empty((*window.shape, len(self.bands)), np.result_type(*view.dtypes))
        for _, run in groupby(range(len(self.bands)), lambda index: view.dtypes[self.bands[index] - 1]):
            own = slice((indices := list(run))[0], indices[-1] + 1)  # a VRT's bands may differ in type
            view.read(self.bands[own], out=np.moveaxis(pixels[..., own], 2, 0), window=place)
        if len(self.bands) < view.count:
            return Image(pixels, view.read(view.count, window=place)[..., None] > 0)
        whole = all(flag.name == "all_valid" for flags in view.mask_flag_enums for flag in flags)
        return Image(pixels, None if whole else np.moveaxis(view.read_masks(self.bands, window=place) > 0, 0, 2))
