"""Where georeferenced frames lie on the map, and the grid that they share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.frame import Frame, Geo, Metadata
from fuselet.formats.geo import resampled
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Shape, Window

SNAP = 1e-3  # pixels: grids this close are the same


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
    grid = {"crs": crs, "transform": transform @ transform.translation(left, top)}
    return [_moved(frame, grid, (bottom - top, right - left)) if is_placed(frame) else frame for frame in frames]


def cropped(metadata: Metadata, window: Window) -> Metadata:
    geo = metadata.geo
    if not geo or "transform" not in geo.profile:
        return metadata
    transform = geo.profile["transform"]
    return replace(
        metadata,
        geo=replace(
            geo, profile=geo.profile | {"transform": transform @ transform.translation(window.left, window.top)}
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
            {"crs": crs, "transform": transform @ transform.scale(ratio)},
            (math.ceil(pan.shape[0] / ratio), math.ceil(pan.shape[1] / ratio)),
        )
    half = transform.translation(0.5, 0.5)  # transforms count from a pixel's corner
    return pan, bands, np.reshape(~half @ ~_place(bands)[1] @ transform @ half, (3, 3))


def sharpened_place(pan: Frame, bands: Frame) -> Geo | None:
    """The pan band's grid, with the bands' names, units and nodata."""
    own, grid = bands.metadata.geo, pan.metadata.geo
    if own and grid:
        return replace(own, profile=grid.profile | {"nodata": own.profile["nodata"]})
    if own and is_placed(bands):
        transform = _place(bands)[1]
        return replace(
            own,
            profile=own.profile | {"transform": transform @ transform.scale(*np.divide(bands.shape, pan.shape)[::-1])},
        )
    return own or (grid and Geo(grid.profile | {"nodata": None}, {"colorinterp": ()}, grid.tags, bands.dtype))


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
    xs, ys = transform @ tuple(np.mgrid[0:width:5j, 0:height:5j].reshape(2, -1))
    if crs != other_crs:
        if not crs or not other_crs:
            raise InputError(f"only one of {frame.name} and {on.name} has a coordinate system; assign one to the other")
        try:
            xs, ys = np.array(project(crs, other_crs, xs, ys))
        except Exception as error:  # outside the other system's part of the globe
            raise InputError(f"{frame.name} does not overlap {on.name} on the map") from error
    columns, rows = ~other @ (xs, ys)
    return columns.min(), rows.min(), columns.max(), rows.max()


def _moved(frame: Frame, grid: dict[str, Any], shape: Shape) -> Frame:
    (crs, transform), geo = _place(frame), frame.metadata.geo
    assert geo
    if (
        shape == frame.shape
        and crs == grid["crs"]
        and (~transform @ grid["transform"]).almost_equals(transform.identity(), SNAP / max(shape))
    ):
        return frame
    metadata = replace(frame.metadata, geo=replace(geo, profile=geo.profile | grid | {"rpcs": None}))
    return resampled(replace(frame, metadata=metadata), grid, shape)
