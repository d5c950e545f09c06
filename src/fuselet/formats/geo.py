"""GeoTIFF, through rasterio."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.frame import SOFTWARE, Frame, Geo, Metadata, Raster, decoding, from_extra
from fuselet.runtime.kernel import Array
from fuselet.runtime.windows import Shape, Window

BAND_PROPERTIES = ("descriptions", "units", "scales", "offsets", "colorinterp")
SNAP = 1e-3  # pixels: grids this close are the same


@contextmanager
def _opened(path: Path, *arguments: Any, **options: Any) -> Iterator[Any]:
    rasterio = from_extra("rasterio", "geo", f"{path}, a GeoTIFF,")
    with warnings.catch_warnings(action="ignore"):  # that a file with only a nodata value has no place
        dataset = rasterio.open(path.absolute(), *arguments, **options)
    with dataset:
        yield dataset


def open_frames(path: Path) -> list[Frame]:
    with decoding(path), _opened(path) as dataset:
        if dataset.colorinterp[0].name == "palette":
            raise InputError(f"{path} holds classes with a palette, which cannot be mixed; expand it to RGB")
        bands = _data_bands(dataset)
        profile = {"crs": dataset.crs or dataset.gcps[1], "nodata": dataset.nodata, "rpcs": dataset.rpcs}
        profile |= (
            {"gcps": dataset.gcps[0]}
            if dataset.gcps[0]
            else {}
            if dataset.transform.is_identity
            else {"transform": dataset.transform}
        )
        properties = {name: tuple(getattr(dataset, name)[band - 1] for band in bands) for name in BAND_PROPERTIES}
        metadata = Metadata(
            geo=Geo(profile, properties, dataset.tags()), is_output=dataset.tags().get("TIFFTAG_SOFTWARE") == SOFTWARE
        )
        rgb = [colour.name for colour in properties["colorinterp"]] == ["red", "green", "blue"]
        return [
            Frame(
                path,
                dataset.shape,
                len(bands),
                np.dtype(dataset.dtypes[0]),
                metadata,
                partial(_decode, path, None),
                rgb=rgb,
            )
        ]


def is_placed(frame: Frame) -> bool:
    return frame.metadata.geo is not None and "transform" in frame.metadata.geo.profile


def on_one_grid(frames: Sequence[Frame]) -> list[Frame]:
    """Frames with a place on the map, resampled to the finest one's grid over the area that all cover."""
    placed = [frame for frame in frames if is_placed(frame)]
    if len(placed) < 2:
        return list(frames)

    def pixel_area(frame: Frame) -> float:
        left, top, right, bottom = _footprint(frame, placed[0])
        return round(math.log((right - left) * (bottom - top) / math.prod(frame.shape)), 3)

    finest = min(placed, key=pixel_area)
    left, top, right, bottom = 0, 0, finest.shape[1], finest.shape[0]
    for frame in placed:
        found = _footprint(frame, finest)
        # A pixel belongs if its centre does.
        left, top = max(left, math.ceil(found[0] - 0.5 - SNAP)), max(top, math.ceil(found[1] - 0.5 - SNAP))
        right, bottom = min(right, math.floor(found[2] + 0.5 + SNAP)), min(bottom, math.floor(found[3] + 0.5 + SNAP))
        if right <= left or bottom <= top:
            raise InputError(
                f"{frame.name} does not overlap {finest.name}{' and the others' if len(placed) > 2 else ''} on the map"
            )
    crs, transform = _place(finest)
    grid = {"crs": crs, "transform": transform * transform.translation(left, top)}
    return [_moved(frame, grid, (bottom - top, right - left)) if is_placed(frame) else frame for frame in frames]


def cropped(metadata: Metadata, window: Window) -> Metadata:
    geo = metadata.geo
    if not geo or "transform" not in geo.profile:
        return metadata
    transform = geo.profile["transform"]
    return replace(
        metadata,
        geo=replace(
            geo, profile=geo.profile | {"transform": transform * transform.translation(window.left, window.top)}
        ),
    )


def write(path: Path, raster: Raster, geo: Geo, compression: str) -> None:
    pixels, mask = raster
    height, width, count = pixels.shape
    nodata = geo.profile["nodata"]
    if (
        nodata is not None
        and pixels.dtype.kind != "f"
        and not np.iinfo(pixels.dtype).min <= nodata <= np.iinfo(pixels.dtype).max
    ):
        nodata = None
    options = geo.profile | {
        "nodata": nodata,
        "compress": compression,
        "bigtiff": "IF_SAFER",
        "tiled": max(height, width) > 1024,
    }
    options["photometric"] = (
        "RGB" if [colour.name for colour in geo.bands["colorinterp"][:3]] == ["red", "green", "blue"] else "MINISBLACK"
    )
    with _opened(path, "w", "GTiff", width, height, count, dtype=pixels.dtype, **options) as dataset:
        dataset.update_tags(**geo.tags | {"TIFFTAG_SOFTWARE": SOFTWARE})
        for name, values in geo.bands.items():
            if len(values) == count:
                setattr(dataset, name, values)
        dataset.write(np.moveaxis(pixels if nodata is None else _marked(pixels, mask, nodata), 2, 0))
        if nodata is None and mask is not None:
            dataset.write_mask(mask.any(axis=2))


def _marked(pixels: Array, mask: Array | None, nodata: float) -> Array:
    """Nodata in the gaps, and nowhere else."""
    value = pixels.dtype.type(nodata)
    beside = (
        np.nextafter(value, value.dtype.type(0.5))
        if pixels.dtype.kind == "f"
        else value - 1
        if nodata > 0
        else value + 1
    )
    marked = np.where(pixels == value, beside, pixels)
    return marked if mask is None else np.where(mask > 0, marked, value)


def _place(frame: Frame) -> tuple[Any, Any]:
    assert frame.metadata.geo
    return frame.metadata.geo.profile["crs"], frame.metadata.geo.profile["transform"]


def _footprint(frame: Frame, on: Frame) -> tuple[float, float, float, float]:
    """Left, top, right and bottom, in another frame's pixels."""
    from rasterio.warp import transform as project

    (crs, transform), (other_crs, other) = _place(frame), _place(on)
    height, width = frame.shape
    xs, ys = transform * tuple(np.mgrid[0:width:5j, 0:height:5j].reshape(2, -1))
    if crs != other_crs:
        if not crs or not other_crs:
            raise InputError(f"only one of {frame.name} and {on.name} has a coordinate system; assign one to the other")
        try:
            xs, ys = np.array(project(crs, other_crs, xs, ys))
        except Exception as error:  # outside the other system's part of the globe
            raise InputError(f"{frame.name} does not overlap {on.name} on the map") from error
    columns, rows = ~other * (xs, ys)
    return columns.min(), rows.min(), columns.max(), rows.max()


def _moved(frame: Frame, grid: dict[str, Any], shape: Shape) -> Frame:
    (crs, transform), geo = _place(frame), frame.metadata.geo
    assert geo
    if (
        shape == frame.shape
        and crs == grid["crs"]
        and (~transform * grid["transform"]).almost_equals(transform.identity(), SNAP / max(shape))
    ):
        return frame
    metadata = replace(frame.metadata, geo=replace(geo, profile=geo.profile | grid | {"rpcs": None}))
    return replace(
        frame,
        shape=shape,
        metadata=metadata,
        decode=partial(_decode, frame.path, grid | {"height": shape[0], "width": shape[1]}),
    )


def _data_bands(dataset: Any) -> list[int]:
    return [band for band, colour in enumerate(dataset.colorinterp, 1) if colour.name != "alpha"]


def _decode(path: Path, grid: dict[str, Any] | None) -> Raster:
    with decoding(path), _opened(path) as dataset:
        bands = _data_bands(dataset)
        if grid is None:
            return _read(dataset, bands)
        from rasterio.enums import Resampling
        from rasterio.vrt import WarpedVRT

        # Without a nodata value, only an alpha band can say what falls outside the source.
        extra = {"add_alpha": dataset.nodata is None and len(bands) == dataset.count}
        extra |= {} if dataset.crs else {"src_crs": "EPSG:3857", "crs": "EPSG:3857"}
        with WarpedVRT(dataset, resampling=Resampling.cubic, **grid | extra) as warped:
            return _read(warped, bands)


def _read(dataset: Any, bands: list[int]) -> Raster:
    pixels = np.empty((*dataset.shape, len(bands)), dataset.dtypes[0])
    dataset.read(bands, out=np.moveaxis(pixels, 2, 0))
    if len(bands) < dataset.count:
        return Raster(pixels, dataset.read(dataset.count)[..., None] > 0)
    whole = all(flag.name == "all_valid" for flags in dataset.mask_flag_enums for flag in flags)
    return Raster(pixels, None if whole else np.moveaxis(dataset.read_masks(bands) > 0, 0, 2))
