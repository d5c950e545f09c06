"""Loopy belief propagation on 4-connected grids.

This is min-sum with the signs turned: evidence is a negative cost, and the label of greatest belief wins.
All messages of an iteration come from the one before. Iteration t runs one row behind iteration t − 1,
so that only a few rows of messages exist at a time and they stay in cache.
"""

import numpy as np
from numpy.typing import ArrayLike

from fuselet.runtime.kernel import Array, inlined, kernel, plain, scratch
from fuselet.runtime.lanes import LANES, Vector, load, repeated, store

Ways = tuple[Vector, Vector, Vector, Vector]  # right, left, down and up: the order of a row's messages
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
    _propagate(evidence.ravel(), evidence.shape, penalties, iterations, float(damping), beliefs.ravel())
    return beliefs


@inlined
def _hear(own: Vector, messages: Array, rows: Rows, pitch: int, x: int) -> tuple[Vector, Ways]:
    """Nodes' beliefs; and for each neighbour, the same without what it said."""
    above, here, below = rows
    right, left = load(messages, here + pitch + x + 1), load(messages, here + x - 1)
    lower, upper = load(messages, below + 3 * pitch + x), load(messages, above + 2 * pitch + x)
    belief = own + ((right + left) + (lower + upper))
    return belief, (belief - right, belief - left, belief - lower, belief - upper)


@inlined
def _send(message: Vector, messages: Array, old: int, new: int, damping: Vector, count: int) -> None:
    store(messages, new, message + damping * (load(messages, old) - message), count)


@inlined
def _send_differences(
    own: Array, start: int, messages: Array, rows: Rows, new: int, pitch: int, width: int, prices: Ways, damping: Vector
) -> None:
    for x in range(0, width, LANES):
        views = _hear(load(own, start + x), messages, rows, pitch, x)[1]
        for way in range(4):
            message = min(max(views[way], repeated(0, own) - prices[way]), prices[way])
            _send(message, messages, rows[1] + way * pitch + x, new + way * pitch + x, damping, width - x)


@inlined
def _send_vectors(
    own: Array, start: int, messages: Array, rows: Rows, new: int, pitch: int, width: int, prices: Ways,
    damping: Vector, labels: int,
) -> None:  # fmt: skip
    for x in range(0, width, LANES):
        best = _hear(load(own, start + x), messages, rows, pitch, x)[1]
        for label in range(1, labels):
            views = _hear(load(own, start + label * pitch + x), messages, rows, pitch, 4 * label * pitch + x)[1]
            best = max(best[0], views[0]), max(best[1], views[1]), max(best[2], views[2]), max(best[3], views[3])
        for label in range(labels):
            views = _hear(load(own, start + label * pitch + x), messages, rows, pitch, 4 * label * pitch + x)[1]
            for way in range(4):
                message = max(views[way] - best[way], repeated(0, own) - prices[way])
                at = (4 * label + way) * pitch + x
                _send(message, messages, rows[1] + at, new + at, damping, width - x)


@kernel
def _propagate(
    evidence: Array, shape: tuple[int, int, int, int], penalties: Array, iterations: int, kept: float, beliefs: Array
) -> None:
    labels, grids, height, width = shape
    fields = 1 if labels == 2 else labels  # with two labels a message is one number, the difference of its entries
    pitch = -(-width // LANES) * LANES + LANES  # zeros lie between the rows: nothing arrives from outside the grid
    depth, slot, plane = min(iterations + 2, height), 4 * fields * pitch, grids * height * width
    # Odd and even iterations write to a ring of rows each. The slot past the rings stays zero.
    messages, silence = scratch((2 * depth + 1) * slot + LANES, evidence), 2 * depth * slot + LANES
    own, damping = scratch(depth * fields * pitch, evidence), repeated(kept, evidence)
    for grid in range(grids):
        down, across = repeated(penalties[grid, 0], evidence), repeated(penalties[grid, 1], evidence)
        prices = across, across, down, down
        for front in range(height + iterations):
            place = (min(front, height - 1) + 1) % depth
            for turn in range(max(front - height + 1, 0), min(front, iterations) + 1):
                y, later, place = front - turn, place, (place or depth) - 1
                node, start = (grid * height + y) * width, place * fields * pitch
                old, new = turn % 2 * depth * slot + LANES, ((1 - turn % 2) * depth + place) * slot + LANES
                above = old + ((place or depth) - 1) * slot if y > 0 else silence
                rows = above, old + place * slot, old + later * slot if y + 1 < height else silence
                if turn == 0:
                    rows = silence, silence, silence
                    for field in range(fields):
                        for x in range(0, width, LANES):
                            given = load(evidence, node + field * plane + x, width - x)
                            if labels == 2:
                                given = given - load(evidence, node + plane + x, width - x)
                            store(own, start + field * pitch + x, given)
                if turn < iterations and labels == 2:
                    _send_differences(own, start, messages, rows, new, pitch, width, prices, damping)
                elif turn < iterations:
                    _send_vectors(own, start, messages, rows, new, pitch, width, prices, damping, labels)
                else:
                    for field in range(fields):
                        for x in range(0, width, LANES):
                            given = load(own, start + field * pitch + x)
                            belief = _hear(given, messages, rows, pitch, 4 * field * pitch + x)[0]
                            store(beliefs, node + field * plane + x, belief, width - x)
                            if labels == 2:
                                store(beliefs, node + plane + x, repeated(0, own), width - x)
