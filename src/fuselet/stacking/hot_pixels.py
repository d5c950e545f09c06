"""Pixels that are bright in every frame. Aligned frames would spread each into a trail."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fuselet.image import Image, Lazy, Pixels, Window
from fuselet.image.windows import strips
from fuselet.runtime.kernel import kernel
from fuselet.runtime.memory import contiguous
from fuselet.runtime.types import Array, Real

STANDS_OUT = 0.08  # of the frame's range
MOST = 200_000
RING = np.array([(y, x) for y in (-2, 0, 2) for x in (-2, 0, 2) if y or x]).T
NONE = np.empty((2, 0), np.intp)


def find(frames: Sequence[Image]) -> Array:
    """Rows and columns of the spikes that frames of different focus all have. No real detail is sharp in all."""
    if any(frame.mask is not None or frame.dtype == np.float16 for frame in frames):
        return NONE
    shape, found = frames[0].shape, []
    for strip in strips(shape, 1 << 21):
        window = strip.grown(2, shape)
        first, places = contiguous(frames[0].pixels[window.slices], frames[0].dtype), np.empty((MOST, 2), np.intp)
        count = _spikes(first.reshape(len(first), -1), first.shape[2], np.float32(_margin(frames[0])), places)
        rows, columns = places[:count].T
        for frame in frames if count else ():
            pixels = frame.pixels[window.slices]
            ring = pixels[rows[:, None] + RING[0], columns[:, None] + RING[1]].max(axis=1)
            spike = (pixels[rows, columns] > ring + np.float32(_margin(frame))).any(axis=1)
            rows, columns = rows[spike], columns[spike]
        found.append([rows + window.top, columns])
    return np.concatenate(found, axis=1)[:, :MOST]


def patched(pixels: Pixels, places: Array) -> Pixels:
    """With the 3×3 around each place, into which demosaicing spreads it, held down to its surroundings."""

    def read(window: Window) -> Array:
        wide = window.grown(3, pixels.shape[:2])
        local = places - np.array(wide.corner)[:, None]
        rows, columns = local[:, ((local >= 2) & (local < np.array(wide.shape)[:, None] - 2)).all(axis=0)]
        block = pixels[wide.slices].copy()
        ring = np.sort(block[rows[:, None] + RING[0], columns[:, None] + RING[1]], axis=1)
        for y, x in np.ndindex(3, 3):
            own = block[rows + y - 1, columns + x - 1]
            block[rows + y - 1, columns + x - 1] = np.where(own > ring[:, -1], ring[:, 4], own)
        return block[window.inside(wide).slices]

    if not places.size:
        return pixels
    return replace(pixels, read=read) if isinstance(pixels, Lazy) else read(Window.whole(pixels.shape[:2]))


def _margin(frame: Image) -> float:
    low, high = frame.range or (0, 0)
    return STANDS_OUT * (high - low)


@kernel
def _spikes(rows: Array, channels: int, margin: Real, places: Array) -> int:
    """List the values that stand out from those two pixels away on all four sides."""
    count, gap, width = 0, 2 * channels, rows.shape[1] - 4 * channels
    found = np.empty(max(width, 0), np.bool_)
    for y in range(2, len(rows) - 2):
        above, here, below = rows[y - 2, gap:], rows[y, gap:], rows[y + 2, gap:]
        left, right = rows[y], rows[y, 2 * gap :]
        some = False
        for x in range(width):
            found[x] = np.float32(here[x]) > np.float32(max(above[x], below[x], left[x], right[x])) + margin
            some |= found[x]
        for x in range(width if some else 0):
            if found[x] and count < len(places):
                places[count, 0], places[count, 1] = y, 2 + x // channels
                count += 1
    return count
