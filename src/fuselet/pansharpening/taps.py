"""Resampling along one axis at a time, by a table of weights."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from fuselet.image import Array
from fuselet.image.filters import each_map
from fuselet.runtime.kernel import inlined, kernel
from fuselet.runtime.memory import contiguous, flat
from fuselet.runtime.types import Vector
from fuselet.runtime.vectors import LANES, load, repeated, store

LOBES = 3  # of Lanczos's kernel
DEVIATIONS = np.linspace(-3, 3, 13)  # at which a Gaussian is sampled


class Taps(NamedTuple):
    """Each new sample is a weighted sum of old ones."""

    places: Array
    """(new, taps), counted from `start`."""
    weights: Array
    start: int
    stop: int

    @classmethod
    def at(cls, centres: Array, size: int, shape: Callable[[Array], Array], reach: int) -> "Taps":
        """On an axis of this size, mirrored at its ends."""
        places = np.floor(centres).astype(np.intp)[:, None] + np.arange(1 - reach, reach + 1)
        weights, places = shape(places - centres[:, None]), places % (2 * size)
        places = np.minimum(places, 2 * size - 1 - places)
        start, weights = int(places.min()), weights / weights.sum(axis=1, keepdims=True)
        return cls(places - start, weights.astype(np.float32), start, int(places.max()) + 1)

    def counted_from(self, start: int) -> "Taps":
        return self._replace(places=self.places + (self.start - start), start=start)


def footprint(centres: Array, size: int, width: float, sigma: float) -> Taps:
    """What a detector this wide gathers from each pixel, behind optics with this Gaussian blur."""

    def shape(x: Array) -> Array:
        overlaps = np.clip((width + 1) / 2 - np.abs(x[..., None] + sigma * DEVIATIONS), 0, 1)
        return overlaps @ np.exp(-0.5 * np.square(DEVIATIONS))

    return Taps.at(centres, size, shape, int(np.ceil((width + 1) / 2 + DEVIATIONS[-1] * sigma)))


def lanczos(centres: Array, size: int) -> Taps:
    return Taps.at(centres, size, lambda x: np.sinc(x) * np.sinc(x / LOBES), LOBES)


def linear(centres: Array, size: int) -> Taps:
    return Taps.at(centres, size, lambda x: 1 - np.abs(x), 1)


def down_rows(planes: Array, taps: Taps) -> Array:
    """(planes, h, w), resampled from top to bottom."""
    out = np.empty((len(planes), len(taps.places), planes.shape[2]), np.float32)
    _down_rows(contiguous(planes).ravel(), planes.shape, taps.places, taps.weights, flat(out))
    return out


def transposed(planes: Array) -> Array:
    """Rows are resampled many at a time, so columns are first made rows."""
    return each_map(cv2.transpose, planes, (planes.shape[-1], planes.shape[-2]))


@inlined
def weighted_rows(samples: Array, at: int, width: int, places: Array, weights: Array, y: int, count: int) -> Vector:
    """New row `y`, at a place in the plane's first row."""
    total = repeated(0, samples)
    for k in range(places.shape[1]):
        total = total + repeated(weights[y, k], samples) * load(samples, at + places[y, k] * width, count)
    return total


@kernel
def _down_rows(planes: Array, shape: tuple[int, int, int], places: Array, weights: Array, out: Array) -> None:
    count, height, width = shape
    for plane in range(count):
        for y in range(len(places)):
            for x in range(0, width, LANES):
                value = weighted_rows(planes, plane * height * width + x, width, places, weights, y, width - x)
                store(out, (plane * len(places) + y) * width + x, value, width - x)
