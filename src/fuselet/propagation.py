"""Loopy belief propagation on 4-connected grids.

This is min-sum with the signs turned: evidence is a negative cost, and the label of greatest belief wins.
All messages of an iteration come from the one before. Iteration t runs one row behind iteration t − 1,
so that only a few rows of messages exist at a time and they stay in cache.
"""

import numpy as np
from numpy.typing import ArrayLike

from fuselet.runtime.kernel import Array, Real, kernel, plain, scratch, unsigned

EDGE = 16  # zeros on either side of a row of messages: nothing arrives from outside the grid
Rows = tuple[int, int, int]  # where the messages of the rows above, at and below a row start


def propagate(
    evidence: Array, penalty: ArrayLike, iterations: int = 10, damping: float = 0.25, overwrite: bool = False
) -> Array:
    """Beliefs for (labels, grids, h, w) evidence. Only their differences between labels have meaning.

    `penalty` is the price of a change of label between vertical and between horizontal neighbours;
    it broadcasts to (grids, 2). `damping` is the share of its old value that a message keeps.
    A belief depends on the evidence up to `iterations` nodes away. `overwrite` may reuse its memory.
    """
    evidence = plain(evidence)
    penalties = np.empty((evidence.shape[1], 2), np.float32)
    penalties[:] = penalty
    beliefs = evidence if overwrite else np.empty_like(evidence)
    _propagate(evidence.ravel(), evidence.shape, penalties, iterations, np.float32(1 - damping), beliefs.ravel())
    return beliefs


@kernel
def _incoming(messages: Array, rows: Rows, pitch: int, x: int) -> tuple[Real, Real, Real, Real]:
    """What a node hears from its right, left, lower and upper neighbours. A row sends in that order."""
    above, here, below = rows
    return (
        messages[unsigned(here + pitch + 1) + x],
        messages[unsigned(here - 1) + x],
        messages[unsigned(below + 3 * pitch) + x],
        messages[unsigned(above + 2 * pitch) + x],
    )


@kernel
def _send_differences(
    old: Array, rows: Rows, new: Array, at: int, pitch: int, own: Array, start: int, width: int,
    penalties: tuple[Real, Real, Real, Real], step: Real,
) -> None:  # fmt: skip
    """With two labels a message is one number, the difference of its entries."""
    for x in range(unsigned(width)):
        heard = _incoming(old, rows, pitch, x)
        belief = own[unsigned(start) + x] + ((heard[0] + heard[1]) + (heard[2] + heard[3]))
        for way in range(4):
            before = old[unsigned(rows[1] + way * pitch) + x]
            message = min(max(belief - heard[way], -penalties[way]), penalties[way])
            new[unsigned(at + way * pitch) + x] = before + step * (message - before)


@kernel
def _send_vectors(
    old: Array, rows: Rows, new: Array, at: int, pitch: int, own: Array, start: int, width: int,
    penalties: tuple[Real, Real, Real, Real], step: Real, labels: int, work: Array,
) -> None:  # fmt: skip
    above, here, below = rows
    sender = here + pitch + 1, here - 1, below + 3 * pitch, above + 2 * pitch
    for label in range(labels):
        shift = 4 * label * pitch
        for x in range(unsigned(width)):
            heard = _incoming(old, (above + shift, here + shift, below + shift), pitch, x)
            total = (heard[0] + heard[1]) + (heard[2] + heard[3])
            work[unsigned(label * pitch) + x] = own[unsigned(start + label * pitch) + x] + total
    best = unsigned(labels * pitch)
    for way in range(4):
        work[best:] = -np.inf
        for label in range(labels):
            belief, echo = unsigned(label * pitch), unsigned(sender[way] + 4 * label * pitch)
            for x in range(unsigned(width)):
                work[best + x] = max(work[best + x], work[belief + x] - old[echo + x])
        for label in range(labels):
            belief, echo = unsigned(label * pitch), unsigned(sender[way] + 4 * label * pitch)
            line, penalty = (4 * label + way) * pitch, penalties[way]
            for x in range(unsigned(width)):
                before = old[unsigned(here + line) + x]
                message = max(work[belief + x] - old[echo + x] - work[best + x], -penalty)
                new[unsigned(at + line) + x] = before + step * (message - before)


@kernel
def _propagate(
    evidence: Array, shape: tuple[int, int, int, int], penalties: Array, iterations: int, step: Real, beliefs: Array
) -> None:
    labels, grids, height, width = shape
    fields = 1 if labels == 2 else labels
    pitch = -(-width // EDGE) * EDGE + EDGE
    depth = min(iterations + 2, height)
    slot = 4 * fields * pitch
    # Odd and even iterations write to a ring of rows each. The slot past the ring stays zero.
    size = (depth + 1) * slot + EDGE
    rings = scratch(size, evidence), scratch(size, evidence)
    silence = depth * slot + EDGE
    own = scratch(depth * fields * pitch, evidence)
    work = scratch((labels + 1) * pitch, evidence)
    plane = grids * height * width
    for grid in range(grids):
        prices = penalties[grid, 1], penalties[grid, 1], penalties[grid, 0], penalties[grid, 0]
        for front in range(height + iterations):
            for turn in range(max(front - height + 1, 0), min(front, iterations) + 1):
                y = front - turn
                node, start, at = ((grid * height + y) * width, y % depth * fields * pitch, y % depth * slot + EDGE)
                old, new = rings[turn % 2], rings[1 - turn % 2]
                rows = silence, silence, silence
                if turn > 0:
                    above = (y - 1) % depth * slot + EDGE if y > 0 else silence
                    rows = above, at, (y + 1) % depth * slot + EDGE if y + 1 < height else silence
                elif labels == 2:
                    for x in range(unsigned(width)):
                        own[unsigned(start) + x] = evidence[unsigned(node) + x] - evidence[unsigned(node + plane) + x]
                else:
                    for label in range(labels):
                        for x in range(unsigned(width)):
                            own[unsigned(start + label * pitch) + x] = evidence[unsigned(node + label * plane) + x]
                if turn < iterations and labels == 2:
                    _send_differences(old, rows, new, at, pitch, own, start, width, prices, step)
                elif turn < iterations:
                    _send_vectors(old, rows, new, at, pitch, own, start, width, prices, step, labels, work)
                else:
                    for label in range(labels):
                        # A difference is shared out evenly between its two labels.
                        field, share = (0, np.float32(0.5 - label)) if labels == 2 else (label, np.float32(1))
                        shift = 4 * field * pitch
                        for x in range(unsigned(width)):
                            heard = _incoming(old, (rows[0] + shift, rows[1] + shift, rows[2] + shift), pitch, x)
                            total = (heard[0] + heard[1]) + (heard[2] + heard[3])
                            beliefs[unsigned(node + label * plane) + x] = share * (
                                own[unsigned(start + field * pitch) + x] + total
                            )
