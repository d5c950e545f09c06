"""How far small patches of one picture are displaced in another, whatever their focus and exposure.

Each patch's difference is regressed on its gradient, which gives the displacement, beside what else can change it:
an offset, a gain and a bent tone curve; the Laplacian, which is what blur adds; and the gradient's size, since blur
spreads bright things over dark ones. A lone edge, which blur could have moved, therefore counts for nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fuselet.alignment.thumbnail import CELL, Level
from fuselet.runtime.kernel import kernel
from fuselet.runtime.types import Array

SIDE = 2 * CELL
MOST_PATCHES = 400
NUISANCES, TERMS = 7, 12
INDEPENDENT = 1 / 10  # samples in a pixel, after a blur of σ ≈ 0.9: 1 / 4πσ²
CHANCE = 2 / np.sqrt(INDEPENDENT * SIDE**2)  # the likeness that noise alone reaches
FEIGNED = 0.25  # of a patch's defocus, by which that may seem to move it
FEATURE = 10  # a patch holds a feature, and not noise, if it is located to within its width over this
FLOOR = 0.02  # pixels of the level: interpolation's own error

Mapping = Callable[[Array, Array], Array]  # of points, each with its patch's centre


@dataclass(frozen=True, eq=False)
class Matches:
    """Points that show the same place, in each picture's own pixels."""

    here: Array
    there: Array
    certainty: Array
    """(N, 2, 2): times an error, it gives standard deviations."""
    step: Array
    """Of the level on which each was found."""
    likeness: Array
    """The correlation of the two patches' gradients."""
    detail: Array
    """The size of those gradients."""
    defocus: Array
    """The shift that would change each patch as much as its change of blur does."""
    width: Array
    """Of each patch's features; more if it overlaps others."""

    def __add__(self, other: "Matches") -> "Matches":
        return Matches(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def __len__(self) -> int:
        return len(self.here)

    @property
    def weights(self) -> Array:
        return np.square(self.certainty).sum(axis=(1, 2)) + 1e-12

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def says(self) -> Array:
        """Votes, in which a few very precise patches cannot outweigh the rest."""
        return np.sqrt(self.weights) * self.step

    @property
    def feigned(self) -> float:
        """The movement that the change of blur can feign."""
        return FEIGNED * float(self.weights @ self.defocus) / self.weight

    @property
    def wander(self) -> float:
        """Likewise, if each feature leans in depth by its own width. Each level shows the same ones again."""
        return float(np.bincount(self.step, 1 / (self.width**2 + FEATURE**2 / self.weights)).max() ** -0.5)

    def mean_length(self, vectors: Array) -> float:
        return float(self.weights @ np.hypot(*vectors.T)) / self.weight

    def usual_length(self, vectors: Array) -> float:
        return weighted_median(np.hypot(*vectors.T), self.weights)


def best_corners(level: Level, most: int = MOST_PATCHES) -> Array:
    """(x, y) of the patches with most detail, each in its own block of the picture."""
    cells = level.energy if level.ignored is None else np.where(level.ignored, -np.inf, level.energy)
    energy = cells[1:, 1:] + cells[1:, :-1] + cells[:-1, 1:] + cells[:-1, :-1]
    side = int(np.ceil(np.sqrt(energy.size / most)))
    rows, columns = (-(-own // side) for own in energy.shape)
    padded = np.full((rows * side, columns * side), -1, np.float32)
    padded[: energy.shape[0], : energy.shape[1]] = energy
    y, x = np.divmod(
        padded.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(rows, columns, -1).argmax(2), side
    )
    found = CELL * np.stack([x + side * np.arange(columns), y + side * np.arange(rows)[:, None]], axis=2).reshape(-1, 2)
    found = found[padded[found[:, 1] // CELL, found[:, 0] // CELL] >= 0]
    return np.clip(found, 1, np.subtract(level.values.shape[::-1], SIDE + 1))


def match(fixed: Level, moving: Level, corners: Array, predict: Mapping) -> Matches:
    """One Gauss–Newton step for each patch, from where `predict` puts it."""
    here = fixed.to_picture(corners + (SIDE - 1) / 2)
    there, axes = _local_frames(predict, here, fixed.step)
    reach = np.abs(axes).sum(axis=2) * ((SIDE + 1) / 2 / moving.step)
    centres = moving.from_picture(there)
    last = np.subtract(moving.values.shape[::-1], 1 + 1e-6)  # rounding must not carry a sample onto the last pixel
    inside = ((centres >= reach) & (centres < last - reach)).all(axis=1)
    corners, here, there, axes, centres = (own[inside] for own in (corners, here, there, axes, centres))
    terms, energy = np.empty((len(here), TERMS, SIDE * SIDE), np.float32), np.empty(len(here), np.float32)
    _regressors(fixed.values, moving.values, corners, centres, axes / moving.step, terms, energy)
    shift, certainty, likeness, defocus, slopes = _solved((terms @ terms.swapaxes(1, 2)).astype(np.float64))
    there = there + (axes @ shift[..., None])[..., 0]
    # Patches that overlap share their evidence.
    own = min(np.sqrt(fixed.values.size / max(len(inside), 1)) / SIDE, 1) / fixed.step
    steps = np.full(len(here), fixed.step)
    return Matches(
        here,
        there,
        certainty * own,
        steps,
        likeness,
        slopes * np.sqrt(energy),
        defocus * fixed.step,
        1 / (slopes * own),
    )


def weighted_median(values: Array, weights: Array) -> float:
    order = values.argsort()
    total = weights[order].cumsum()
    return float(values[order[total.searchsorted(total[-1] / 2)]]) if len(values) else 0.0


def _local_frames(predict: Mapping, points: Array, step: int) -> tuple[Array, Array]:
    """Where points go, and (N, 2, 2) what becomes of a step across and a step down."""
    around = points + np.array([(0, 0), (step, 0), (0, step)])[:, None]
    found = predict(around.reshape(-1, 2), np.tile(points, (3, 1))).reshape(3, -1, 2)
    return found[0], np.moveaxis(found[1:] - found[0], 0, 2)


def _solved(gram: Array) -> tuple[Array, ...]:
    """Shifts, certainties, likenesses, defocus and slopes from the terms' products."""
    centred = gram.diagonal(0, 1, 2) - gram[:, 0] ** 2 / SIDE**2
    shared, differing = centred[:, 7:9].sum(axis=1), centred[:, 9:11].sum(axis=1)
    likeness = (shared - differing) / (shared + differing + 1e-9)
    lower = np.linalg.cholesky(gram + 1e-2 * np.eye(TERMS))[:, NUISANCES:]
    left = lower[..., NUISANCES:] @ lower[..., NUISANCES:].swapaxes(1, 2)
    defocus = np.sqrt(np.square(lower[:, 4, 3:NUISANCES]).sum(axis=1) / (shared / 2 + 1e-9))
    sizes, directions = np.linalg.eigh(left[:, :2, :2])
    sizes = np.maximum(sizes, 0) + 1e-6
    pulls = (left[:, None, 4, :2] @ directions)[:, 0]
    noise = np.maximum(left[:, 4, 4] - (pulls**2 / sizes).sum(axis=1), 1e-9) / (INDEPENDENT * SIDE**2)
    # Gradients that the two do not share are noise, which pulls towards no shift at all.
    unshared = (directions * (left[:, 2:4, 2:4] @ directions)).sum(axis=1)
    coherence = np.clip(((sizes - unshared) / (sizes + unshared + 1e-9) - CHANCE) / (1 - CHANCE), 0, 1)
    variance = noise[:, None] / (sizes * coherence**2 + 1e-12) + FLOOR**2 + np.square(FEIGNED * defocus)[:, None]
    along = np.clip(-pulls / sizes, -CELL / 2, CELL / 2) * (coherence > 0)
    return (
        (directions @ along[..., None])[..., 0],
        directions.swapaxes(1, 2) / np.sqrt(variance)[..., None],
        likeness,
        defocus,
        np.sqrt(shared + 1) / SIDE,
    )


@kernel
def _regressors(
    fixed: Array, moving: Array, corners: Array, centres: Array, axes: Array, terms: Array, energy: Array
) -> None:
    """The nuisances, then the gradient that the patches share, the one that they do not, and their difference."""
    pair, half = np.empty((2, SIDE + 2, SIDE + 2), np.float32), np.float32(0.5)
    mean, gap = pair[0], pair[1]
    for k in range(len(corners)):
        for y in range(SIDE + 2):
            for x in range(SIDE + 2):
                mean[y, x] = fixed[np.uint64(corners[k, 1] + y - 1), np.uint64(corners[k, 0] + x - 1)]
                across, down = x - (SIDE + 1) / 2, y - (SIDE + 1) / 2
                u = centres[k, 0] + axes[k, 0, 0] * across + axes[k, 0, 1] * down
                v = centres[k, 1] + axes[k, 1, 0] * across + axes[k, 1, 1] * down
                i, j, one = np.uint64(int(u)), np.uint64(int(v)), np.uint64(1)
                u, v = u - int(u), v - int(v)
                top = moving[j, i] * (1 - u) + moving[j, i + one] * u
                gap[y, x] = top + v * (moving[j + one, i] * (1 - u) + moving[j + one, i + one] * u - top)
        energy[k] = _standardise(mean.ravel()) * _standardise(gap.ravel())
        for y in range(SIDE + 2):
            for x in range(SIDE + 2):
                mean[y, x], gap[y, x] = half * (gap[y, x] + mean[y, x]), half * (gap[y, x] - mean[y, x])
        rows = terms[k]
        for y in range(1, SIDE + 1):
            for x in range(1, SIDE + 1):
                at, value = (y - 1) * SIDE + x - 1, mean[y, x]
                right, below = half * (mean[y, x + 1] - mean[y, x - 1]), half * (mean[y + 1, x] - mean[y - 1, x])
                rows[0, at], rows[1, at], rows[2, at] = 1, value, value * value
                curve = mean[y, x + 1] + mean[y, x - 1] + mean[y + 1, x] + mean[y - 1, x] - np.float32(4) * value
                rows[3, at], rows[4, at], rows[5, at] = (
                    curve,
                    curve * np.float32(x - CELL),
                    curve * np.float32(y - CELL),
                )
                rows[6, at], rows[7, at], rows[8, at] = np.sqrt(right * right + below * below), right, below
                rows[9, at], rows[10, at] = (
                    half * (gap[y, x + 1] - gap[y, x - 1]),
                    half * (gap[y + 1, x] - gap[y - 1, x]),
                )
                rows[11, at] = gap[y, x] + gap[y, x]


@kernel
def _standardise(values: Array) -> float:
    """To mean 0 and deviation 1. Returns the deviation that they had."""
    total = squares = 0.0
    for value in values:
        total += value
        squares += np.float64(value) * value
    mean = total / len(values)
    deviation = np.sqrt(max(squares / len(values) - mean * mean, 0))
    offset, gain = np.float32(mean), np.float32(1 / (deviation + 1))
    for k in range(len(values)):
        values[k] = (values[k] - offset) * gain
    return deviation
