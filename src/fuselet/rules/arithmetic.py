"""Element-wise steps that many rules share. Sources lie along the first axis."""

import numpy as np

from fuselet.runtime.kernel import kernel
from fuselet.runtime.memory import contiguous
from fuselet.runtime.types import Array
from fuselet.runtime.vectors import LANES, equal, load, maximum, repeated, store


def softmax(scores: Array, softness: float) -> Array:
    """Weights that favour a source e times for each `softness` by which its score leads."""
    weights = scores - scores.max(axis=0)
    weights *= np.float32(1 / softness)
    np.exp(np.maximum(weights, np.float32(-30), out=weights), out=weights)
    weights /= weights.sum(axis=0)
    return weights


def ramp(values: Array, start: Array | float, end: Array | float) -> Array:
    """0 at `start`, 1 at `end`, and level beyond them."""
    return np.clip((values - start) / (end - start), 0, 1)


def split_parts(coefficients: Array) -> Array:
    """Real and imaginary parts as maps of their own: (sources, 6, 2, h, w)."""
    return np.stack([coefficients.real, coefficients.imag], axis=2)


def joined_parts(parts: Array) -> Array:
    """Undo `split_parts`."""
    joined = np.empty(parts[:, :, 0].shape, np.result_type(parts, np.complex64))
    joined.real, joined.imag = parts[:, :, 0], parts[:, :, 1]
    return joined


def winners(scores: Array, overwrite: bool = False) -> Array:
    """Weight 1 for the source of greatest score; sources that tie share it. `overwrite` may reuse the memory."""
    out = contiguous(scores if overwrite else scores.copy(), np.result_type(scores, np.float32))
    _winners(out.ravel(), len(out))
    return out


def shares(amounts: Array) -> Array:
    """Non-negative amounts divided by their sum; equal shares where that is 0."""
    amounts = amounts + np.float32(1e-30)
    amounts /= amounts.sum(axis=0)
    return amounts


@kernel
def _winners(scores: Array, sources: int) -> None:
    size = scores.size // sources
    for x in range(0, size, LANES):
        best, ties, count = repeated(-np.inf, scores), repeated(0, scores), size - x
        for k in range(sources):
            best = maximum(load(scores, k * size + x, count), best)
        for k in range(sources):
            ties = ties + equal(load(scores, k * size + x, count), best)
        share = repeated(1, scores) / ties
        for k in range(sources):
            store(scores, k * size + x, share * equal(load(scores, k * size + x, count), best), count)
