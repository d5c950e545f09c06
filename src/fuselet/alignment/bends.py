"""Local corrections, for what moved a little by itself: only where they make two neighbours plainly more alike."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fuselet.alignment.patches import SIDE, Matches
from fuselet.alignment.poses import OUTLIER, Link
from fuselet.alignment.row import Row
from fuselet.image import Array
from fuselet.image.filters import blurred, window_max
from fuselet.image.warping import Bend
from fuselet.runtime.threads import Workers

FEWEST_WITNESSES = 4
LEVELS = 3  # the finest, which follow up to about eight pixels
MOST_PATCHES = 2000
PINNED = 0.3  # pixels of the thumbnail
SAME = 0.8  # the likeness that a corrected place must reach


def bends_of(row: Row, links: Sequence[Link], workers: Workers) -> list[Bend | None]:
    """From the links between neighbours. Each step's correction passes on to the pictures beyond it."""
    steps, bends = workers.map(partial(_step, row), links), list[Bend | None]([None] * len(row.thumbnails))
    for run, sign in ((range(row.reference, len(steps)), 1), (range(row.reference - 1, -1, -1), -1)):
        bend = None
        for k in run:
            if (step := steps[k]) is not None:
                bend = Bend(sign * step + (bend.offsets if bend else 0), row.shape)
            bends[k + (sign > 0)] = bend
    return bends


def _step(row: Row, link: Link) -> Array | None:
    fixed, matches, ends = row.thumbnails[link.first], link.matches, (link.first, link.second)
    errors = link.errors(row.poses)[1]
    is_sure = np.linalg.norm(matches.certainty @ errors[..., None], axis=(1, 2)) > OUTLIER
    if (is_sure & (np.hypot(*errors.T) > _hidden(matches))).sum() < FEWEST_WITNESSES:
        return None
    cell = SIDE * fixed.step
    offsets = np.zeros((-(-row.shape[0] // cell), -(-row.shape[1] // cell), 2), np.float32)
    for level in fixed.levels[:LEVELS][::-1]:
        for _ in range(2):
            bend = Bend(offsets, row.shape)
            offsets = offsets + _correction(row, row.link(ends, [level], MOST_PATCHES, bend), bend, level.step)
    before, after = (row.link(ends, fixed.levels[:1], MOST_PATCHES, own) for own in (None, Bend(offsets, row.shape)))
    unlike, left = (1 - _usual(row, own, own.matches.likeness, offsets) for own in (before, after))
    is_visible = np.linalg.norm(offsets, axis=2) > _usual(row, after, _hidden(after.matches), offsets)
    # Blur shifts a smooth edge, but cannot shift fine texture, which is located in every direction.
    is_pinned = (np.linalg.svd(after.matches.certainty, compute_uv=False)[:, 1] * fixed.step > 1 / PINNED).astype(float)
    proven = is_visible & (_usual(row, after, is_pinned, offsets) > 0.5) & (left < unlike / 2) & (left < 1 - SAME)
    if proven.sum() < FEWEST_WITNESSES:
        return None
    share = blurred(window_max(proven.astype(np.float32), 5), 0.8)
    return (offsets * np.clip(1.2 * share - 0.1, 0, 1)[..., None]).round(2)


def _hidden(matches: Matches) -> Array:
    """The offset that each patch's own width and blur would hide."""
    return np.hypot(matches.width / 2, matches.defocus)


def _correction(row: Row, link: Link, bend: Bend, step: int) -> Array:
    """The least-squares offset around each cell, in which a patch on an edge speaks only for the way across it."""
    places, errors = link.errors(row.poses)
    weights = link.matches.certainty.swapaxes(1, 2) @ link.matches.certainty
    pulls = weights @ (errors - bend.at(places))[..., None]
    sigma = 0.7 * step / row.thumbnails[0].step
    sums = _gathered(row, places, np.dstack([weights, pulls]).reshape(-1, 6), bend.offsets, sigma).reshape(
        *bend.offsets.shape, 3
    )
    return np.linalg.solve(sums[..., :2] + np.eye(2) / step**2, sums[..., 2:])[..., 0].astype(np.float32)


def _usual(row: Row, link: Link, values: Array, cells: Array) -> Array:
    says = link.matches.detail
    sums = _gathered(row, link.errors(row.poses)[0], np.column_stack([values * says, says]), cells, 0.7)
    return sums[..., 0] / (sums[..., 1] + 1e-9)


def _gathered(row: Row, places: Array, values: Array, cells: Array, sigma: float) -> Array:
    """(h, w, C) blurred sums of (N, C) values."""
    height, width = cells.shape[:2]
    x, y = np.clip(places * (width, height) // row.shape[::-1], 0, (width - 1, height - 1)).astype(int).T
    sums = np.array([np.bincount(y * width + x, own, height * width) for own in values.T], np.float32)
    return np.moveaxis(blurred(sums.reshape(-1, height, width), sigma), 0, 2)
