"""The warp between two pictures, with no more freedom than they give evidence for."""

from dataclasses import dataclass

import cv2
import numpy as np

from fuselet.alignment import matching
from fuselet.image import Array, Window
from fuselet.image.warping import applied, scaled, shifting, warped

SMALLEST = 32  # pixels: a side shorter than this has too little to go on
COARSE_SIDE = 320
FEWEST_MATCHES = 8
ALIKE = 0.45  # correlation of local contrast, from which brightness can be followed
DISTINCT = 6  # standard deviations by which the best shift must stand out, when only edges can be matched
BLANK = 0.25  # coarse detail as a share of the finest; white noise has 0.08
SIMPLER_WINS = 0.8  # a freer model must bring the error down to this share


@dataclass(frozen=True)
class Thumbnail:
    """A picture's local contrast, reduced by a whole factor."""

    contrast: Array
    factor: int
    grain: float
    """The size of its finest detail, in the picture's own units."""
    is_blank: bool
    """Whether there is hardly anything but that: it is flat, or only noise."""

    @classmethod
    def of(cls, grey: Array, factor: int, unit: float) -> "Thumbnail":
        step = 1 + grey.shape[0] // 256  # rows are enough for an average
        grain = float(np.abs(np.diff(grey[::step], axis=1)).sum()) / grey[::step].size
        structure = float(np.abs(matching.wide_mean(grey, 2) - matching.wide_mean(grey, 8)).mean())
        return cls(matching.local_contrast(grey), factor, grain * unit, structure <= BLANK * grain)


def register(fixed: Thumbnail, moving: Thumbnail) -> Array | None:
    """In full-size pixels; None if they do not show the same scene. They may differ in focus, light or sensor."""
    factor = 1 << max(int(np.log2(max(fixed.contrast.shape) / COARSE_SIDE)), 0)
    if min(fixed.contrast.shape) < SMALLEST * factor:
        factor = 1
    if min(fixed.contrast.shape) < SMALLEST or np.array_equal(fixed.contrast, moving.contrast):
        return np.eye(3)
    coarse = [_reduced(thumbnail.contrast, factor) for thumbnail in (fixed, moving)]
    warp = _by_brightness(fixed.contrast, moving.contrast, coarse, factor)
    warp = _by_edges(fixed.contrast, moving.contrast, coarse, factor) if warp is None else warp
    return None if warp is None else scaled(warp, fixed.factor)


def _by_brightness(fixed: Array, moving: Array, coarse: list[Array], factor: int) -> Array | None:
    warp = shifting(*matching.best_shift(*(image[..., None].astype(np.float32) for image in coarse))[0])
    rough = _fit(
        *matching.follow(coarse[0], _onto(coarse[1], warp), matching.corners(coarse[0]), 2), 1.0, fixed.shape, False
    )
    rough = np.eye(3) if rough is None else rough
    if _correlation(coarse[0], _onto(coarse[1], warp @ rough)) < ALIKE:
        return None
    warp, points = scaled(warp @ rough, factor), matching.corners(fixed)
    here, there = matching.follow(fixed, _onto(moving, warp), points, 1)
    # Pictures with little sharp in common still have the coarse answer.
    fine = _fit(here, applied(warp, there), 1.0, fixed.shape, True) if len(here) > len(points) / 8 else None
    return warp if fine is None else fine


def _by_edges(fixed: Array, moving: Array, coarse: list[Array], factor: int) -> Array | None:
    shift, distinctness = matching.best_shift(*map(matching.edge_directions, coarse))
    if distinctness < DISTINCT:
        return None
    directions, warps, merits = matching.edge_directions(fixed), [scaled(shifting(*shift), factor)], []
    for reach in (max(min(fixed.shape) // 40, 4), 3, 0):
        moved = matching.edge_directions(_onto(moving, warps[-1]))
        merits.append(_correlation(directions, moved))
        here, there = matching.match_blocks(directions, moved, reach) if reach else (np.empty((0, 2)),) * 2
        if (found := _fit(here, applied(warps[-1], there), 1.5, fixed.shape, False)) is None:
            break
        warps.append(found)
    # Between sensors the blocks are unreliable, and are believed only if the whole picture agrees.
    best = int(np.argmax(merits))
    return warps[best if merits[best] > 1.02 * merits[0] else 0]


def _fit(here: Array, there: Array, tolerance: float, shape: tuple[int, ...], perspective: bool) -> Array | None:
    """The simplest of a shift, a similarity and a homography that explains most of the matches."""
    if len(here) < FEWEST_MATCHES:
        return None
    similar, agreeing = cv2.estimateAffinePartial2D(here, there, ransacReprojThreshold=tolerance)
    if similar is None or agreeing.sum() < max(FEWEST_MATCHES, len(here) / 4):
        return None
    models = [shifting(*np.median(there - here, axis=0)), _refined(np.vstack([similar, (0, 0, 1)]), here, there)]
    # Points that cover only part of the frame would let a homography go anywhere in the rest.
    if (
        perspective
        and len(here) > 8 * FEWEST_MATCHES
        and cv2.contourArea(cv2.convexHull(here)) > shape[0] * shape[1] / 3
    ):
        free = cv2.findHomography(here, there, cv2.RANSAC, tolerance)[0]
        models += [] if free is None else [free]
    errors = [
        float(np.mean(np.minimum(np.hypot(*(applied(model, here) - there).T), 2 * tolerance))) for model in models
    ]
    return models[
        int(np.argmin([error / share for error, share in zip(errors, (1, 0.97, SIMPLER_WINS), strict=False)]))
    ]


def _refined(similarity: Array, here: Array, there: Array) -> Array:
    """Least squares that trusts each match as far as it agrees with the rest."""
    start, end = (points.astype(np.float64) @ (1, 1j) for points in (here, there))
    error = np.hypot(*(applied(similarity, here) - there).T)
    for _ in range(5):
        weights = 1 / (1 + np.square(error / (1.5 * np.median(error) + 1e-6))) ** 2
        centre, target = np.average(start, weights=weights), np.average(end, weights=weights)
        turn = np.sum(weights * (start - centre).conj() * (end - target)) / np.sum(
            weights * np.abs(start - centre) ** 2
        )
        shift = target - turn * centre
        error = np.abs(turn * start + shift - end)
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]])


def _onto(moving: Array, warp: Array) -> Array:
    return warped(moving[..., None], warp, Window.whole(moving.shape), cv2.INTER_CUBIC)[..., 0]


def _reduced(contrast: Array, factor: int) -> Array:
    height, width = (side // factor for side in contrast.shape)
    small = cv2.resize(
        contrast[: height * factor, : width * factor].astype(np.float32), (width, height), interpolation=cv2.INTER_AREA
    )
    return matching.local_contrast(small)


def _correlation(one: Array, other: Array) -> float:
    return float(cv2.matchTemplate(one, other, cv2.TM_CCOEFF_NORMED)[0, 0]) if np.ptp(one) and np.ptp(other) else 0.0
