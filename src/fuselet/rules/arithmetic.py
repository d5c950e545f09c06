"""Element-wise steps that many rules share. Sources lie along the first axis."""

import numpy as np

from fuselet.runtime.kernel import Array, kernel, plain, unsigned

BLOCK = 1024  # elements worked on at once, so that every source's stay in the first-level cache


def magnitudes(coefficients: Array) -> Array:
    out = np.empty(coefficients.shape, np.float32)
    _magnitudes(plain(coefficients, np.complex64).ravel().view(np.float32), out.ravel())
    return out


def winners(scores: Array) -> Array:
    """Weight 1 for the source of greatest score; sources that tie share it."""
    out = np.empty(scores.shape, np.float32)
    _winners(plain(scores).ravel(), len(scores), out.ravel())
    return out


def shares(amounts: Array) -> Array:
    """Non-negative amounts divided by their sum; equal shares where that is 0."""
    amounts = amounts + np.float32(1e-30)
    amounts /= amounts.sum(axis=0)
    return amounts


@kernel
def _magnitudes(parts: Array, out: Array) -> None:
    for index in range(out.size):
        real, imaginary = parts[2 * index], parts[2 * index + 1]
        out[index] = np.sqrt(real * real + imaginary * imaginary)


@kernel
def _winners(scores: Array, sources: int, out: Array) -> None:
    size = scores.size // sources
    best, ties = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for start in range(0, size, BLOCK):
        count = unsigned(min(BLOCK, size - start))
        best[:] = -np.inf
        ties[:] = 0
        for at in range(start, scores.size, size):
            for x in range(count):
                best[x] = max(best[x], scores[unsigned(at) + x])
        for at in range(start, scores.size, size):
            for x in range(count):
                ties[x] += np.float32(scores[unsigned(at) + x] == best[x])
        for at in range(start, scores.size, size):
            for x in range(count):
                out[unsigned(at) + x] = np.float32(scores[unsigned(at) + x] == best[x]) / ties[x]
