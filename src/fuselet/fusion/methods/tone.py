"""Brighten a dark picture without changing its hues or clipping its lights."""

from dataclasses import replace

import numpy as np

from fuselet.image import Image
from fuselet.image.lazy import mapped, subsampled
from fuselet.image.samples import exact_type
from fuselet.runtime.kernel import kernel
from fuselet.runtime.memory import contiguous
from fuselet.runtime.types import Array, Real

MOST_LIFT = 1.6


def brightness(source: Image) -> float:
    step = 1 + int(np.sqrt(np.prod(source.pixels.shape) / 30_000))
    return (
        float(subsampled(source.pixels, step).mean(dtype=np.float64)) - source.meaning.units.black
    ) / source.meaning.units.span


def lift_towards(source: Image, model: Image) -> float:
    """The gain for the shadows: half way to the model's brightness, within limits."""
    return float(np.clip(np.sqrt((brightness(model) + 1e-6) / (brightness(source) + 1e-6)), 1, MOST_LIFT))


def lifted(source: Image, lift: float) -> Image:
    real = exact_type(source.dtype)
    curve = real(source.meaning.units.black), real(lift), real((lift - 1) / source.meaning.units.span)

    def apply(pixels: Array) -> Array:
        out, rows = np.empty(pixels.shape, pixels.dtype), contiguous(pixels, pixels.dtype).reshape(len(pixels), -1)
        _lift(rows, pixels.shape[2], *curve, pixels.dtype.kind != "f", out.reshape(rows.shape))
        return out

    return replace(source, pixels=mapped(apply, source.pixels))


@kernel
def _lift(rows: Array, channels: int, black: Real, lift: Real, bend: Real, whole: bool, out: Array) -> None:
    """Every channel is scaled by what the curve lift · v / (1 + (lift − 1) v) does to the brightest."""
    one = np.float32(1)
    for y in range(len(rows)):
        if channels == 3:  # a fixed stride vectorises
            for x in range(rows.shape[1] // 3):
                scale = lift / (one + bend * (max(rows[y, 3 * x], rows[y, 3 * x + 1], rows[y, 3 * x + 2]) - black))
                for channel in range(3):
                    value = black + scale * (rows[y, 3 * x + channel] - black)
                    out[y, 3 * x + channel] = np.rint(value) if whole else value
        else:
            for x in range(rows.shape[1]):
                value = black + lift * (rows[y, x] - black) / (one + bend * (rows[y, x] - black))
                out[y, x] = np.rint(value) if whole else value
