"""Two pictures from one kind of sensor: follow the patches from coarse to fine, and check the result."""

from functools import partial, reduce
from operator import add
from typing import NamedTuple

import cv2
import numpy as np

from fuselet.alignment.patches import Matches, best_corners, match
from fuselet.alignment.poses import SIMILAR, STILL, USUAL, Link, Pose, adjusted, distortion
from fuselet.alignment.thumbnail import Level, Thumbnail
from fuselet.image import Array
from fuselet.image.warping import magnification, shifting

SEARCHED_SIDE = 160
FEW = 30  # patches
BY_CHANCE = 2.4  # over the root of the number of patches: the likeness that fitting a pose finds in unrelated pictures
ALIKE, SURELY_ALIKE = 0.4, 0.68  # the likeness at which a link is believed; and at which even a distorting pose is
SETTLED = 0.25  # pixels of the level
DISTORTED = 2  # pixels of the thumbnail
MOSTLY = 0.8  # of a distorting pose's agreement: a plain one that reaches this takes its place


class Fit(NamedTuple):
    matrix: Array
    """From the second picture's pixels to the first's."""
    residual: float


class Pair(NamedTuple):
    fit: Fit
    matches: Matches
    usual: Array
    """The freedom with which it was fitted."""


def registered(fixed: Thumbnail, moving: Thumbnail, start: Array | None = None, alike: float = ALIKE) -> Pair | None:
    """None unless they are seen to agree. `start` is a guess at the matrix; without one, shifts are searched."""
    if start is None:
        return registered(fixed, moving, _best_shift(fixed, moving)) or registered(fixed, moving, np.eye(3))
    pose, found = _followed(fixed, moving, start, USUAL)
    if (likeness := _likeness(found, np.sqrt(fixed.grain / fixed.unit * moving.grain / moving.unit))) < alike:
        return None
    link, usual = Link(0, 1, reduce(add, found)), USUAL
    # Where little agrees, things that moved can bend the whole picture their way. A similarity then does as well.
    if likeness < SURELY_ALIKE and distortion(pose, fixed.shape) > DISTORTED * fixed.step:
        plain, levels = _followed(fixed, moving, start, SIMILAR)
        other = Link(0, 1, reduce(add, levels))
        if other.agreement([STILL, plain]) > MOSTLY * link.agreement([STILL, pose]):
            pose, link, usual = plain, other, SIMILAR
    return Pair(Fit(pose.matrix, link.matches.usual_length(link.errors([STILL, pose])[1])), link.matches, usual)


def _followed(fixed: Thumbnail, moving: Thumbnail, start: Array, usual: Array) -> tuple[Pose, list[Matches]]:
    """With the matches on each level."""
    poses, found = [STILL, Pose(start, np.zeros(2))], list[Matches]()
    for level in fixed.levels[::-1]:
        other, corners = moving.level_near(level.step / magnification(start)), best_corners(level)
        for _ in range(8 if len(found) < 2 else 2):
            before = poses[1]
            own = match(level, other, corners, partial(_without_depth, before))
            poses = adjusted(poses, [Link(0, 1, reduce(add, found[-2:], own))], 0, fixed.shape, 2, usual=usual)
            if np.abs(poses[1](own.there) - before(own.there)).max(initial=0) < SETTLED * level.step:
                break
        found.append(own)
    return poses[1], found


def _without_depth(pose: Pose, points: Array, _centres: Array) -> Array:
    return pose.back(points)


def _likeness(levels: list[Matches], grain: float) -> float:
    """On the best level, less what fitting so few patches could gain by chance.

    All that stands above the grain has one vote, so that a caption or a round field stop cannot speak for the picture.
    """

    def of_level(own: Matches) -> float:
        votes = own.detail**2 / (own.detail**2 + grain**2 / 4 + 1)
        return float(own.likeness @ votes / (votes.sum() + 1e-9) - BY_CHANCE / np.sqrt(max(len(own), FEW)))

    return max(map(of_level, [own for own in levels if len(own) >= FEW] or levels[-1:]))


def _best_shift(fixed: Thumbnail, moving: Thumbnail) -> Array:
    level = fixed.level_near(max(fixed.shape) / SEARCHED_SIDE)
    one, other = _local_contrast(level), _local_contrast(moving.level_near(level.step))
    size = [cv2.getOptimalDFTSize(side * 3 // 2) for side in one.shape]
    surface = np.fft.irfft2(np.fft.rfft2(one, size) * np.fft.rfft2(other, size).conj(), size)
    y, x = (
        np.add(np.unravel_index(surface.argmax(), size), np.floor_divide(size, 2)) % size - np.floor_divide(size, 2)
    ) * level.step
    return shifting(x, y)


def _local_contrast(level: Level) -> Array:
    grey = level.values.astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 5)
    size = cv2.GaussianBlur(np.abs(detail), (0, 0), 8)
    return detail / (size + size.mean() + 1e-6)
