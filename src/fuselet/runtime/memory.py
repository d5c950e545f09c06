"""Arrays as kernels take them, and without page faults, which can cost more than the arithmetic that fills a page."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from fuselet.runtime.types import Array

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


def contiguous(array: Array, dtype: DTypeLike = np.float32) -> Array:
    """The array as kernels take it, copied only if need be. Every other layout would compile anew."""
    return np.require(array, dtype, ("C", "W", "A"))


def flat(out: Array) -> Array:
    """An array that a kernel writes to, which must therefore not be copied."""
    assert out.flags.c_contiguous
    return out.ravel()


def flat_rows(image: Array) -> tuple[Array, int]:
    """An image as one flat array, and the distance between its rows there. A crop is not copied."""
    row = image[0]
    if not (row.flags.carray and image.flags.aligned and image.strides[0] >= row.nbytes):
        image = contiguous(image, image.dtype)
    pitch = image.strides[0] // image.itemsize
    return as_strided(image, ((len(image) - 1) * pitch + row.size,), (image.itemsize,)), pitch
