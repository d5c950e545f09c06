"""Loopy belief propagation on 4-connected grids.

This is min-sum with the signs turned: evidence is a negative cost, and the label of greatest belief wins.
All messages of an iteration come from the one before. Iteration t runs one row behind iteration t − 1,
so that only a few rows of messages exist at a time and they stay in cache. `min_sum` in tests/twins.py is the same
algorithm in a dozen plain lines.
"""

import numpy as np
from numpy.typing import ArrayLike

from fuselet.runtime.kernel import inlined, kernel, scratch
from fuselet.runtime.memory import contiguous
from fuselet.runtime.types import Array, Vector
from fuselet.runtime.vectors import LANES, load, maximum, minimum, repeated, store

Ways = tuple[Vector, Vector, Vector, Vector]  # right, left, down and up
Lines = tuple[int, int, int, int]  # where a row of messages starts, for each way
Sizes = tuple[int, int, int, int]  # labels, numbers in a message, nodes in a row, and the distance between lines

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
    evidence = contiguous(evidence)
    penalties = np.empty((evidence.shape[1], 2), np.float32)
    penalties[:] = penalty
    beliefs = evidence if overwrite else np.empty_like(evidence)
    _propagate(evidence.ravel(), evidence.shape, penalties, iterations, float(damping), beliefs.ravel())
    return beliefs


@kernel
def _propagate(
    evidence: Array, shape: tuple[int, int, int, int], penalties: Array, iterations: int, kept: float, beliefs: Array
) -> None:
    labels, grids, height, width = shape
    fields = 1 if labels == 2 else labels  # with two labels a message is one number, the difference of its entries
    pitch = -(-width // LANES) * LANES + LANES  # zeros lie between the lines: nothing arrives from outside the grid
    rows, slot, plane = min(iterations + 2, height), LINES * fields * pitch, grids * height * width
    messages = scratch((rows + 1) * slot + LANES, evidence)  # a ring of rows, then one of zeros
    own, damping = scratch(rows * fields * pitch, evidence), repeated(kept, evidence)  # the ring's evidence
    sizes = labels, fields, width, pitch
    for grid in range(grids):
        down, across = repeated(penalties[grid, 0], evidence), repeated(penalties[grid, 1], evidence)
        prices = across, across, down, down
        for front in range(height + iterations):  # the row that is in iteration 0
            place = (min(front, height - 1) + 1) % rows
            for iteration in range(max(front - height + 1, 0), min(front, iterations) + 1):
                y, place = front - iteration, _before(place, rows)
                node, start = (grid * height + y) * width, place * fields * pitch
                lines = _lines_of_row(y, height, iteration, place, rows, slot, pitch)
                if iteration == 0:
                    _read_evidence(evidence, node, plane, own, start, sizes)
                if iteration == iterations:
                    _write_beliefs(own, start, messages, lines[0], damping, beliefs, node, plane, sizes)
                elif labels == 2:
                    _send_differences(own, start, messages, lines, width, prices, damping)
                else:
                    _send_vectors(own, start, messages, lines, width, prices, damping, labels, pitch)
                for field in range(fields):  # what the last vector sent leftwards from past the row's end
                    messages[lines[2][1] + LINES * field * pitch + width] = 0


@inlined
def _before(place: int, rows: int) -> int:
    """In the ring."""
    return (place or rows) - 1


@inlined
def _lines_of_row(
    y: int, height: int, iteration: int, place: int, rows: int, slot: int, pitch: int
) -> tuple[Lines, Lines, Lines]:
    """Where a row's messages lie: those that it hears, those that it last sent, and those that it sends now."""
    here, zeros = place * slot + LANES, rows * slot + LANES
    new = _lines(here, iteration + 1, pitch)
    if iteration == 0:
        return (zeros, zeros, zeros, zeros), (zeros, zeros, zeros, zeros), new
    above = _before(place, rows) * slot + LANES if y > 0 else zeros
    below = (here + slot if place + 1 < rows else LANES) if y + 1 < height else zeros
    old = _lines(here, iteration, pitch)
    return (old[1] + 1, old[0] - 1, _lines(below, iteration, pitch)[3], _lines(above, iteration, pitch)[2]), old, new


@inlined
def _lines(row: int, iteration: int, pitch: int) -> Lines:
    return row + iteration % 2 * pitch, row + 4 * pitch, row + (2 + iteration % 2) * pitch, row + 5 * pitch


@inlined
def _read_evidence(evidence: Array, node: int, plane: int, own: Array, start: int, sizes: Sizes) -> None:
    labels, fields, width, pitch = sizes
    for field in range(fields):
        for x in range(0, width, LANES):
            given = load(evidence, node + field * plane + x, width - x)
            if labels == 2:
                given = given - load(evidence, node + plane + x, width - x)
            store(own, start + field * pitch + x, given)


@inlined
def _write_beliefs(
    own: Array, start: int, messages: Array, heard: Lines, damping: Vector, beliefs: Array, node: int, plane: int,
    sizes: Sizes,
) -> None:  # fmt: skip
    labels, fields, width, pitch = sizes
    for field in range(fields):
        for x in range(0, width, LANES):
            belief = _hear(load(own, start + field * pitch + x), messages, heard, LINES * field * pitch + x, damping)[0]
            store(beliefs, node + field * plane + x, belief, width - x)
            if labels == 2:
                store(beliefs, node + plane + x, repeated(0, own), width - x)


@inlined
def _hear(own: Vector, messages: Array, heard: Lines, x: int, damping: Vector) -> tuple[Vector, Ways]:
    """Nodes' beliefs; and for each neighbour, the same without what it said."""
    right, left = load(messages, heard[0] + x), load(messages, heard[1] + x)
    lower, upper = load(messages, heard[2] + x), load(messages, heard[3] + x)
    gain = repeated(1, messages) - damping
    belief = own + gain * ((right + left) + (lower + upper))
    return belief, (belief - gain * right, belief - gain * left, belief - gain * lower, belief - gain * upper)


@inlined
def _send(message: Vector, messages: Array, old: int, new: int, damping: Vector) -> None:
    """Messages are kept divided by 1 − damping, which makes damping one multiply-add."""
    store(messages, new, message + damping * load(messages, old))


@inlined
def _send_differences(
    own: Array, start: int, messages: Array, lines: tuple[Lines, Lines, Lines], width: int, prices: Ways,
    damping: Vector,
) -> None:  # fmt: skip
    """For two labels: what the other three neighbours and the evidence say, clipped to the price of a change."""
    heard, old, new = lines
    for x in range(0, width, LANES):
        views = _hear(load(own, start + x), messages, heard, x, damping)[1]
        for way in range(4):
            message = minimum(maximum(views[way], repeated(0, own) - prices[way]), prices[way])
            _send(message, messages, old[way] + x, new[way] + x, damping)


@inlined
def _send_vectors(
    own: Array, start: int, messages: Array, lines: tuple[Lines, Lines, Lines], width: int, prices: Ways,
    damping: Vector, labels: int, pitch: int,
) -> None:  # fmt: skip
    """For more: each label's lag behind the best, which is never worse than the price of changing to that."""
    heard, old, new = lines
    for x in range(0, width, LANES):
        best = _hear(load(own, start + x), messages, heard, x, damping)[1]
        for label in range(1, labels):
            views = _hear(load(own, start + label * pitch + x), messages, heard, LINES * label * pitch + x, damping)[1]
            best = _greatest(best, views)
        for label in range(labels):
            at = LINES * label * pitch + x
            views = _hear(load(own, start + label * pitch + x), messages, heard, at, damping)[1]
            for way in range(4):
                message = maximum(views[way] - best[way], repeated(0, own) - prices[way])
                _send(message, messages, old[way] + at, new[way] + at, damping)


@inlined
def _greatest(a: Ways, b: Ways) -> Ways:
    return maximum(a[0], b[0]), maximum(a[1], b[1]), maximum(a[2], b[2]), maximum(a[3], b[3])
