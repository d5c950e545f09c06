"""Scales for display, which the presets put unlike sources on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fuselet.image import Array, Image, Pixels, Units
from fuselet.image.lazy import mapped
from fuselet.image.samples import full_scale
from fuselet.image.units import blank_of, common_dtype, uses_full_scale


def display_scale(images: Sequence[Image]) -> Units:
    """Black and white for images that share their units, in their common type."""
    scale = full_scale(common_dtype(images))
    own = [display_units(image).times(scale / full_scale(image.dtype)) for image in images]
    return Units(min(units.black for units in own), max(units.white for units in own))


def display_units(image: Image) -> Units:
    """The type's full scale where the values plainly use it, and otherwise their own range."""
    if image.dtype == np.uint8:
        return Units(0, 255)
    low, high = image.range or (0, 0)
    if uses_full_scale(image) and 0 <= low <= high <= full_scale(image.dtype):
        return Units(0, full_scale(image.dtype))
    return Units(min(low, 0), high if high > min(low, 0) else high + 1)


def display_blank(images: Sequence[Image], models: Sequence[Image]) -> Image:
    """8-bit if the models are, and otherwise 16-bit."""
    dtype: np.dtype[Any] = np.dtype(np.uint8 if all(image.dtype == np.uint8 for image in models) else np.uint16)
    return uncalibrated(blank_of(images, dtype, Units(0, full_scale(dtype)), (0, full_scale(dtype))))


def uncalibrated(image: Image) -> Image:
    """For values that no longer measure anything."""
    bands = image.meaning.bands
    return image.with_meaning(bands={name: bands[name] for name in bands if name not in ("scales", "offsets", "units")})


def with_neutral_gaps(image: Image, convert: Callable[[Array], Array]) -> Pixels:
    """A function of the pixels, once they have a harmless value in the gaps."""
    if image.mask is None:
        return mapped(convert, image.pixels)
    middle = image.dtype.type(sum(image.range or (0, 0)) / 2)
    return mapped(lambda pixels, mask: convert(np.where(mask > 0, pixels, middle)), image.pixels, image.mask)
