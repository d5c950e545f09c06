"""How medical scans are shown: the scale of each kind, and function in colour over anatomy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fuselet.image import Array, Image, Meaning, Units
from fuselet.image.lazy import mapped
from fuselet.image.samples import RGB
from fuselet.runtime.kernel import kernel
from fuselet.runtime.memory import contiguous

FUNCTIONAL = ("PT", "NM", "ST")  # PET, and SPECT by its present and former codes
HOUNSFIELD = Units(-200, 1200)  # air and fat are black, and bone is white
# Three quarters of a body's tracer lie in tissue no hotter than the liver, and PET is read up to about four times that.
BULK, HOTTEST = 0.75, 4
OPACITY, OPAQUE_FROM = 0.8, 0.6  # of the colour, and the share of its scale at which that is reached
SHADE = 0.6  # of the colour's brightness over black anatomy; over white it is full
# At no value, half and full; none has white in it, so that uptake is never taken for bone.
PALETTES = np.array([[(1, 0, 0), (1, 0.35, 0), (1, 1, 0)], [(0, 0.7, 0), (0, 1, 0.2), (0.5, 1, 0.4)]], np.float32)
NEGATIVE = np.array([(0, 0, 1), (0, 0.4, 1), (0, 1, 1)], np.float32)


def is_ct(modality: str, low: float, high: float) -> bool:
    """Only CT has air at −1000. Statistical maps have negative values too, but small ones."""
    return modality == "CT" or (modality in ("", "OT") and low < -500 and high > 0)


def overlays_among(meanings: Sequence[Meaning], channels: Sequence[int]) -> list[int]:
    """If every scan is functional, the first stands for the anatomy."""
    found = [k for k, own in enumerate(meanings) if own.modality in FUNCTIONAL and channels[k] == 1]
    return found[len(found) == len(meanings) :]


def scale_of(sample: Array, low: float, high: float, modality: str) -> Units:
    """From an even sample of the values that are there, and the range of them all."""
    if modality in FUNCTIONAL:
        sizes, peak = np.sort(np.abs(sample), axis=None), max(high, -low)
        totals = np.cumsum(sizes, dtype=np.float64)
        usual = float(sizes[totals.searchsorted(BULK * totals[-1])]) if sizes.any() else peak
        return Units(0, min(HOTTEST * usual, peak) or 1)
    if is_ct(modality, low, high):
        return HOUNSFIELD
    white = float(np.quantile(sample, 0.999)) if sample.size else low
    return Units(low, white if white > low else max(high, low + 1))


def overlaid(anatomy: Image, units: Units, overlays: Sequence[tuple[Image, Units]]) -> Image:
    """In RGB from 0 to 1. The anatomy shades the colour, so that it can still be read under it."""

    def paint(pixels: Array, *values: Array) -> Array:
        out = np.empty((*pixels.shape[:2], 3), np.float32)
        out[:] = (pixels - np.float32(units.black)) * np.float32(1 / units.span)
        for index, (own, (_, scale)) in enumerate(zip(values, overlays, strict=True)):
            palette = PALETTES[index % len(PALETTES)]
            _paint(out.reshape(-1, 3), contiguous(own[..., 0]).ravel(), 1 / scale.white, palette, NEGATIVE)
        return out

    pixels = mapped(paint, anatomy.pixels, *(image.pixels for image, _ in overlays))
    return replace(anatomy, pixels=pixels, statistics=None).with_meaning(rgb=True, luminance=RGB)


@kernel
def _paint(pixels: Array, values: Array, gain: float, positive: Array, negative: Array) -> None:
    for at in range(len(values)):
        level, palette = min(abs(values[at]) * gain, 1), positive if values[at] > 0 else negative
        opacity, half = OPACITY * min(level / OPAQUE_FROM, 1), int(level > 0.5)
        for channel in range(3):
            start, below = palette[half, channel], pixels[at, channel]
            colour = start + (2 * level - half) * (palette[half + 1, channel] - start)
            pixels[at, channel] = below + opacity * (colour * (SHADE + (1 - SHADE) * below) - below)
