"""Between interleaved pixels in the user's units and planes of luminance and chroma in 0…1.

Chroma is each channel minus the luminance. The second channel's follows from the others and is left out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fuselet.runtime.kernel import Array, Real, kernel, plain, unsigned
from fuselet.runtime.lazy import Pixels, mapped
from fuselet.runtime.windows import Window, read_mirrored

RGB = (0.298936, 0.587043, 0.114021)
NO_CHROMA = np.empty((0, 0, 0), np.float32)
NO_LUMINANCE = np.empty((0, 0), np.float32)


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

    def read(
        self, window: Window, luminance: Array = NO_LUMINANCE, chroma: Array = NO_CHROMA, subtract: bool = False
    ) -> None:
        """Fill the planes that are given, or subtract from the chroma planes."""
        block = self._block(window)
        real = exact_type(block.dtype)
        shares = np.array(self.luminance, np.float32)
        _to_planes(block, real(self.units.black), real(1 / self.units.span), shares, luminance, chroma, subtract)

    def changed(
        self, window: Window, change: Array, units: Units, limits: tuple[float, float], dtype: np.dtype[Any]
    ) -> Array:
        """The window's pixels in new units, plus a change of luminance and perhaps chroma, (planes, h, w)."""
        block = self._block(window)
        out = np.empty(block.shape, dtype)
        real = exact_type(block.dtype, dtype)
        gain = units.span / self.units.span
        scaling = real(gain), real(units.black - gain * self.units.black), real(units.span)
        shares = np.array(self.luminance, np.float32)
        _from_planes(block, change, shares, scaling, (real(limits[0]), real(limits[1])), dtype.kind != "f", out)
        return out.reshape(*window.shape, -1)

    def _block(self, window: Window) -> Array:
        block = read_mirrored(self.pixels, window)
        return plain(block, block.dtype).reshape(len(block), -1)


def exact_type(*dtypes: np.dtype[Any]) -> Any:
    return np.result_type(np.float32, *dtypes).type


@kernel
def _to_planes(
    block: Array, black: Real, scale: Real, shares: Array, luminance: Array, chroma: Array, subtract: bool
) -> None:
    channels = len(shares)
    width = block.shape[1] // channels
    row, grey = np.empty((channels, width), np.float32), np.empty(width, np.float32)
    for y in range(len(block)):
        if channels == 3:  # a fixed stride vectorises
            for x in range(width):
                for channel in range(3):
                    row[channel, x] = (block[y, 3 * x + channel] - black) * scale
        else:
            for channel in range(channels):
                for x in range(unsigned(width)):
                    row[channel, x] = (block[y, unsigned(channels) * x + unsigned(channel)] - black) * scale
        grey[:] = 0
        for channel in range(channels):
            share = shares[channel]
            for x in range(width):
                grey[x] += share * row[channel, x]
        for x in range(width if luminance.size else 0):
            luminance[y, x] = grey[x]
        for plane in range(len(chroma)):
            channel = plane + (plane > 0)
            for x in range(width):
                value = row[channel, x] - grey[x]
                chroma[plane, y, x] = chroma[plane, y, x] - value if subtract else value


@kernel
def _restore(
    pixel: Real, change: Real, scaling: tuple[Real, Real, Real], limits: tuple[Real, Real], whole: bool
) -> Real:
    value = min(max(pixel * scaling[0] + scaling[1] + change * scaling[2], limits[0]), limits[1])
    return np.rint(value) if whole else value


@kernel
def _from_planes(
    block: Array, change: Array, shares: Array, scaling: tuple[Real, Real, Real], limits: tuple[Real, Real],
    whole: bool, out: Array,
) -> None:  # fmt: skip
    channels = len(shares)
    width = block.shape[1] // channels
    row = np.empty((channels, width), np.float32)
    for y in range(len(block)):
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
                    out[y, 3 * x + channel] = _restore(
                        block[y, 3 * x + channel], row[channel, x], scaling, limits, whole
                    )
        else:
            for channel in range(channels):
                for x in range(unsigned(width)):
                    at = unsigned(channels) * x + unsigned(channel)
                    out[y, at] = _restore(block[y, at], row[channel, x], scaling, limits, whole)
