"""Two pictures from different sensors. A place is believed only if it stands out from chance and from its rivals."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fuselet.alignment.edges import is_on_black
from fuselet.alignment.overlays import BEYOND_SENSORS, middle_of, without_overlay
from fuselet.alignment.pairs import SURELY_ALIKE, Fit, registered
from fuselet.alignment.placings import COMPARED, SAME_PLACE, Placing, placings, refined, template_of
from fuselet.alignment.thumbnail import Thumbnail
from fuselet.image.warping import displacement, magnification
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array

ZOOMS = (0.85, 2.7)  # how many times narrower the one view may be
STATED = (1.04, 1.25)  # by how much a zoom that files state may be off: if it is rounded, or leaves out a crop
MOST_STATED = 6
# The greatest of n normal scores is near √(2 ln n): 5.7 for the ten million places tried, give or take 0.25.
CHANCE = 6.7
BORNE_OUT = 5.5  # where only the places next to one are tried
RIVAL = 0.8  # of the best score
SAME_SCALE = 0.025
PLAINLY_SCALED = 2  # times the score without scaling
FINISHED = 400  # the narrower picture's mean side, at most
AROUND = (4, 2)  # steps of scale and turn that are then tried, since things at other distances make other peaks


def across_sensors(fixed: Thumbnail, moving: Thumbnail, workers: Workers) -> Fit | None:
    fixed, moving = replace(fixed, ignored=None), replace(moving, ignored=None)
    fit, (one, other) = _best_fit(fixed, moving, workers), without_overlay([fixed, moving], BEYOND_SENSORS)
    # A caption that both have matches too, so the middle must then bear a fit out.
    if one is not fixed and not (fit and _holds_in_the_middle(fixed, moving, fit)):
        fit = _best_fit(one, other, workers)
        fit = fit if fit and _holds_in_the_middle(fixed, moving, fit) else None
    # If they are of one sensor after all, their patches are far more exact.
    exact = registered(fixed, moving, fit.matrix, SURELY_ALIKE) if fit else None
    if exact or not fit:
        return exact.fit if exact else None
    resolution = max(fixed.step, max(fixed.shape) / FINISHED) / 2
    is_still = fixed.shape == moving.shape and displacement(fit.matrix, fixed.shape) < max(resolution, 1)
    return Fit(np.eye(3), fit.residual) if is_still else fit


def near(wide: Thumbnail, narrow: Thumbnail, stated: Array) -> Array:
    """The best place next to a stated one, if the pictures bear that out."""
    if not (wide.levels and narrow.levels):
        return stated
    found = refined(wide, template_of(narrow, COMPARED), Placing(np.linalg.inv(stated), 0), AROUND)
    return np.linalg.inv(found.matrix) if found.score > BORNE_OUT else stated


def _holds_in_the_middle(fixed: Thumbnail, moving: Thumbnail, fit: Fit) -> bool:
    return refined(fixed, template_of(middle_of(moving), FINISHED), Placing(fit.matrix, 0, True)).score > BORNE_OUT


def _best_fit(fixed: Thumbnail, moving: Thumbnail, workers: Workers) -> Fit | None:
    are_scans = fixed.shape == moving.shape and is_on_black(fixed) and is_on_black(moving)
    for wide, narrow, zooms in _guesses(fixed, moving):
        found = placings(wide, narrow, zooms, workers)
        if are_scans and found and abs(math.log(magnification(found[0].matrix))) > SAME_SCALE:
            # Scans of one size were made so, and a brain would pass for a smaller skull.
            rigid = placings(wide, narrow, (1, 1), workers)
            found = found if found[0].score > PLAINLY_SCALED * max(rigid[0].score, CHANCE) else rigid
        chance = math.sqrt(CHANCE**2 + 2 * math.log(math.log(zooms[1] / zooms[0]) / math.log(ZOOMS[1] / ZOOMS[0])))
        if found and found[0].score > max([chance, *(own.score / RIVAL for own in found[1:])]):
            matrix, residual = _finished(wide, narrow, found[0])
            if residual < SAME_PLACE * math.hypot(*narrow.shape) * magnification(matrix):
                return (
                    Fit(matrix, residual)
                    if wide is fixed
                    else Fit(np.linalg.inv(matrix), residual / magnification(matrix))
                )
    return None


def _guesses(*pair: Thumbnail) -> Iterator[tuple[Thumbnail, Thumbnail, tuple[float, float]]]:
    """At which is the wider, and by how much. The one of more pixels, or in colour, is likelier to be."""
    one, other = sorted(pair, key=lambda own: (math.prod(own.shape), not own.is_grey), reverse=True)
    for wide, narrow in ((one, other), (other, one)):
        if 1 <= (zoom := _stated_zoom(wide, narrow)) < MOST_STATED:
            yield from ((wide, narrow, (zoom / slack, zoom * slack)) for slack in STATED)
    yield one, other, ZOOMS
    yield other, one, ZOOMS


def _stated_zoom(wide: Thumbnail, narrow: Thumbnail) -> float:
    """0 if the files do not say."""
    if not (wide.tags.focal_length and narrow.tags.focal_length):
        return narrow.tags.zoom or 0
    scale = wide.tags.focal_length * math.hypot(*wide.shape) / (narrow.tags.focal_length * math.hypot(*narrow.shape))
    return float(min(np.divide(wide.shape, narrow.shape)) / scale)


def _finished(wide: Thumbnail, narrow: Thumbnail, start: Placing) -> Fit:
    """On the finest detail that both have. How far that moves it stands for its residual."""
    step = max(narrow.step, wide.step / magnification(start.matrix))
    side = np.clip(math.sqrt(math.prod(narrow.shape)) / step, COMPARED, FINISHED)
    found = refined(wide, template_of(narrow, side), start, AROUND)
    return Fit(found.matrix, found.distance(start, narrow.shape))
