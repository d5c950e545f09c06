"""Lone values far beyond all others, which would outweigh any detail around them."""

import numpy as np

from fuselet.image import Array, Pixels
from fuselet.image.lazy import pieces

WILD = 16  # times the range of the rest


def usual_range(pixels: Pixels, ends: tuple[float, float]) -> tuple[float, float]:
    """Whatever came through a lens covers 2×2 pixels. Narrow types have no room for wild values."""
    low, high = np.inf, -np.inf
    for block in pieces(pixels) if pixels.dtype.itemsize > 2 and min(pixels.shape[:2]) > 1 else ():
        least, most = np.minimum(block[1:], block[:-1]), np.maximum(block[1:], block[:-1])
        low = min(low, float(np.maximum(most[:, 1:], most[:, :-1]).min()))
        high = max(high, float(np.minimum(least[:, 1:], least[:, :-1]).max()))
    room = WILD * (high - low)
    return (max(ends[0], low - room), min(ends[1], high + room)) if room > 0 else ends


def without_wild_values(usual: tuple[float, float], pixels: Array) -> Array:
    """Each gives way to the median of its four neighbours."""
    rows, columns, channels = np.nonzero((pixels < usual[0]) | (pixels > usual[1]))
    if not rows.size:
        return pixels
    down, across = (
        np.clip(own + np.array(steps)[:, None], 0, side - 1)
        for own, steps, side in zip((rows, columns), ((-1, 1, 0, 0), (0, 0, -1, 1)), pixels.shape, strict=False)
    )
    pixels = pixels.clip(*usual).astype(pixels.dtype)
    pixels[rows, columns, channels] = np.median(pixels[down, across, channels], axis=0)
    return pixels
