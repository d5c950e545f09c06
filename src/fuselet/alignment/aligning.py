"""Bring a job's pictures into register with one of them."""

from collections.abc import Sequence

import numpy as np

from fuselet.alignment.chain import UNMOVED
from fuselet.alignment.registration import Thumbnail, register
from fuselet.errors import InputError
from fuselet.image import Array, Image
from fuselet.image.arrays import same_size
from fuselet.image.filters import resized
from fuselet.image.luminance import read_planes
from fuselet.image.samples import full_scale
from fuselet.image.warping import displacement
from fuselet.image.windows import strips

MOST_THUMBNAIL_PIXELS = 1_600_000


def thumbnail_of(source: Image, most_pixels: int = MOST_THUMBNAIL_PIXELS) -> Thumbnail:
    height, width = source.shape
    factor = min(int(np.ceil(np.sqrt(height * width / min(most_pixels, MOST_THUMBNAIL_PIXELS)))), height, width)
    grey = np.empty((height // factor, width // factor), np.float32)
    for strip in strips(grey.shape, (1 << 18) // factor**2):
        read_planes(source, strip.finer(factor), luminance := np.empty(strip.finer(factor).shape, np.float32))
        grey[strip.slices] = resized(luminance, strip.shape)
    return Thumbnail.of(grey, factor, source.meaning.units.span / full_scale(source.dtype))


def warps_to(images: Sequence[Image], reference: int) -> list[Array | None]:
    """None for an image that is in register."""
    fixed, warps = thumbnail_of(same_size(images)[reference].without_gaps()), []
    for index, image in enumerate(images):
        warp = np.eye(3) if index == reference else register(fixed, thumbnail_of(image.without_gaps()))
        if warp is None:
            raise InputError(f"cannot align {image.name} with {images[reference].name}; they have too little in common")
        warps.append(warp if displacement(warp, image.shape) > 4 * UNMOVED else None)
    return warps


def aligned(images: Sequence[Image], reference: int, warps: Sequence[Array | None]) -> list[Image]:
    onto = images[reference].geometry
    return [image if warp is None else image.warped(warp, onto) for image, warp in zip(images, warps, strict=True)]
