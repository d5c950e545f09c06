"""Resampling along one axis at a time, by a table of weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fuselet.image import Array, Patch
from fuselet.runtime.kernel import kernel, unsigned
from fuselet.runtime.memory import contiguous, flat
from fuselet.runtime.vectors import LANES, load, repeated, store

LOBES = 3  # of Lanczos's kernel
KEPT = 64  # tables, since the tiles of a row or a column share theirs
DEVIATIONS = np.linspace(-3, 3, 13)  # at which a Gaussian is sampled


class Run(NamedTuple):
    """New samples first…stop, of which number i lies at scale · i + offset on an old axis of this size."""

    first: int
    stop: int
    scale: float
    offset: float
    size: int


@dataclass(frozen=True, eq=False)
class Taps:
    """Each new sample is a weighted sum of old ones. Both tables are (new, taps)."""

    places: Array
    weights: Array

    @classmethod
    def of(cls, run: Run, shape: Callable[[Array], Array], reach: int) -> "Taps":
        """The old axis is mirrored at its ends."""
        centres = run.scale * np.arange(run.first, run.stop) + run.offset
        places = np.floor(centres).astype(np.intp)[:, None] + np.arange(1 - reach, reach + 1)
        weights, places = shape(places - centres[:, None]), places % (2 * run.size)
        weights /= weights.sum(axis=1, keepdims=True)
        return cls(np.minimum(places, 2 * run.size - 1 - places), weights.astype(np.float32))

    @cached_property
    def span(self) -> tuple[int, int]:
        return int(self.places.min()), int(self.places.max()) + 1

    @cached_property
    def by_vector(self) -> tuple[Array, Array]:
        """For each vector of new samples: the first old one that it uses, and (old, LANES) weights from there on."""
        starts = np.arange(0, len(self.places), LANES)
        vector, lane = np.divmod(np.arange(len(self.places))[:, None], LANES)
        firsts = np.minimum.reduceat(self.places.min(axis=1), starts)
        count = int((self.places - firsts[vector]).max()) + 1
        firsts = np.minimum(firsts, self.span[1] - count)
        weights = np.zeros((len(starts), count, LANES), np.float32)
        np.add.at(weights, (vector, self.places - firsts[vector], lane), self.weights)
        return firsts, weights.reshape(len(starts), -1)


@lru_cache(KEPT)
def footprint(run: Run, sigma: float) -> Taps:
    """What each new pixel gathers, behind optics with a Gaussian blur of so many new pixels."""
    width = abs(run.scale)

    def shape(x: Array) -> Array:
        overlaps = np.clip((width + 1) / 2 - np.abs(x[..., None] + sigma * width * DEVIATIONS), 0, 1)
        return overlaps @ np.exp(-0.5 * np.square(DEVIATIONS))

    return Taps.of(run, shape, int(np.ceil((width + 1) / 2 + DEVIATIONS[-1] * sigma * width)))


@lru_cache(KEPT)
def lanczos(run: Run) -> Taps:
    return Taps.of(run, lambda x: np.sinc(x) * np.sinc(x / LOBES), LOBES)


@lru_cache(KEPT)
def linear(run: Run) -> Taps:
    return Taps.of(run, lambda x: 1 - np.abs(x), 1)


def down_columns(planes: Patch, taps: Taps) -> Array:
    """(planes, h, w), resampled from top to bottom."""
    values = contiguous(planes.values)
    out = np.empty((len(values), len(taps.places), values.shape[2]), np.float32)
    _down_columns(values.ravel(), values.shape, taps.places - planes.top, taps.weights, flat(out))
    return out


def along_rows(planes: Patch, taps: Taps) -> Array:
    """The same from left to right."""
    values, (firsts, weights) = contiguous(planes.values), taps.by_vector
    out = np.empty((*values.shape[:2], len(taps.places)), np.float32)
    _along_rows(values.reshape(-1, values.shape[2]), firsts - planes.left, weights, out.reshape(-1, out.shape[2]))
    return out


@kernel
def _down_columns(planes: Array, shape: tuple[int, int, int], places: Array, weights: Array, out: Array) -> None:
    count, height, width = shape
    for plane in range(count):
        for y in range(len(places)):
            for x in range(0, width, LANES):
                total, at = repeated(0, planes), plane * height * width + x
                for k in range(places.shape[1]):
                    total = total + repeated(weights[y, k], planes) * load(planes, at + places[y, k] * width, width - x)
                store(out, (plane * len(places) + y) * width + x, total, width - x)


@kernel
def _along_rows(rows: Array, firsts: Array, weights: Array, out: Array) -> None:
    (height, width), old, factors, new = out.shape, rows.ravel(), weights.ravel(), out.ravel()
    for y in range(0, height, 2):  # two rows share each load of the weights
        other = min(y + 1, height - 1)
        for vector, first in enumerate(firsts):
            upper, lower, x = repeated(0, old), repeated(0, old), vector * LANES
            for k in range(weights.shape[1] // LANES):
                factor = load(factors, vector * weights.shape[1] + k * LANES)
                upper = upper + factor * repeated(old[unsigned(y * rows.shape[1] + first + k)], old)
                lower = lower + factor * repeated(old[unsigned(other * rows.shape[1] + first + k)], old)
            store(new, y * width + x, upper, width - x)
            store(new, other * width + x, lower, width - x)
