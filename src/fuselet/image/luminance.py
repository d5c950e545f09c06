"""Between interleaved pixels in the user's units and planes of luminance and chroma in 0…1.

Chroma is each channel minus the luminance. The second channel's follows from the others and is left out.
"""

import numpy as np

from fuselet.image.image import Image
from fuselet.image.samples import exact_type
from fuselet.image.windows import Shape, Window, read_mirrored
from fuselet.runtime.kernel import inlined, kernel, scratch, unsigned
from fuselet.runtime.memory import flat, flat_rows
from fuselet.runtime.types import Array, Real
from fuselet.runtime.vectors import LANES, load, prefetch, repeated, store


def read_planes(image: Image, window: Window, out: Array, chroma: bool = False, subtract: bool = False) -> None:
    """Fill `out` with a normalised image's luminance or chroma planes, or subtract them from it."""
    real, units = exact_type(image.dtype), image.meaning.units
    scaling = real(units.black), real(1 / units.span)
    _to_planes(*_block(image, window), window.shape, scaling, _shares(image), chroma, subtract, flat(out))


def with_change(image: Image, window: Window, change: Array, blank: Image) -> Array:
    """The window's pixels as the blank's, plus a change of luminance and perhaps chroma, (planes, h, w)."""
    out = np.empty((*window.shape, image.channels), np.float32 if blank.dtype == np.float16 else blank.dtype)
    real, old, new = exact_type(image.dtype, out.dtype), image.meaning.units, blank.meaning.units
    gain = new.span / old.span
    scaling = real(gain), real(new.black - gain * old.black), real(new.span)
    limits, whole = (real(blank.meaning.limits[0]), real(blank.meaning.limits[1])), out.dtype.kind != "f"
    _from_planes(*_block(image, window), change, _shares(image), scaling, limits, whole, out.reshape(len(out), -1))
    return out.astype(blank.dtype, copy=False)


def _shares(image: Image) -> Array:
    return np.array(image.meaning.luminance, np.float32)


def _block(image: Image, window: Window) -> tuple[Array, int]:
    return flat_rows(read_mirrored(image.pixels, window))


@kernel
def _to_planes(
    block: Array, pitch: int, shape: Shape, scaling: tuple[Real, Real], shares: Array, chroma: bool, subtract: bool,
    out: Array,
) -> None:  # fmt: skip
    (height, width), (black, scale), channels = shape, scaling, len(shares)
    run = -(-width // LANES) * LANES
    row = scratch(channels * run, out)
    for y in range(height):
        start = unsigned(y * pitch)
        if channels == 3:  # a fixed stride vectorises
            for x in range(unsigned(width)):
                for channel in range(3):
                    row[unsigned(channel * run) + x] = (
                        block[start + unsigned(3) * x + unsigned(channel)] - black
                    ) * scale
        else:
            for channel in range(channels):
                for x in range(unsigned(width)):
                    row[unsigned(channel * run) + x] = (
                        block[start + unsigned(channels) * x + unsigned(channel)] - black
                    ) * scale
        for x in range(0, width, LANES):
            prefetch(block, (y + 2) * pitch + channels * x)
            grey = repeated(0, out)
            for channel in range(channels):
                grey = grey + repeated(shares[channel], out) * load(row, channel * run + x)
            for plane in range(channels - 1 if chroma else 1):
                value = load(row, (plane + (plane > 0)) * run + x) - grey if chroma else grey
                at = (plane * height + y) * width + x
                store(out, at, load(out, at, width - x) - value if subtract else value, width - x)


@inlined
def _restore(
    pixel: Real, change: Real, scaling: tuple[Real, Real, Real], limits: tuple[Real, Real], whole: bool
) -> Real:
    value = min(max(pixel * scaling[0] + scaling[1] + change * scaling[2], limits[0]), limits[1])
    return np.rint(value) if whole else value


@kernel
def _from_planes(
    block: Array, pitch: int, change: Array, shares: Array, scaling: tuple[Real, Real, Real],
    limits: tuple[Real, Real], whole: bool, out: Array,
) -> None:  # fmt: skip
    channels, width = len(shares), change.shape[2]
    row = np.empty((channels, width), np.float32)
    for y in range(len(out)):
        pixels = block[y * pitch :]
        for channel in range(channels):
            for x in range(width):
                row[channel, x] = change[0, y, x]
        for plane in range(1, len(change)):
            channel = plane - (plane == 1)
            balance = shares[channel] / shares[1]
            for x in range(width):
                row[channel, x] += change[plane, y, x]
                row[1, x] -= balance * change[plane, y, x]
        if channels == 3:
            for x in range(width):
                for channel in range(3):
                    out[y, 3 * x + channel] = _restore(pixels[3 * x + channel], row[channel, x], scaling, limits, whole)
        else:
            for channel in range(channels):
                for x in range(unsigned(width)):
                    at = unsigned(channels) * x + unsigned(channel)
                    out[y, at] = _restore(pixels[at], row[channel, x], scaling, limits, whole)
