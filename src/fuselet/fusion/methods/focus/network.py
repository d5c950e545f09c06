"""The fitted evidence: a small network over the cells, at five scales. training/fit.py makes its weights.

Every layer weighs the channels of one cell. It may also see them blurred, or their greatest value in any frame.
So no direction is preferred, and any number of frames will do.
"""

import json
from functools import cache, partial, reduce
from importlib.resources import files
from typing import Any

import numpy as np

from fuselet.fusion.methods.focus.cues import Cues
from fuselet.image import Array, Patch, Window
from fuselet.image.filters import doubled, halved, sampled, smoothed
from fuselet.image.windows import tiles
from fuselet.runtime.kernel import inlined, kernel, unsigned
from fuselet.runtime.memory import contiguous
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Vector
from fuselet.runtime.vectors import LANES, load, maximum, repeated, store

STEPS = 4  # halvings
HEADS = 3
BLOCK = 6  # outputs, which stay in registers
CACHED = 24_000  # cells


@cache
def fitted() -> dict[str, Array]:
    """By layer: (outputs, inputs + 1) weights, the bias last."""
    table = json.loads(files(__package__).joinpath("network.json").read_text())
    return {name: np.array(values, np.float32) for name, values in table.items()}


def evidence(cues: Cues, workers: Workers) -> tuple[Array, list[Array]]:
    """(3, frames, h, w) on the cells, and (frames, h, w) for each halving of them."""
    shape, frames = cues.shape, range(len(cues))
    pieces = [(index, strip) for index in frames for strip in tiles(shape, (max(CACHED // shape[1], 16), shape[1]), 2)]
    states = [np.empty((len(fitted()["first"]), *Window.whole(shape).coarser(2).shape), np.float32) for _ in frames]

    def begin(piece: tuple[int, Window]) -> None:
        Patch(states[piece[0]]).crop(piece[1].coarser(2))[:] = halved(_layer("first", cues.of(*piece)))

    workers.map(begin, pieces)
    below, coarse = list[list[Array]](), list[Array]()
    for step in range(1, STEPS + 1):
        states = workers.map(halved, states) if below else states
        workers.map(partial(_down, step, reduce(np.maximum, states)), states)
        below.append(states)
    for step in range(STEPS, 0, -1):
        if step < STEPS:
            best = doubled(reduce(np.maximum, states), below[-1][0].shape[1:])
            workers.map(partial(_up, step, best), list(zip(states, below[-1], strict=True)))
            states = below[-1]
        coarse.insert(0, np.concatenate(workers.map(partial(_layer, f"head{step}"), states)))
        below.pop()
    fine, best = np.empty((HEADS, len(cues), *shape), np.float32), reduce(np.maximum, states)

    def finish(piece: tuple[int, Window]) -> None:
        (index, strip), even = piece, (2 * best.shape[1], 2 * best.shape[2])
        wide = strip.grown(1, shape)
        coarser, greatest = (sampled(own, even, wide).crop(wide) for own in (states[index], best))
        # The first layer is made again, since to keep it would treble the memory.
        own = _layer("up0", coarser, _layer("first", cues.of(index, wide)), greatest)
        found = _layer("head0", _layer("last", own, smoothed(own)))
        Patch(fine[:, index]).crop(strip)[:] = Patch(found, *wide.corner).crop(strip)

    workers.map(finish, pieces)
    return fine, coarse


def _down(step: int, best: Array, own: Array) -> None:
    own[:] = _layer(f"down{step}", own, smoothed(own), best)


def _up(step: int, best: Array, coarser_and_own: tuple[Array, Array]) -> None:
    coarser, own = coarser_and_own
    own[:] = _layer(f"up{step}", doubled(coarser, best.shape[1:]), own, best)


def _layer(name: str, *inputs: Array) -> Array:
    """A head is linear. Any other layer is rectified, and if it has several inputs, added to the first."""
    weights, nothing = fitted()[name], np.empty(0, np.float32)
    out = np.empty((len(weights), *inputs[0].shape[1:]), np.float32)
    planes = (*(contiguous(own).ravel() for own in inputs), nothing, nothing)[:3]
    blocks = np.resize(weights, (-(-len(weights) // BLOCK), BLOCK, weights.shape[1])).swapaxes(1, 2)
    _weigh(blocks.ravel(), len(weights), planes, -np.inf if name.startswith("head") else 0.0, out.ravel())
    return out


@kernel
def _weigh(weights: Array, outputs: int, inputs: tuple[Array, ...], floor: float, out: Array) -> None:
    size, zero = out.size // outputs, repeated(0, out)
    for x in range(0, size, LANES):
        at, count = 0, size - x
        for start in range(0, outputs, BLOCK):
            totals = zero, zero, zero, zero, zero, zero
            for planes in inputs:
                for place in range(x, planes.size, size):
                    totals, at = _plus(totals, weights, at, load(planes, place, count)), at + BLOCK
            totals, at = _plus(totals, weights, at, repeated(1, out)), at + BLOCK
            for k in range(min(BLOCK, outputs - start)):
                value, place = maximum(totals[k], repeated(floor, out)), (start + k) * size + x
                store(out, place, value + load(inputs[0], place, count) if inputs[1].size else value, count)


@inlined
def _plus(totals: Any, weights: Array, at: int, own: Vector) -> Any:
    return (
        totals[0] + own * repeated(weights[unsigned(at)], weights),
        totals[1] + own * repeated(weights[unsigned(at + 1)], weights),
        totals[2] + own * repeated(weights[unsigned(at + 2)], weights),
        totals[3] + own * repeated(weights[unsigned(at + 3)], weights),
        totals[4] + own * repeated(weights[unsigned(at + 4)], weights),
        totals[5] + own * repeated(weights[unsigned(at + 5)], weights),
    )
