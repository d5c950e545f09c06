"""Vectors for kernels: `LANES` neighbouring samples of a flat, contiguous array as one value, with + − * and /.

A loop that LLVM vectorises by itself tests for overlap before every row, ends with a scalar tail, and hands on its
results through memory. Vectors stay in registers. Each operation is defined here in NumPy, which runs only when
Numba is switched off, and is otherwise its namesake in `intrinsics.py`.
"""

from typing import Any

import numpy as np

from fuselet.runtime import intrinsics
from fuselet.runtime.kernel import INTERPRETED
from fuselet.runtime.numba_internals import give_type
from fuselet.runtime.types import Array, Function, Real, Vector

LANES = intrinsics.LANES


class Matrix:
    """Numbers that are compiled into any kernel that is given them, so that zeros cost nothing."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        give_type(self, intrinsics.MatrixType(tuple(map(tuple, rows.tolist()))))


def _operation(function: Function) -> Function:
    return function if INTERPRETED else getattr(intrinsics, function.__name__)


@_operation
def load(array: Array, at: int, count: int = LANES) -> Vector:
    """array[at : at + LANES]. Lanes from `count` on are zero, and their memory is not touched."""
    return load_deinterleaved(array, at, 1, count)[0]


@_operation
def load_floats(array: Array, at: int, count: int = LANES) -> Vector:
    """The same in float32, from that or from unsigned integers."""
    return load(array, at, count).astype(np.float32)


@_operation
def store(array: Array, at: int, vector: Vector, count: int = LANES) -> None:
    store_interleaved(array, at, (vector,), count)


@_operation
def load_deinterleaved(array: Array, at: int, ways: int, count: int = LANES) -> Any:
    """Every `ways`th sample, as `ways` vectors. That number must be a constant."""
    groups, count = np.zeros((LANES, ways), array.dtype), min(count, LANES)
    groups[:count] = array[at : at + ways * count].reshape(count, ways)
    return tuple(groups.T)


@_operation
def store_interleaved(array: Array, at: int, vectors: tuple[Vector, ...], count: int = LANES) -> None:
    """Undo `load_deinterleaved`, for two or four vectors."""
    samples = np.transpose(vectors)[:count].ravel()
    array[at : at + samples.size] = samples


@_operation
def product(matrix: Matrix, array: Array, starts: Array, at: int) -> Any:
    """For each row, Σ row[k] · load(array, starts[k] + at). All lanes under a tap are read, so pad the array."""
    taps = matrix.rows.astype(array.dtype)
    return tuple(sum(row[k] * load(array, starts[k] + at) for k in np.flatnonzero(row)) for row in taps)


@_operation
def prefetch(array: Array, at: int) -> None:
    """Start to bring a sample into the cache. It does no harm if there is no such sample."""


@_operation
def repeated(number: Real, like: Array) -> Vector:
    """A number in every lane, in the type of an array's samples."""
    return np.full(LANES, number, like.dtype)


@_operation
def root(vector: Vector) -> Vector:
    return np.sqrt(vector)


@_operation
def equal(one: Vector, other: Vector) -> Vector:
    """1 in the lanes that are, and 0 in the rest."""
    return (one == other).astype(one.dtype)


@_operation
def minimum(one: Vector, other: Vector) -> Vector:
    """Here and in `maximum`, `other` where either is NaN."""
    return np.where(one < other, one, other)


@_operation
def maximum(one: Vector, other: Vector) -> Vector:
    return np.where(one > other, one, other)
