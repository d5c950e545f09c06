"""Between interleaved pixels in the user's units and planes of luminance and chroma in 0…1.

Chroma is each channel minus the luminance. The second channel's follows from the others and is left out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fuselet.runtime.kernel import inlined, kernel, scratch, unsigned
from fuselet.runtime.lazy import Pixels, mapped
from fuselet.runtime.memory import contiguous, flat, flat_rows
from fuselet.runtime.samples import RGB, exact_type
from fuselet.runtime.types import Array, Real
from fuselet.runtime.vectors import LANES, load, prefetch, repeated, store
from fuselet.runtime.windows import Shape, Window, read_mirrored


@dataclass(frozen=True)
class Units:
    """The values that stand for 0 and 1."""

    black: float
    white: float

    @property
    def span(self) -> float:
        return self.white - self.black


@dataclass(frozen=True)
class Source:
    pixels: Pixels
    """(H, W, C)."""
    units: Units
    luminance: tuple[float, ...]
    """Each channel's share of it."""
    is_colour: bool

    def in_own_units(self, values: Array) -> Array:
        """Values in 0…1 as pixels of this source."""
        dtype, scaled = self.pixels.dtype, values * np.float64(self.units.span) + self.units.black
        return (
            scaled if dtype.kind == "f" else np.clip(np.rint(scaled), np.iinfo(dtype).min, np.iinfo(dtype).max)
        ).astype(dtype)

    def in_colours_of(self, model: "Source") -> "Source":
        """A grey source as a colour one without chroma, so that it has a say in the colour."""
        if self.is_colour or not model.is_colour:
            return self
        return Source(
            mapped(lambda own: own[..., :1].repeat(len(model.luminance), axis=2), self.pixels),
            self.units,
            model.luminance,
            True,
        )

    def read(self, window: Window, out: Array, chroma: bool = False, subtract: bool = False) -> None:
        """Fill `out` with the luminance or the chroma planes, or subtract them from it."""
        real = exact_type(self.pixels.dtype)
        scaling = real(self.units.black), real(1 / self.units.span)
        _to_planes(*self._block(window), window.shape, scaling, self._shares, chroma, subtract, flat(out))

    def channels(self, window: Window) -> Array:
        """(C, h, w) in 0…1."""
        block, real = np.moveaxis(read_mirrored(self.pixels, window), 2, 0), exact_type(self.pixels.dtype)
        return contiguous((block - real(self.units.black)) * real(1 / self.units.span))

    def changed(
        self, window: Window, change: Array, units: Units, limits: tuple[float, float], dtype: np.dtype[Any]
    ) -> Array:
        """The window's pixels in new units, plus a change of luminance and perhaps chroma, (planes, h, w)."""
        out = np.empty((*window.shape, len(self.luminance)), dtype)
        real = exact_type(self.pixels.dtype, dtype)
        gain = units.span / self.units.span
        scaling = real(gain), real(units.black - gain * self.units.black), real(units.span)
        bounds, whole = (real(limits[0]), real(limits[1])), dtype.kind != "f"
        _from_planes(*self._block(window), change, self._shares, scaling, bounds, whole, out.reshape(len(out), -1))
        return out

    @cached_property
    def _shares(self) -> Array:
        return np.array(self.luminance, np.float32)

    def _block(self, window: Window) -> tuple[Array, int]:
        return flat_rows(read_mirrored(self.pixels, window))


def luminance_shares(channels: int, rgb: bool = True) -> tuple[float, ...]:
    return RGB if channels == 3 and rgb else (1 / channels,) * channels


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
