"""GeoTIFF, through rasterio."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats.blocks import Blocks
from fuselet.formats.frame import SOFTWARE, Frame, Geo, Metadata, Raster, decoding
from fuselet.formats.segments import Segments
from fuselet.runtime.kernel import Array
from fuselet.runtime.windows import Shape, Window

BAND_PROPERTIES = ("descriptions", "units", "scales", "offsets", "colorinterp")
CACHE_BYTES = 32 << 20
SEGMENT = 512
SNAP = 1e-3  # pixels: grids this close are the same
# By default GDAL takes one band's nodata for data, and fits its approximations to each window, which leaves seams.
WARPING = {"UNIFIED_SRC_NODATA": "NO", "tolerance": 1e-6, "XSCALE": 1, "YSCALE": 1}


def _opened(path: Path, *arguments: Any, **options: Any) -> Any:
    rasterio = from_extra("rasterio", "geo", f"{path}, a GeoTIFF,")
    rasterio.env.set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)  # by default it takes a twentieth of the machine
    with warnings.catch_warnings(action="ignore"):  # that a file with only a nodata value has no place
        return rasterio.open(path.absolute(), *arguments, **options)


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
            geo=Geo(profile, properties, dataset.tags(), np.dtype(dataset.dtypes[0])),
            is_output=dataset.tags().get("TIFFTAG_SOFTWARE") == SOFTWARE,
        )
        rgb = [colour.name for colour in properties["colorinterp"]] == ["red", "green", "blue"]
        segment = (SEGMENT, SEGMENT) if dataset.profile.get("tiled") else (SEGMENT // 8, dataset.width)
        windows = Segments(path, dataset.shape, segment, partial(_Reader, path.absolute(), None), _Reader.read)
        return [
            Frame(
                path,
                dataset.shape,
                len(bands),
                np.dtype(dataset.dtypes[0]),
                metadata,
                partial(_decode, path, None),
                rgb=rgb,
                window=windows,
            )
        ]


def is_placed(frame: Frame) -> bool:
    return frame.metadata.geo is not None and "transform" in frame.metadata.geo.profile


def on_one_grid(frames: Sequence[Frame]) -> list[Frame]:
    """Frames with a place on the map, resampled to the finest one's grid over the area that all cover."""
    placed = [frame for frame in frames if is_placed(frame)]
    if len(placed) < 2:
        return list(frames)

    finest = min(placed, key=partial(_pixel_area, on=placed[0]))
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


def for_sharpening(pan: Frame, bands: Frame) -> tuple[Frame, Frame, Array]:
    """The pan band over the overlap, the bands in its coordinate system, and the warp between their pixels."""
    if _pixel_area(bands, pan) < _pixel_area(pan, pan):
        raise InputError(f"{pan.name} is coarser than {bands.name}; give the panchromatic picture first")
    ratio = math.exp((_pixel_area(bands, pan) - _pixel_area(pan, pan)) / 2)
    pan = on_one_grid([pan, bands])[0]
    crs, transform = _place(pan)
    if _place(bands)[0] != crs:
        bands = _moved(
            bands,
            {"crs": crs, "transform": transform * transform.scale(ratio)},
            (math.ceil(pan.shape[0] / ratio), math.ceil(pan.shape[1] / ratio)),
        )
    half = transform.translation(0.5, 0.5)  # transforms count from a pixel's corner
    return pan, bands, np.reshape(~half * ~_place(bands)[1] * transform * half, (3, 3))


def sharpened_place(pan: Frame, bands: Frame) -> Geo | None:
    """The pan band's grid, with the bands' names, units and nodata."""
    own, grid = bands.metadata.geo, pan.metadata.geo
    if own and grid:
        return replace(own, profile=grid.profile | {"nodata": own.profile["nodata"]})
    if own and is_placed(bands):
        transform = _place(bands)[1]
        return replace(
            own,
            profile=own.profile | {"transform": transform * transform.scale(*np.divide(bands.shape, pan.shape)[::-1])},
        )
    return own or (grid and Geo(grid.profile | {"nodata": None}, {"colorinterp": ()}, grid.tags, bands.dtype))


def rescaled(geo: Geo, gain: float) -> Geo:
    """For values multiplied by `gain`, so that they stand for the same quantities."""
    return replace(geo, bands=geo.bands | {"scales": tuple(scale / gain for scale in geo.bands.get("scales", ()))})


def for_display(metadata: Metadata) -> Metadata:
    """For values that no longer measure anything."""
    geo = metadata.geo
    return replace(metadata, geo=geo and replace(geo, bands=geo.bands | {"scales": (), "offsets": (), "units": ()}))


def write(path: Path, blocks: Blocks, geo: Geo, compression: str) -> None:
    (height, width, count), dtype, nodata = blocks.shape, blocks.dtype, geo.profile["nodata"]
    if nodata is not None and dtype.kind != "f" and not np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max:
        nodata = None
    is_rgb = [colour.name for colour in geo.bands["colorinterp"][:3]] == ["red", "green", "blue"]
    options = {
        "nodata": nodata,
        "compress": compression,
        "bigtiff": "IF_SAFER",
        "tiled": blocks.is_large,
        "photometric": "RGB" if is_rgb else "MINISBLACK",
    }
    with _opened(path, "w", "GTiff", width, height, count, dtype=dtype, **geo.profile | options) as dataset:
        dataset.update_tags(**geo.tags | {"TIFFTAG_SOFTWARE": SOFTWARE})
        for name, values in geo.bands.items():
            if len(values) == count:
                setattr(dataset, name, values)
        for window, (pixels, mask) in blocks.parts if blocks.is_large else blocks.bands():
            place = window[:2], window[2:]
            dataset.write(np.moveaxis(pixels if nodata is None else _marked(pixels, mask, nodata), 2, 0), window=place)
            if nodata is None and mask is not None:
                dataset.write_mask(mask.any(axis=2), place)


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


def _pixel_area(frame: Frame, on: Frame) -> float:
    """Its logarithm, rounded so that nearly equal ones tie."""
    left, top, right, bottom = _footprint(frame, on)
    return round(math.log((right - left) * (bottom - top) / math.prod(frame.shape)), 3)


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
    grid = grid | {"height": shape[0], "width": shape[1]}
    windows = Segments(
        frame.path, shape, (SEGMENT, SEGMENT), partial(_Reader, frame.path.absolute(), grid), _Reader.read
    )
    return replace(frame, shape=shape, metadata=metadata, decode=partial(_decode, frame.path, grid), window=windows)


def _data_bands(dataset: Any) -> list[int]:
    return [band for band, colour in enumerate(dataset.colorinterp, 1) if colour.name != "alpha"]


def _decode(path: Path, grid: dict[str, Any] | None) -> Raster:
    with decoding(path):
        reader = _Reader(path, grid)
        return reader.read(Window.whole(reader.view.shape))


class _Reader:
    """A file's bands, resampled to a grid if one is given. The file closes with it."""

    def __init__(self, path: Path, grid: dict[str, Any] | None) -> None:
        self.view = self.dataset = dataset = _opened(path)
        self.bands = _data_bands(dataset)
        if grid:
            from rasterio.enums import Resampling
            from rasterio.vrt import WarpedVRT

            # Without a nodata value, only an alpha band can say what falls outside the source.
            extra = {"add_alpha": dataset.nodata is None and len(self.bands) == dataset.count}
            extra |= {} if dataset.crs else {"src_crs": "EPSG:3857", "crs": "EPSG:3857"}
            self.view = WarpedVRT(dataset, resampling=Resampling.cubic, **grid | extra | WARPING)

    def read(self, window: Window) -> Raster:
        view, place = self.view, (window[:2], window[2:])
        pixels = np.empty((*window.shape, len(self.bands)), view.dtypes[0])
        view.read(self.bands, out=np.moveaxis(pixels, 2, 0), window=place)
        if len(self.bands) < view.count:
            return Raster(pixels, view.read(view.count, window=place)[..., None] > 0)
        whole = all(flag.name == "all_valid" for flags in view.mask_flag_enums for flag in flags)
        return Raster(pixels, None if whole else np.moveaxis(view.read_masks(self.bands, window=place) > 0, 0, 2))
