"""Getting memory without page faults, which can cost more than the arithmetic that fills the pages."""

import math

import numpy as np
from numpy.typing import DTypeLike

from fuselet.runtime.kernel import Array

HUGE_PAGE = 2 << 20

# glibc hands freed memory back to the system, and faults it in again for the next tile, unless it has once
# seen a block this large freed. That doubles the time of a job. The block is never touched, so costs nothing.
np.empty(8 << 20, np.uint8)


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """As `np.empty`. A large array lies on whole huge pages, where NumPy's would start and end on small ones."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 4 * HUGE_PAGE:
        return np.empty(shape, dtype)
    spare = np.empty(size + 2 * HUGE_PAGE, np.uint8)
    return spare[-spare.ctypes.data % HUGE_PAGE :][:size].view(dtype).reshape(shape)
