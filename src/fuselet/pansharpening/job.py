"""`pansharpen` on arrays, and its job."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from fuselet.engine.dask_arrays import any_dask, run_on_dask
from fuselet.engine.job import Convert, Result, run_in_memory, to_bits
from fuselet.errors import InputError
from fuselet.image import Array, Geometry, Image, Lazy
from fuselet.image.arrays import ImageLike, Masks, as_array, as_images
from fuselet.image.stored import all_loaded
from fuselet.image.units import in_common_units, zeros
from fuselet.image.warping import stretching, warped
from fuselet.pansharpening.injection import sharpened_tile
from fuselet.pansharpening.sensor import Sensor, measured
from fuselet.runtime.threads import Workers


def pansharpen(
    pan: ImageLike,
    multispectral: ImageLike,
    *,
    masks: Masks = None,
    workers: int | None = None,
    depth: int | None = None,
) -> Array:
    """Sharpen (h, w, bands) with an (H, W) picture of the same ground, at any ratio of resolutions.

    Returns (H, W, bands) in the bands' type and units. The other arguments are as in `fuselet.fuse`.
    """
    if any_dask([pan, multispectral]):
        return run_on_dask(sharpened, sharpened, [pan, multispectral], masks, workers, to_bits(depth))
    return as_array(run_in_memory(sharpened, as_images([pan, multispectral], masks), workers, to_bits(depth)).image)


def sharpened(images: Sequence[Image], workers: Workers, convert: Convert) -> Result:
    """The job. Unless both have a place on the map, the two are taken to cover the same ground."""
    pan, bands = all_loaded(images, workers)
    warp = _warp_between(pan, bands)
    (source,), blank = in_common_units([bands])
    blank = convert(_on_grid_of(pan, blank, warp))
    (across, _, left), (_, down, top), _ = warp.tolist()
    pan = pan.without_gaps()
    found = measured(Sensor(pan.shape, (down, across), (top, left)), pan, source, workers)
    read = partial(sharpened_tile, pan, source, found, blank)
    return Result(replace(blank, pixels=Lazy(blank.pixels.shape, blank.dtype, read)))


def _warp_between(pan: Image, bands: Image) -> Array:
    if not pan.is_grey:
        raise InputError(f"{pan.name} has {pan.channels} bands, but a panchromatic picture has one; it comes first")
    here, there = pan.geometry.place, bands.geometry.place
    if here and there and here.transform and there.transform:
        warp = here.warp_to(there)
    else:
        down, across = np.divide(bands.shape, pan.shape)
        if abs(down - across) * min(pan.shape) > 2 + 0.02 * min(bands.shape):
            raise InputError(f"{pan.name} and {bands.name} differ in shape, so cannot cover the same ground; crop them")
        warp = stretching(pan.shape, bands.shape)
    if np.linalg.det(warp) > 1.01:
        raise InputError(f"{pan.name} is coarser than {bands.name}; give the panchromatic picture first")
    return warp


def _on_grid_of(pan: Image, blank: Image, warp: Array) -> Image:
    own = blank.geometry.resampled(warp)
    place = own.place if own.is_placed and not pan.geometry.is_placed else pan.geometry.place or own.place
    mask = None
    if blank.mask is not None:
        read = partial(warped, blank.mask, warp, method=cv2.INTER_NEAREST)
        mask = Lazy((*pan.shape, blank.mask.shape[2]), blank.mask.dtype, read)
    return replace(
        blank.with_meaning(has_alpha=blank.meaning.has_alpha or mask is not None),
        pixels=zeros((*pan.shape, blank.channels), blank.dtype),
        mask=mask,
        geometry=Geometry(place, pan.geometry.dpi),
        tags=replace(blank.tags, gdal=blank.tags.gdal or pan.tags.gdal, stack_format=""),
    )
