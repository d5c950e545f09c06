"""Loopy belief propagation on 4-connected grids.

This is min-sum with the signs turned: evidence is a negative cost, and the label of greatest belief wins.
All messages of an iteration come from the one before. Iteration t runs one row behind iteration t − 1,
so that only a few rows of messages exist at a time and they stay in cache.
"""

import numpy as np
from numpy.typing import ArrayLike

from fuselet.runtime.kernel import Array, inlined, kernel, plain, scratch
from fuselet.runtime.lanes import LANES, Vector, load, repeated, store

Ways = tuple[Vector, Vector, Vector, Vector]  # right, left, down and up
Lines = tuple[int, int, int, int]  # where a row of messages starts, for each way

# A row sends on six lines. What goes right or down is still to be heard when the next iteration writes, so even and
# odd iterations have a line each. What goes left or up is written over, which keeps less in the cache.
LINES = 6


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
def _lines(row: int, turn: int, pitch: int) -> Lines:
    return row + turn % 2 * pitch, row + 4 * pitch, row + (2 + turn % 2) * pitch, row + 5 * pitch


@inlined
def _hear(own: Vector, messages: Array, heard: Lines, x: int, damping: Vector) -> tuple[Vector, Ways]:
    """Nodes' beliefs; and for each neighbour, the same without what it said."""
    right, left = load(messages, heard[0] + x), load(messages, heard[1] + x)
    lower, upper = load(messages, heard[2] + x), load(messages, heard[3] + x)
    gain = repeated(1, messages) - damping
    belief = own + gain * ((right + left) + (lower + upper))
    return belief, (belief - gain * right, belief - gain * left, belief - gain * lower, belief - gain * upper)


@inlined
def _send(message: Vector, messages: Array, old: int, new: int, damping: Vector, count: int) -> None:
    """Messages are kept divided by 1 − damping, which makes damping one multiply-add."""
    store(messages, new, message + damping * load(messages, old), count)


@inlined
def _send_differences(
    own: Array,
    start: int,
    messages: Array,
    lines: tuple[Lines, Lines, Lines],
    width: int,
    prices: Ways,
    damping: Vector,
) -> None:
    heard, old, new = lines
    for x in range(0, width, LANES):
        views = _hear(load(own, start + x), messages, heard, x, damping)[1]
        for way in range(4):
            message = min(max(views[way], repeated(0, own) - prices[way]), prices[way])
            _send(message, messages, old[way] + x, new[way] + x, damping, width - x)


@inlined
def _send_vectors(
    own: Array, start: int, messages: Array, lines: tuple[Lines, Lines, Lines], width: int, prices: Ways,
    damping: Vector, labels: int, pitch: int,
) -> None:  # fmt: skip
    heard, old, new = lines
    for x in range(0, width, LANES):
        best = _hear(load(own, start + x), messages, heard, x, damping)[1]
        for label in range(1, labels):
            views = _hear(load(own, start + label * pitch + x), messages, heard, LINES * label * pitch + x, damping)[1]
            best = max(best[0], views[0]), max(best[1], views[1]), max(best[2], views[2]), max(best[3], views[3])
        for label in range(labels):
            at = LINES * label * pitch + x
            views = _hear(load(own, start + label * pitch + x), messages, heard, at, damping)[1]
            for way in range(4):
                message = max(views[way] - best[way], repeated(0, own) - prices[way])
                _send(message, messages, old[way] + at, new[way] + at, damping, width - x)


@kernel
def _propagate(
    evidence: Array, shape: tuple[int, int, int, int], penalties: Array, iterations: int, kept: float, beliefs: Array
) -> None:
    labels, grids, height, width = shape
    fields = 1 if labels == 2 else labels  # with two labels a message is one number, the difference of its entries
    pitch = -(-width // LANES) * LANES + LANES  # zeros lie between the lines: nothing arrives from outside the grid
    depth, slot, plane = min(iterations + 2, height), LINES * fields * pitch, grids * height * width
    messages, silent = scratch((depth + 1) * slot + LANES, evidence), depth * slot + LANES  # a ring, then zeros
    own, damping = scratch(depth * fields * pitch, evidence), repeated(kept, evidence)
    for grid in range(grids):
        down, across = repeated(penalties[grid, 0], evidence), repeated(penalties[grid, 1], evidence)
        prices = across, across, down, down
        for front in range(height + iterations):
            place = (min(front, height - 1) + 1) % depth
            for turn in range(max(front - height + 1, 0), min(front, iterations) + 1):
                y, later, place = front - turn, place, (place or depth) - 1
                node, start, here = (grid * height + y) * width, place * fields * pitch, place * slot + LANES
                above = ((place or depth) - 1) * slot + LANES if y > 0 else silent
                below = later * slot + LANES if y + 1 < height else silent
                old = _lines(here, turn, pitch)
                heard = old[1] + 1, old[0] - 1, _lines(below, turn, pitch)[3], _lines(above, turn, pitch)[2]
                if turn == 0:
                    heard = old = silent, silent, silent, silent
                    for field in range(fields):
                        for x in range(0, width, LANES):
                            given = load(evidence, node + field * plane + x, width - x)
                            if labels == 2:
                                given = given - load(evidence, node + plane + x, width - x)
                            store(own, start + field * pitch + x, given)
                lines = heard, old, _lines(here, turn + 1, pitch)
                if turn < iterations and labels == 2:
                    _send_differences(own, start, messages, lines, width, prices, damping)
                elif turn < iterations:
                    _send_vectors(own, start, messages, lines, width, prices, damping, labels, pitch)
                else:
                    for field in range(fields):
                        for x in range(0, width, LANES):
                            given = load(own, start + field * pitch + x)
                            belief = _hear(given, messages, heard, LINES * field * pitch + x, damping)[0]
                            store(beliefs, node + field * plane + x, belief, width - x)
                            if labels == 2:
                                store(beliefs, node + plane + x, repeated(0, own), width - x)
