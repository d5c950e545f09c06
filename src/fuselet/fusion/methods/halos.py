"""A halo is a slope that no source has. Limiting the slopes and integrating them again removes it."""

import cv2
import numpy as np

from fuselet.image import Array, Shape
from fuselet.image.filters import blurred, each_map, halved

MOST_CELLS = 12_000  # halos are as wide as the coarse levels, which grow with the picture
REACH = 0.4  # of the picture's size: how far a correction spreads
ROUNDS, OVERSHOOT = 2, 1.5  # not every field of slopes belongs to a picture, so each round removes only a part


def coarsened(maps: Array, like: Shape) -> Array:
    """For maps of the same ground as cells of that shape: on a grid that suits `integrated`."""
    factor = 2 * max(np.sqrt(like[0] * like[1] / MOST_CELLS), 1)
    rows, columns = (2 * cv2.getOptimalDFTSize(max(int(side / factor), 1)) for side in like)
    while maps.shape[-2] >= 2 * rows and maps.shape[-1] >= 2 * columns:  # far quicker than averaging by any other ratio
        maps = halved(maps)
    return blurred(each_map(lambda one, out: cv2.resize(one, (columns, rows), out), maps, (rows, columns)), 0.7)


def slopes_of(maps: Array) -> Array:
    """(2, ...): down and across, to the next cell."""
    slopes = np.zeros((2, *maps.shape), np.float32)
    np.subtract(maps[..., 1:, :], maps[..., :-1, :], slopes[0, ..., :-1, :])
    np.subtract(maps[..., 1:], maps[..., :-1], slopes[1, ..., :-1])
    return slopes


def integrated(slopes: Array, reach: float = REACH) -> Array:
    """The map that best has these slopes, and is otherwise 0: the screened Poisson equation, solved by cosines."""
    sinks, (rows, columns) = -slopes[0] - slopes[1], slopes.shape[1:]
    sinks[1:] += slopes[0, :-1]
    sinks[:, 1:] += slopes[1, :, :-1]
    down, across = (2 - 2 * np.cos(np.arange(side, dtype=np.float32) * (np.pi / side)) for side in (rows, columns))
    return cv2.idct(cv2.dct(sinks) / (down[:, None] + across + 1 / (reach**2 * rows * columns)))


def size_of(slopes: Array) -> Array:
    return np.sqrt(np.square(slopes[0]) + np.square(slopes[1]))


def remove_halos(sources: Array, base: Array, change: Array) -> None:
    """Edit the change to a low-pass image, so that their sum is nowhere much steeper than all the sources' own."""
    like = base.shape[0] // 2, base.shape[1] // 2
    allowed, fused = size_of(slopes_of(coarsened(sources, like))).max(axis=0), coarsened(base + change, like)
    removal = np.zeros_like(fused)
    for _ in range(ROUNDS):
        slopes = slopes_of(fused + removal)
        removal += integrated(slopes * (OVERSHOOT * np.minimum(allowed / (size_of(slopes) + 1e-9) - 1, 0)))
    change += cv2.resize(removal, base.shape[::-1])
