"""Settle the poses of a row together, from the links between neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from fuselet.alignment.bends import bends_of
from fuselet.alignment.depths import Depths
from fuselet.alignment.pairs import Pair
from fuselet.alignment.poses import SPAN, STILL, Link, Pose, adjusted
from fuselet.alignment.record import Registration
from fuselet.alignment.row import Row
from fuselet.alignment.thumbnail import Thumbnail
from fuselet.errors import InputError
from fuselet.image import Array
from fuselet.image.warping import applied, shifting
from fuselet.runtime.threads import Workers

PLAINLY = 3  # times what could be an illusion: one such step is enough to show that the camera moved
REACHES = (2, SPAN)
SWAYED = 2  # likewise, for the mean step of parallax, which is fitted to the least certain patches
CONTRADICTED = 2  # a residual, in pixels of the levels on which it was measured


def settled(
    thumbnails: Sequence[Thumbnail], reference: int, pairs: Sequence[Pair], workers: Workers
) -> list[Registration]:
    """`pairs` link each picture to the next."""
    count, row = len(thumbnails), Row(thumbnails, reference, [STILL] * len(thumbnails))
    links, matrices = [Link(k, k + 1, pair.matches) for k, pair in enumerate(pairs)], list[Array | None]([None] * count)
    chain = list(accumulate((pair.fit.matrix for pair in pairs), np.matmul, initial=np.eye(3)))
    if pairs and _has_moved(pairs, chain):
        row = replace(row, poses=[Pose(np.linalg.solve(chain[reference], own), np.zeros(2)) for own in chain])
        row, links = _fitted(row, links, np.array([pair.usual for pair in pairs]), workers)
        for link in links:
            _require_agreement(row, link)
        # A frame matters only where it is sharp, so its parallax is that of its own depth.
        depths = np.clip(np.linspace(0, 1, count), *row.depths.range) if row.depths else np.zeros(count)
        matrices = [
            np.linalg.inv(shifting(*(depth * pose.parallax)) @ pose.matrix)
            for pose, depth in zip(row.poses, depths, strict=True)
        ]
    errors = [0, *(link.matches.usual_length(link.errors(row.poses)[1]) for link in links), 0]
    return [
        Registration(
            own.name, own.shape, np.eye(3) if bend and matrix is None else matrix, bend, max(errors[k : k + 2])
        )
        for k, (own, matrix, bend) in enumerate(zip(thumbnails, matrices, bends_of(row, links, workers), strict=True))
    ]


def _has_moved(pairs: Sequence[Pair], chain: Sequence[Array]) -> bool:
    """By more than a change of focus can feign: in the usual step, in any one, or in the long run.

    Less than that is hidden in the blur, and doubles nothing.
    """
    steps, totals, feigned, wander, weights = np.transpose(
        [
            (
                *(own.mean_length(applied(matrix, own.there) - own.there) for matrix in (fit.matrix, total)),
                own.feigned,
                own.wander,
                own.weight,
            )
            for (fit, own, _), total in zip(pairs, chain[1:], strict=True)
        ]
    )
    has_drifted = (totals > feigned.cumsum() + PLAINLY * np.sqrt(np.cumsum(wander**2))).any()
    return bool(
        weights @ steps > weights @ (feigned + wander) or (steps > PLAINLY * (feigned + wander)).any() or has_drifted
    )


def _fitted(row: Row, links: list[Link], usual: Array, workers: Workers) -> tuple[Row, list[Link]]:
    def better(row: Row, links: Sequence[Link], rounds: int, sparing: bool = False) -> Row:
        return replace(row, poses=adjusted(row.poses, links, row.reference, row.shape, rounds, sparing, usual))

    # Pictures are linked past their neighbours too, which checks the steps and lessens drift.
    steps, links = (
        len(links),
        links
        + workers.map(
            row.link, [(k, k + reach) for reach in REACHES for k in range(0, len(links) + 1 - reach, reach // 2)]
        ),
    )
    row = better(row, links, 2)
    if steps > 1 and (depths := Depths.of(row.thumbnails, row.poses, row.reference)):
        deep = replace(row, depths=depths)
        deep = better(deep, list(map(deep.with_depths, links)), 3)
        sway = np.hypot(*np.diff([pose.parallax for pose in deep.poses], axis=0).T).mean() * np.ptp(depths.range)
        if sway > SWAYED * np.mean([link.matches.feigned + link.matches.wander for link in links[:steps]]):
            row = deep
            for _ in range(2):
                links = workers.map(row.link, [link[:2] for link in links])
                row = better(row, links, 3)
    return better(row, links, 1, sparing=True), links[:steps]


def _require_agreement(row: Row, link: Link) -> None:
    if link.matches.usual_length(link.errors(row.poses)[1] / link.matches.step[:, None]) > CONTRADICTED:
        one, other = (row.thumbnails[k].name for k in link[:2])
        raise InputError(f"cannot align {other} with {one}: the other pictures contradict it; leave one of them out")
