"""The preparation that `enhance`'s methods share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fuselet.engine.method import Align
from fuselet.errors import InputError
from fuselet.fusion.methods.display import display_scale
from fuselet.image import Array, Image, Window
from fuselet.image.lazy import derived
from fuselet.image.units import in_common_units
from fuselet.rules.history import History


def with_background(images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
    """From a foreground and its backgrounds, which in a video are looked at only with its first frame."""
    pair = [images[0], history.once("background", lambda: _median(align(images)[1:]))]
    return in_common_units(pair, history.once("units", lambda: display_scale(pair)))


def _median(backgrounds: Sequence[Image]) -> Image:
    """Passers-by are missing from it."""
    if not backgrounds:
        raise InputError("there is no background; give at least one")
    first = backgrounds[0]
    for image in backgrounds[1:]:
        if (image.pixels.shape, image.dtype) != (first.pixels.shape, first.dtype):
            raise InputError(f"{image.name} and {first.name} differ in size, channels or depth; backgrounds must match")
    if len(backgrounds) == 1:
        return first
    sources, blank = in_common_units(backgrounds)
    layers = [source.pixels for source in sources]

    def median(window: Window) -> Array:
        return np.median([layer[window.slices] for layer in layers], axis=0).astype(layers[0].dtype)

    pixels = derived(median, layers[0].shape, layers[0].dtype, layers)
    return replace(blank, pixels=pixels, statistics=first.statistics)
