"""The row in which each picture stands next to those most like it: for a stack, the order of focus."""

from collections.abc import Sequence

import numpy as np

from fuselet.alignment.thumbnail import Thumbnail
from fuselet.image import Array
from fuselet.image.filters import resized

GRID = (8, 8)
SHUFFLED = 1.25  # times as long as the shortest path found: the given order is then not the true one


def in_a_row(thumbnails: Sequence[Thumbnail]) -> list[int]:
    """A short path through their patterns of sharpness, by reversing stretches of the given order while that helps."""
    signatures, count = np.array([_signature(own) for own in thumbnails]), len(thumbnails)

    def distances(ones: Array, others: Array) -> Array:
        found = np.abs(signatures[ones % count] - signatures[others % count]).mean(axis=-1)
        return found * (ones < count) * (others < count)

    row, improved = np.array([count, *range(count), count]), True  # the ends are at no distance from anything
    steps = given = distances(row[:-1], row[1:])
    while improved:
        improved = False
        for start in range(1, count):
            joins = distances(row[start - 1], row[start + 1 : -1]) + distances(row[start], row[start + 2 :])
            savings = steps[start - 1] + steps[start + 1 :] - joins
            if savings.max() > 1e-6:
                stop = start + 2 + savings.argmax()
                row[start:stop], improved = row[start:stop][::-1].copy(), True
                steps = distances(row[:-1], row[1:])
    return row[1:-1].tolist() if given.sum() > SHUFFLED * steps.sum() else list(range(count))


def unlikeness(one: Thumbnail, other: Thumbnail) -> float:
    """Of their patterns of sharpness. Neighbours in focus have little."""
    return float(np.abs(_signature(one) - _signature(other)).mean()) if one.levels and other.levels else 0


def _signature(thumbnail: Thumbnail) -> Array:
    levels = [thumbnail.level_near(thumbnail.step << k) for k in range(3)]
    energies = np.array([resized(level.energy, GRID) for level in levels]) * thumbnail.unit**2
    return np.log(energies + 1e-9).ravel()
