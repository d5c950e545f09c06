"""Steps that the forward and inverse kernels share.

A cell has four values along by four down (see `banks.py`). Its low-pass samples are the 2×2 that are low both ways,
and each other 2×2 is a quad, which stands for two complex subbands.
"""

from fuselet.runtime.kernel import inlined
from fuselet.runtime.types import Array, Vector
from fuselet.runtime.vectors import store

Pair = tuple[Vector, Vector]
Columns = tuple[tuple[Vector, ...], tuple[Vector, ...]]  # for either tree along the rows: the four values down


@inlined
def mirror(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@inlined
def store_apart(array: Array, at: int, pitch: int, vectors: tuple[Vector, ...], count: int) -> None:
    for k in range(len(vectors)):
        store(array, at + k * pitch, vectors[k], count)


@inlined
def to_complex(low: Columns, high: Columns, scale: Vector) -> tuple[Pair, ...]:
    """The six subbands' real and imaginary parts, from what is low and high along the rows."""
    horizontal = _subbands(low[0][2], low[1][2], low[0][3], low[1][3], scale)
    vertical = _subbands(high[0][0], high[1][0], high[0][1], high[1][1], scale)
    diagonal = _subbands(high[0][2], high[1][2], high[0][3], high[1][3], scale)
    return horizontal[0], diagonal[0], vertical[0], vertical[1], diagonal[1], horizontal[1]


@inlined
def _subbands(p: Vector, q: Vector, r: Vector, s: Vector, scale: Vector) -> tuple[Pair, Pair]:
    """From a quad's upper row (p q) and lower row (r s)."""
    return (scale * (p - s), scale * (q + r)), (scale * (p + s), scale * (q - r))


@inlined
def quad(one: Pair, other: Pair, scale: Vector) -> tuple[Pair, Pair]:
    """The upper and lower row that subbands k and 5 − k came from."""
    upper = scale * (one[0] + other[0]), scale * (one[1] + other[1])
    return upper, (scale * (one[1] - other[1]), scale * (other[0] - one[0]))
