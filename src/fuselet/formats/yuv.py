"""Ordinary 8-bit 4:2:0 video as pixels. FFmpeg's scaler takes five times as long, unless it may round down."""

from typing import Any

import cv2
import numpy as np

from fuselet.runtime.kernel import inlined, kernel, unsigned
from fuselet.runtime.types import Array

FULL_RANGE = 2
# Red's and blue's shares of the luma, by the matrix's number in ITU-T H.273. FFmpeg takes an unstated one for BT.601.
SHARES = {1: (0.2126, 0.0722), **dict.fromkeys((2, 5, 6), (0.299, 0.114))}


def suits(frame: Any, size: tuple[int, int]) -> bool:
    is_plain = frame.format.name == "yuv420p" and frame.colorspace in SHARES and not frame.interlaced_frame
    return is_plain and (frame.width, frame.height) == size and not (size[0] | size[1]) & 1


def to_grey(frame: Any) -> Array:
    black, gain, _ = _scale(frame)
    levels = np.clip(np.rint((np.arange(256) - black) * gain), 0, 255).astype(np.uint8)
    return cv2.LUT(_plane(frame, 0)[:, : frame.width], levels)[..., None]


def to_rgb(frame: Any) -> Array:
    (red, blue), (black, gain, chroma) = SHARES[frame.colorspace], _scale(frame)
    to_red, to_blue, green = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma, 1 - red - blue
    factors = tuple(map(np.float32, [black, gain, to_red, to_blue, -to_red * red / green, -to_blue * blue / green]))
    out = np.empty((frame.height, frame.width, 3), np.uint8)
    _to_rgb(_plane(frame, 0), _plane(frame, 1), _plane(frame, 2), factors, out.reshape(len(out), -1))
    return out


def _scale(frame: Any) -> tuple[float, float, float]:
    """Black, and the gains of luma and chroma."""
    return (0, 1, 1) if frame.color_range == FULL_RANGE else (16, 255 / 219, 255 / 224)


def _plane(frame: Any, index: int) -> Array:
    plane = frame.planes[index]
    return np.frombuffer(memoryview(plane).toreadonly(), np.uint8).reshape(plane.height, -1)


@kernel
def _to_rgb(luma: Array, blues: Array, reds: Array, factors: tuple[np.float32, ...], out: Array) -> None:
    black, gain, to_red, to_blue, green_from_red, green_from_blue = factors
    width = out.shape[1] // 3
    half, blue, red = np.empty(width // 2 + 1, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(len(out)):
        _chroma_row(blues, y, half, blue)
        _chroma_row(reds, y, half, red)
        for x in range(unsigned(width)):
            light = (luma[y, x] - black) * gain
            at, green = unsigned(3) * x, light + green_from_red * red[x] + green_from_blue * blue[x]
            out[y, at] = _byte(light + to_red * red[x])
            out[y, at + unsigned(1)] = _byte(green)
            out[y, at + unsigned(2)] = _byte(light + to_blue * blue[x])


@inlined
def _chroma_row(plane: Array, y: int, half: Array, row: Array) -> None:
    """Its samples lie between two rows, and on the even columns."""
    near, far = plane[y // 2], plane[min(max(y // 2 + 2 * (y % 2) - 1, 0), len(plane) - 1)]
    for x in range(len(half) - 1):
        half[x] = np.float32(0.75) * near[x] + np.float32(0.25) * far[x] - np.float32(128)
    half[-1] = half[-2]
    for x in range(len(half) - 1):
        row[2 * x], row[2 * x + 1] = half[x], np.float32(0.5) * (half[x] + half[x + 1])


@inlined
def _byte(value: np.float32) -> np.int32:
    return np.int32(min(max(value + np.float32(0.5), np.float32(0)), np.float32(255)))
