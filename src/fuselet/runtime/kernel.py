"""The one way to compile a kernel.

A kernel either works on the vectors of `vectors.py` or leaves its loops for LLVM to vectorise. Then it must
index with unsigned integers, or slice first and count from zero: a signed offset stops vectorisation.
With NUMBA_DISABLE_JIT=1 the same code runs as Python, under any debugger.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from fuselet.runtime.numba_internals import cache_on_disk
from fuselet.runtime.types import Array, Function

unsigned: Any = np.uintp
INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]


def inlined(function: Function) -> Function:
    """A step that is compiled into the kernels that call it."""
    return cast(Function, _compiled(function, forceinline=True, no_cpython_wrapper=True))


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep NaN and infinity meaningful."""
    if INTERPRETED:
        return np.errstate(all="ignore")(function)  # as compiled code does
    compiled = _compiled(function, nogil=True)
    cache_on_disk(compiled)
    return cast(Function, compiled)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"error_model": "numpy", "fastmath": {"contract", "nsz"}, "no_cfunc_wrapper": True}
    return numba.njit(function, **options)


@inlined
def scratch(size: int, like: Array) -> Array:
    """For kernels: zeros that start on a cache line, since a vector that straddles two costs double."""
    spare = np.zeros(size + 16, like.dtype)
    return spare[-np.intp(spare.ctypes.data) % 64 // spare.itemsize :][:size]
