"""Fit every picture's pose to all the matches at once, with no more freedom than they give evidence for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fuselet.alignment.patches import Matches, weighted_median
from fuselet.image import Array, Shape
from fuselet.image.warping import applied

# A pose changes by these, each in pixels at the picture's corner: shift (2), scale, turn, stretch and shear,
# perspective (2) and parallax (2). Those of one kind are believed or doubted together.
KINDS = np.array([0, 0, 1, 2, 3, 3, 4, 4, 5, 5])
FREEDOM = len(KINDS)
USUAL = np.array([1, 0.05, 0.05, 0.01, 0.01, 0.02])[KINDS]  # between two pictures, as a share of the half-diagonal
SIMILAR = np.where(np.isin(KINDS, (3, 4)), 1e-7, USUAL)
SPAN = 8  # the furthest apart in the row that two linked pictures may be
OUTLIER = 3  # deviations at which a match counts half


@dataclass(frozen=True, eq=False)
class Pose:
    matrix: Array
    """From the picture's pixels to the reference's."""
    parallax: Array
    """What is added to that for each unit of depth."""

    def __call__(self, points: Array, depths: Array | float = 0) -> Array:
        return applied(self.matrix, points) + np.multiply.outer(depths, self.parallax)

    def back(self, points: Array, depths: Array | float = 0) -> Array:
        return applied(np.linalg.inv(self.matrix), points - np.multiply.outer(depths, self.parallax))


STILL = Pose(np.eye(3), np.zeros(2))


class Link(NamedTuple):
    """Between two pictures, by their places in the row."""

    first: int
    second: int
    matches: Matches
    depths: Array | float = 0

    def errors(self, poses: Sequence[Pose]) -> tuple[Array, Array]:
        """Where each match lies in the reference, and by how much its ends miss each other there."""
        here = poses[self.first](self.matches.here, self.depths)
        return here, poses[self.second](self.matches.there, self.depths) - here

    def agreement(self, poses: Sequence[Pose]) -> float:
        """How much of the evidence they explain."""
        squares = np.square(self.matches.certainty @ self.errors(poses)[1][..., None]).sum(axis=(1, 2))
        return float(self.matches.says @ (1 / (1 + squares / OUTLIER**2)))


def adjusted(
    poses: Sequence[Pose],
    links: Sequence[Link],
    reference: int,
    shape: Shape,
    rounds: int,
    sparing: bool = False,
    usual: Array = USUAL,
) -> list[Pose]:
    """By reweighted least squares. With `sparing`, a kind of movement that is within its own error is dropped."""
    grow = _from_unit(shape)
    shrink, radius, middle = np.linalg.inv(grow), grow[0, 0], grow[:2, 2]
    for _ in range(rounds):
        evidence = [(link.first, link.second, *_evidence(link, poses, middle, radius)) for link in links]
        now = np.array([_parameters(shrink @ pose.matrix @ grow, pose.parallax, radius) for pose in poses])
        steps = np.diff(now, axis=0)
        variances = widest = np.broadcast_to(np.square(usual * radius), steps.shape)
        changes = _solve(evidence, steps, variances, reference)
        if sparing:
            free = _variances(steps + np.diff(changes, axis=0))
            for _ in range(6):
                variances = np.minimum(_variances(steps + np.diff(changes, axis=0)), widest)
                changes = _solve(evidence, steps, variances, reference)
            # What has held out is left wholly free, since a little shrinking of each step would add up.
            changes = _solve(evidence, steps, np.where(variances > free / 10, widest, variances), reference)
        poses = [
            Pose(grow @ _matrix(change / radius) @ shrink @ pose.matrix, pose.parallax + change[8:])
            for pose, change in zip(poses, changes, strict=True)
        ]
    return list(poses)


def distortion(pose: Pose, shape: Shape) -> float:
    """How far stretch, shear and perspective move the corners."""
    grow = _from_unit(shape)
    found = _parameters(np.linalg.solve(grow, pose.matrix @ grow), pose.parallax, grow[0, 0])
    return float(np.linalg.norm(found[4:8]))


def _from_unit(shape: Shape) -> Array:
    """From the picture's middle and half-diagonal to its pixels."""
    radius = np.hypot(*shape) / 2
    return np.array([[radius, 0, (shape[1] - 1) / 2], [0, radius, (shape[0] - 1) / 2], [0, 0, 1]])


def _evidence(link: Link, poses: Sequence[Pose], middle: Array, radius: float) -> tuple[Array, Array]:
    """The normal equations for the change of the second pose, less that of the first."""
    places, errors = link.errors(poses)
    x, y = (places - middle).T / radius
    one, none, z = np.ones_like(x), np.zeros_like(x), link.depths + 0 * x
    moves = np.array([[one, none, x, -y, x, y, x * x, x * y, z, none], [none, one, y, x, -y, x, x * y, y * y, none, z]])
    rows = link.matches.certainty @ np.dstack([np.moveaxis(moves, 2, 0), errors])
    squares = np.square(rows[..., -1]).sum(axis=1)
    # Where the model is wrong, errors are larger than noise alone would make them.
    scatter = max(weighted_median(squares, link.matches.says), 1)
    rows = (rows / (np.sqrt(scatter) * (1 + squares / (scatter * OUTLIER**2)))[:, None, None]).reshape(-1, FREEDOM + 1)
    gram = rows.T @ rows
    return gram[:-1, :-1], -gram[:-1, -1]


def _variances(steps: Array) -> Array:
    """What to expect of each step, from itself and all others of its kind. Iterated, it falls to 0 under 2 σ."""
    squares = steps**2 @ (KINDS[:, None] == KINDS) / np.bincount(KINDS)[KINDS]
    return (squares + squares.mean(axis=0)) / 2 + 1e-8


def _solve(evidence: Sequence[tuple[int, int, Array, Array]], steps: Array, variances: Array, reference: int) -> Array:
    """Changes to the poses. In blocks of SPAN pictures the system is tridiagonal, so time grows with their number."""
    count = len(steps) + 1
    span = min(SPAN, count)
    blocks, size = -(-count // span), span * FREEDOM
    band, right = np.zeros((blocks * span, FREEDOM, 3 * span, FREEDOM)), np.zeros((blocks * span, FREEDOM))
    priors = [
        (k, k + 1, np.diag(1 / own), -step / own) for k, (step, own) in enumerate(zip(steps, variances, strict=True))
    ]
    for first, second, gram, pull in [*evidence, *priors]:
        for own, other, sign in ((second, first, 1), (first, second, -1)):
            start = (own // span - 1) * span
            band[own, :, own - start] += gram
            band[own, :, other - start] -= gram
            right[own] += sign * pull
    for fixed in (reference, *range(count, blocks * span)):
        band[fixed], right[fixed] = 0, 0
        band[fixed, :, span + fixed % span] = np.eye(FREEDOM)
    swept = [np.zeros((size, size + 1))]
    for (before, middle, after), pull in zip(
        band.reshape(blocks, size, 3, size).swapaxes(1, 2), right.reshape(blocks, size), strict=True
    ):
        carried = before @ swept[-1]
        swept.append(np.linalg.solve(middle - carried[:, :-1], np.column_stack([after, pull - carried[:, -1]])))
    found = [np.zeros(size)]
    for solved in swept[:0:-1]:
        found.append(solved[:, -1] - solved[:, :-1] @ found[-1])
    return np.concatenate(found[:0:-1]).reshape(-1, FREEDOM)[:count]


def _matrix(change: Array) -> Array:
    x, y, scale, turn, stretch, shear, across, down = change[:8]
    return np.eye(3) + np.array(
        [[scale + stretch, shear - turn, x], [shear + turn, scale - stretch, y], [-across, -down, 0]]
    )


def _parameters(matrix: Array, parallax: Array, radius: float) -> Array:
    (a, b, x), (c, d, y), (across, down, _) = matrix / matrix[2, 2]
    similar = np.log(complex(a + d, c - b) / 2)
    return np.append(
        radius * np.array([x, y, similar.real, similar.imag, (a - d) / 2, (b + c) / 2, -across, -down]), parallax
    )
