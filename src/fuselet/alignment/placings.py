"""Seek a narrower view in a wider one, over every scale, turn and shift, and refine the best few places."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from operator import itemgetter

import cv2
import numpy as np

from fuselet.alignment.edges import Edges, agreement, spectrum_of
from fuselet.alignment.thumbnail import Thumbnail
from fuselet.image import Array, Shape, Window
from fuselet.image.warping import applied, corners_of, magnification, shifting
from fuselet.runtime.threads import Workers

SEARCHED, COMPARED = 96, 150  # the narrower picture's mean side in each stage
TURNS = np.radians([-2.7, 0, 2.7])
OVERHANG = 0.25  # of the narrower picture's side, by which it may stick out
RIVALS = 6
SAME_PLACE = 0.04  # of the diagonal
REACH = 0.025  # of the side, by which refining may shift it at a time


@dataclass(frozen=True, eq=False)
class Placing:
    matrix: Array
    """From the narrower picture's pixels to the wider one's."""
    score: float
    """In standard deviations of what chance gives."""
    is_rigid: bool = False
    """Whether its scale is taken as known."""

    def distance(self, other: "Placing", shape: Shape) -> float:
        corners = corners_of(Window.whole(shape))
        return float(np.hypot(*(applied(self.matrix, corners) - applied(other.matrix, corners)).T).mean())


def placings(wide: Thumbnail, narrow: Thumbnail, zooms: tuple[float, float], workers: Workers) -> list[Placing]:
    """Distinct ones, the best first. At a zoom of 1, the narrower picture just fits inside the wider."""
    step = 3 / SEARCHED  # moves the corners by a pixel either way
    low, high = np.log(zooms)
    scales = min(np.divide(wide.shape, narrow.shape)) / np.exp(np.arange(low, high + step / 2, step))
    found = chain(*workers.map(partial(_searched, wide, template_of(narrow, SEARCHED)), scales))
    best = _distinct([Placing(own.matrix, own.score, low == high) for own in found], narrow.shape)
    return _distinct(workers.map(partial(refined, wide, template_of(narrow, COMPARED)), best), narrow.shape)


def template_of(narrow: Thumbnail, side: float) -> Edges:
    return Edges.of(narrow, math.sqrt(math.prod(narrow.shape)) / side)


def refined(wide: Thumbnail, template: Edges, start: Placing, around: tuple[int, int] = (0, 0)) -> Placing:
    """By parabolas through the scores of a step to either side, in scale and turn, with the best shift for each."""
    edges = Edges.of(wide, magnification(start.matrix @ template.matrix))
    matrix, (height, width) = np.linalg.solve(edges.matrix, start.matrix @ template.matrix), template.shape

    reach = round(REACH * max(height, width))

    def shifted(matrix: Array) -> tuple[float, Array]:
        area = edges.seen(matrix @ shifting(-reach, -reach), (height + 2 * reach, width + 2 * reach))
        scores = cv2.matchTemplate(area, template.field, cv2.TM_CCORR_NORMED)
        _, best, _, (x, y) = cv2.minMaxLoc(scores[1:-1, 1:-1])
        across, down = x + _peak(*scores[y + 1, x : x + 3]), y + _peak(*scores[y : y + 3, x + 1])
        return best, matrix @ shifting(across + 1 - reach, down + 1 - reach)

    growths, turns = (
        np.arange(-own, own + 1) * 3 / max(height, width) for own in (around[0] * (not start.is_rigid), around[1])
    )
    matrix = max((shifted(matrix @ template.about_middle(*own)) for own in product(growths, turns)), key=itemgetter(0))[
        1
    ]
    for size, axis in product((3, 1.5), np.eye(2)[int(start.is_rigid) :]):
        change = axis * size / max(height, width)
        less, (own, matrix), more = (shifted(matrix @ template.about_middle(*(sign * change))) for sign in (-1, 0, 1))
        matrix = matrix @ template.about_middle(*(_peak(less[0], own, more[0]) * change))
    matrix = shifted(matrix)[1]
    score = agreement(
        *(spectrum_of(own, template.shape) for own in (edges.seen(matrix, template.shape), template.field))
    )
    offset = applied(matrix, np.array([(width, height)]) / 2)[0] / edges.shape[::-1] - 0.5
    found = edges.matrix @ matrix @ np.linalg.inv(template.matrix)
    return Placing(found, float(score[0, 0] - _doubt(*offset)), start.is_rigid)


def _searched(wide: Thumbnail, template: Edges, scale: float) -> list[Placing]:
    """The best shift for each turn."""
    edges = Edges.of(wide, scale * magnification(template.matrix))
    top, left = (round(OVERHANG * side) for side in template.shape)
    reach = np.subtract(edges.shape, template.shape) + 2 * np.array([top, left]) + 1
    if reach.min() < 1:
        return []
    size = max(edges.shape[0] + top, template.shape[0]), max(edges.shape[1] + left, template.shape[1])
    spectrum, found = spectrum_of(edges.field, size, (top, left)), []
    doubt = _doubt(
        *np.ix_(*((np.arange(own) - (own - 1) / 2) / side for own, side in zip(reach, edges.shape, strict=True)))
    )
    for turned in (template.about_middle(0, turn) for turn in TURNS):
        scores = agreement(spectrum, spectrum_of(template.seen(np.linalg.inv(turned), template.shape), size))
        _, best, _, (x, y) = cv2.minMaxLoc(scores[: reach[0], : reach[1]] - doubt)
        found.append(
            Placing(edges.matrix @ shifting(x - left, y - top) @ turned @ np.linalg.inv(template.matrix), best)
        )
    return found


def _doubt(down: Array, across: Array) -> Array:
    """What a score loses for an offset, as a share of the wider picture: cameras on a rig point much the same way."""
    return 0.7 * np.log1p((down**2 + across**2) / 0.1**2).astype(np.float32)


def _distinct(found: list[Placing], shape: Shape) -> list[Placing]:
    kept = list[Placing]()
    for own in sorted(found, key=lambda own: -own.score):
        least = SAME_PLACE * math.hypot(*shape) * magnification(own.matrix)
        if len(kept) < RIVALS and all(own.distance(other, shape) > least for other in kept):
            kept.append(own)
    return kept


def _peak(before: float, at: float, after: float) -> float:
    return float(np.clip((before - after) / min(2 * (before - 2 * at + after), -1e-9), -1, 1))
