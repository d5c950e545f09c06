"""Reading and writing GeoTIFF, through rasterio."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats.blocks import Blocks, is_large
from fuselet.formats.frame import SOFTWARE, Frame, Geo, Metadata, Raster, decoding
from fuselet.formats.segments import Segments
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Shape, Window

BAND_PROPERTIES = ("descriptions", "units", "scales", "offsets", "colorinterp")
CACHE_BYTES = 32 << 20
SEGMENT = 512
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
        if dataset.gcps[0]:
            profile["gcps"] = dataset.gcps[0]
        elif not dataset.transform.is_identity:
            profile["transform"] = dataset.transform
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


def resampled(frame: Frame, grid: dict[str, Any], shape: Shape) -> Frame:
    """Read on a grid with another crs and transform."""
    grid = grid | {"height": shape[0], "width": shape[1]}
    reader = partial(_Reader, frame.path.absolute(), grid)
    windows = Segments(frame.path, shape, (SEGMENT, SEGMENT), reader, _Reader.read)
    return replace(frame, shape=shape, decode=partial(_decode, frame.path, grid), window=windows)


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
        "tiled": is_large(blocks.shape),
        "photometric": "RGB" if is_rgb else "MINISBLACK",
    }
    with _opened(path, "w", "GTiff", width, height, count, dtype=dtype, **geo.profile | options) as dataset:
        dataset.update_tags(**geo.tags | {"TIFFTAG_SOFTWARE": SOFTWARE})
        for name, values in geo.bands.items():
            if len(values) == count:
                setattr(dataset, name, values)
        for window, (pixels, mask) in blocks.parts if is_large(blocks.shape) else blocks.bands():
            place = window[:2], window[2:]
            dataset.write(np.moveaxis(pixels if nodata is None else _marked(pixels, mask, nodata), 2, 0), window=place)
            if nodata is None and mask is not None:
                dataset.write_mask(mask.any(axis=2), place)


def _marked(pixels: Array, mask: Array | None, nodata: float) -> Array:
    """Nodata in the gaps, and nowhere else."""
    value = pixels.dtype.type(nodata)
    if pixels.dtype.kind == "f":
        beside = np.nextafter(value, value.dtype.type(0.5))
    else:
        beside = value - 1 if nodata > 0 else value + 1
    marked = np.where(pixels == value, beside, pixels)
    return marked if mask is None else np.where(mask > 0, marked, value)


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
