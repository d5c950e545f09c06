"""Cubic warps that are nearly shifts, as between a stack's frames. OpenCV's general way is several times slower.

Each new row is a straight line through the old picture. That line is first sampled at every old column, and then along
itself. In both passes, long runs of samples lie a whole number of pixels from their taps, and so load as vectors.
"""

import cv2
import numpy as np

from fuselet.image.windows import Shape
from fuselet.runtime.kernel import inlined, kernel, scratch, unsigned
from fuselet.runtime.memory import flat_rows
from fuselet.runtime.types import Array, Vector
from fuselet.runtime.vectors import LANES, load, load_floats, repeated, store

SLIGHT = 0.06  # of turn or scale: beyond it, the runs are too short
TYPES = ("uint8", "uint16", "float32")
REACH, FURTHEST = 4, 256  # pixels around what is sampled; and past the picture's edge
RUN = 64  # pixels, over which perspective is as good as straight
SHARPNESS = -0.75  # Keys's a, as OpenCV has it


def is_slight(block: Array, warp: Array, shape: Shape) -> bool:
    """The warp leads from a picture of this shape to the block."""
    warp = warp / warp[2, 2]
    is_near = np.abs(warp[:2, :2] - np.eye(2)).max() < SLIGHT and np.abs(warp[2, :2]) @ shape[::-1] < SLIGHT / 10
    return bool(
        is_near and block.dtype.name in TYPES and block.shape[2] <= 4 and max(_overhang(block, warp, shape)) < FURTHEST
    )


def slightly_warped(block: Array, warp: Array, shape: Shape) -> Array:
    top, bottom, left, right = overhang = _overhang(block, warp, shape)
    if any(overhang):
        block = np.atleast_3d(cv2.copyMakeBorder(block, top, bottom, left, right, cv2.BORDER_REPLICATE))
    warp = np.array([(1, 0, left), (0, 1, top), (0, 0, 1)]) @ warp
    out, is_whole = np.empty((*shape, block.shape[2]), block.dtype), block.dtype.kind == "u"
    most = np.float32(np.iinfo(block.dtype).max if is_whole else 0)
    _warp(*flat_rows(block), block.shape[2], warp, most, out.reshape(shape[0], -1))
    return out


def _overhang(block: Array, warp: Array, shape: Shape) -> list[int]:
    x, y, scale = warp @ [(0, shape[1], 0, shape[1]), (0, 0, shape[0], shape[0]), (1, 1, 1, 1)]
    x, y = (x / scale).tolist(), (y / scale).tolist()
    return [max(int(own) + REACH, 0) for own in (-min(y), max(y) - block.shape[0], -min(x), max(x) - block.shape[1])]


@kernel
def _warp(block: Array, pitch: int, channels: int, warp: Array, most: np.float32, out: Array) -> None:
    """`most` is 0 for floats."""
    like, width = np.empty(0, np.float32), out.shape[1] // channels
    pixels = scratch(RUN * channels + LANES, like)  # that each sample of a run belongs to
    line, row = scratch((2 * width + 8) * channels + LANES, like), scratch(width * channels + LANES, like)
    for at in range(len(pixels)):
        pixels[at] = at // channels
    for y in range(len(out)):
        (left, start), (right, end) = _place(warp, 0, y), _place(warp, width, y)
        slope, first, last = (end - start) / (right - left), int(left) - 1, int(right) + 3
        column = first
        while column < last:
            place = start + slope * (column - left)
            count = _run(place, slope, min(last - column, RUN))
            taps = (int(place) - 1) * pitch + column * channels
            _cubic(block, taps, pitch, place % 1, slope, pixels, count * channels, line, (column - first) * channels)
            column += count
        x = 0
        while x < width:
            place = _place(warp, x, y)[0]
            drift = (_place(warp, x + RUN, y)[0] - place) / RUN - 1
            count = _run(place, drift, min(width - x, RUN))
            taps = (max(int(place), first + 1) - 1 - first) * channels
            _cubic(line, taps, channels, place % 1, drift, pixels, count * channels, row, x * channels)
            x += count
        for at in range(unsigned(out.shape[1])):
            out[y, at] = np.rint(min(max(row[at], np.float32(0)), most)) if most else row[at]


@inlined
def _place(warp: Array, x: int, y: int) -> tuple[float, float]:
    scale = 1 / (warp[2, 0] * x + warp[2, 1] * y + warp[2, 2])
    return (warp[0, 0] * x + warp[0, 1] * y + warp[0, 2]) * scale, (
        warp[1, 0] * x + warp[1, 1] * y + warp[1, 2]
    ) * scale


@inlined
def _run(place: float, drift: float, most: int) -> int:
    """How many pixels pass before a drifting place reaches a whole number."""
    room = 1 - place % 1 if drift > 0 else place % 1
    return most if abs(drift) * most <= room else min(int(room / abs(drift)) + 1, most)


@inlined
def _cubic(
    samples: Array, start: int, step: int, share: float, drift: float, pixels: Array, count: int, out: Array, to: int
) -> None:
    a, first, gain = repeated(SHARPNESS, out), repeated(share, out), repeated(drift, out)
    for at in range(0, count, LANES):
        p, q, r, s = _taps(samples, start + at, step, count - at)
        share_here, rise = first + gain * load(pixels, at), r - q
        slope, slope_after = a * (p - r), a * (q - s)
        cube = slope + slope_after - (rise + rise)
        store(out, to + at, q + share_here * (slope + share_here * (rise - slope - cube + share_here * cube)))


@inlined
def _taps(samples: Array, at: int, step: int, count: int) -> tuple[Vector, Vector, Vector, Vector]:
    count = count if at + 3 * step + LANES > len(samples) else LANES  # a part of a vector is slow to load
    first, second = load_floats(samples, at, count), load_floats(samples, at + step, count)
    return first, second, load_floats(samples, at + 2 * step, count), load_floats(samples, at + 3 * step, count)
