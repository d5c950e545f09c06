"""Where georeferenced images lie on the map, and the grid that they share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.geo import resampled
from fuselet.image import Geometry, Image, Place, Shape

SNAP = 1e-3  # pixels: grids this close are the same


def on_one_grid(images: Sequence[Image]) -> list[Image]:
    """Images with a place on the map, resampled to the finest one's grid over the area that all cover."""
    placed = [image for image in images if image.geometry.is_placed]
    if len(placed) < 2:
        return list(images)

    images = [_in_same_turn(image, placed[0]) if image.geometry.is_placed else image for image in images]
    placed = [image for image in images if image.geometry.is_placed]
    finest = min(placed, key=partial(_pixel_area, on=placed[0]))
    left, top, right, bottom = 0, 0, finest.shape[1], finest.shape[0]
    for image in placed:
        found = _footprint(image, finest)
        # A pixel belongs if its centre does.
        left, top = max(left, math.ceil(found[0] - 0.5 - SNAP)), max(top, math.ceil(found[1] - 0.5 - SNAP))
        right, bottom = min(right, math.floor(found[2] + 0.5 + SNAP)), min(bottom, math.floor(found[3] + 0.5 + SNAP))
        if right <= left or bottom <= top:
            raise InputError(
                f"{image.name} does not overlap {finest.name}{' and the others' if len(placed) > 2 else ''} on the map"
            )
    crs, transform = _place(finest)
    grid = Place(crs, transform @ transform.translation(left, top))
    return [
        _moved(image, grid, (bottom - top, right - left)) if image.geometry.is_placed else image for image in images
    ]


def for_sharpening(pan: Image, files: Sequence[Image]) -> list[Image]:
    """The pan band over the overlap; then each file of bands, on one grid that is parallel to its own."""
    files = on_one_grid([_in_same_turn(own, pan) for own in files])
    bands = files[0]
    if _pixel_area(bands, pan) < _pixel_area(pan, pan):
        raise InputError(f"{pan.name} is coarser than {bands.name}; give the panchromatic picture first")
    ratio = math.exp((_pixel_area(bands, pan) - _pixel_area(pan, pan)) / 2)
    pan = on_one_grid([pan, bands])[0]
    crs, transform = _place(pan)
    between = ~_place(bands)[1] @ transform
    if _place(bands)[0] != crs or max(abs(between.b), abs(between.d)) * max(pan.shape) > SNAP:
        shape = math.ceil(pan.shape[0] / ratio), math.ceil(pan.shape[1] / ratio)
        files = [_moved(own, Place(crs, transform @ transform.scale(ratio)), shape) for own in files]
    return [pan, *files]


def require_same_ground(images: Sequence[Image]) -> None:
    """Pictures with only control points are not resampled, so must at least have their middles on each other."""
    placed = []
    for image in images:
        place = image.geometry.place
        if place and place.crs and not place.transform and len(place.gcps) > 2:
            from rasterio.transform import from_gcps

            placed.append(replace(image, geometry=Geometry(Place(place.crs, from_gcps(place.gcps)))))
    others = [image for image in images if image.geometry.is_placed and _place(image)[0]]
    for image in (own for own in placed if not _place(own)[1].is_degenerate):
        model = [*others, *placed][0]
        left, top, right, bottom = _footprint(_in_same_turn(model, image), image)
        if not (left <= image.shape[1] / 2 <= right and top <= image.shape[0] / 2 <= bottom):
            raise InputError(
                f"the control points of {image.name} put it beside {model.name}; warp it, as gdalwarp does"
            )


def _in_same_turn(image: Image, other: Image) -> Image:
    """One scene's longitudes may run past 180, and another's from before −180."""
    crs, transform = _place(image)
    if not (crs and crs.is_geographic and crs == _place(other)[0]):
        return image
    shift = float(_turns(_middle(image), other))
    if not shift:
        return image
    place = Place(crs, transform.translation(shift, 0) @ transform)
    return replace(image, geometry=replace(image.geometry, place=place))


def _turns(longitudes: Any, on: Image) -> Any:
    """What to add to them, to bring them within half a turn of a picture."""
    return 360 * np.round((_middle(on) - longitudes) / 360)


def _middle(image: Image) -> float:
    return (_place(image)[1] @ (image.shape[1] / 2, image.shape[0] / 2))[0]


def _pixel_area(image: Image, on: Image) -> float:
    """Its logarithm, rounded so that nearly equal ones tie."""
    left, top, right, bottom = _footprint(image, on)
    return round(math.log((right - left) * (bottom - top) / math.prod(image.shape)), 3)


def _place(image: Image) -> tuple[Any, Any]:
    assert image.geometry.place
    return image.geometry.place.crs, image.geometry.place.transform


def _footprint(image: Image, on: Image) -> tuple[float, float, float, float]:
    """Left, top, right and bottom, in another image's pixels."""
    from rasterio.warp import transform as project

    (crs, transform), (other_crs, other) = _place(image), _place(on)
    height, width = image.shape
    xs, ys = transform @ tuple(np.mgrid[0:width:5j, 0:height:5j].reshape(2, -1))
    if crs != other_crs:
        if not crs or not other_crs:
            raise InputError(f"only one of {image.name} and {on.name} has a coordinate system; assign one to the other")
        try:
            xs, ys = np.array(project(crs, other_crs, xs, ys))
        except Exception as error:  # outside the other system's part of the globe
            raise InputError(f"{image.name} does not overlap {on.name} on the map") from error
        if other_crs.is_geographic:
            xs = xs + _turns(xs, on)
    columns, rows = ~other @ (xs, ys)
    return columns.min(), rows.min(), columns.max(), rows.max()


def _moved(image: Image, grid: Place, shape: Shape) -> Image:
    crs, transform = _place(image)
    is_near = (~transform @ grid.transform).almost_equals(transform.identity(), SNAP / max(shape))
    return image if shape == image.shape and crs == grid.crs and is_near else resampled(image, grid, shape)
