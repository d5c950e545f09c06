"""Bring a job's pictures into register with one of them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fuselet.alignment.chain import UNMOVED
from fuselet.alignment.registration import Thumbnail, register
from fuselet.alignment.warping import covered, displacement, warped
from fuselet.errors import InputError
from fuselet.jobs.pictures import Picture, same_size
from fuselet.jobs.sources import in_common_units, integer_limits
from fuselet.pipeline.colour import Source
from fuselet.rules.history import STILL, History
from fuselet.rules.maps import resized
from fuselet.runtime.lazy import derived
from fuselet.runtime.samples import full_scale
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Window, strips

MOST_THUMBNAIL_PIXELS = 1_600_000


def thumbnail_of(source: Source, most_pixels: int = MOST_THUMBNAIL_PIXELS) -> Thumbnail:
    height, width = source.pixels.shape[:2]
    factor = min(int(np.ceil(np.sqrt(height * width / min(most_pixels, MOST_THUMBNAIL_PIXELS)))), height, width)
    grey = np.empty((height // factor, width // factor), np.float32)
    for strip in strips(grey.shape, (1 << 18) // factor**2):
        source.read(strip.finer(factor), luminance := np.empty(strip.finer(factor).shape, np.float32))
        grey[strip.slices] = resized(luminance, strip.shape)
    return Thumbnail.of(grey, factor, source.units.span / full_scale(source.pixels.dtype))


def aligned(pictures: Sequence[Picture], reference: int = 0, history: History = STILL) -> list[Picture]:
    """What a moved picture no longer covers becomes a gap in it."""
    sources = [in_common_units([picture]).sources[0] for picture in same_size(pictures)]

    def find() -> list[Array | None]:
        fixed, warps = thumbnail_of(sources[reference]), []
        for index, (picture, source) in enumerate(zip(pictures, sources, strict=True)):
            warp = np.eye(3) if index == reference else register(fixed, thumbnail_of(source))
            if warp is None:
                raise InputError(
                    f"cannot align {picture.name} with {pictures[reference].name}; they have too little in common"
                )
            warps.append(warp if displacement(warp, picture.shape) > 4 * UNMOVED else None)
        return warps

    return list(map(warped_picture, pictures, sources, history.once("warps", find)))


def warped_picture(picture: Picture, source: Source, warp: Array | None, window: Window | None = None) -> Picture:
    """`source` holds the picture's pixels with its gaps filled."""
    crop, dtype = window or Window.whole(picture.shape), picture.pixels.dtype
    if warp is None and window is None:
        return picture

    def pixels(own: Window) -> Array:
        moved = warped(source.pixels, warp, own.shifted(crop.top, crop.left))
        return (moved if moved.dtype.kind == dtype.kind else np.clip(np.rint(moved), *integer_limits(dtype))).astype(
            dtype
        )

    def mask(own: Window) -> Array:
        own = own.shifted(crop.top, crop.left)
        inside = covered(warp, picture.shape, own)[..., None]
        return inside if picture.mask is None else inside & (warped(picture.mask, warp, own, cv2.INTER_NEAREST) > 0)

    moved = derived(pixels, (*crop.shape, picture.channels), dtype, [source.pixels])
    planes = 1 if picture.mask is None else picture.mask.shape[2]
    return replace(
        picture,
        pixels=moved[..., 0] if picture.pixels.ndim == 2 else moved,
        mask=derived(mask, (*crop.shape, planes), bool, [source.pixels]),
    )
