"""The one way to compile a kernel.

A kernel and the kernels that it calls share a file, because Numba's cache watches only that file.
Index with unsigned integers, or slice first and count from zero: a signed offset stops vectorisation.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep NaN and infinity meaningful."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # nowhere to write the cache: a read-only install and home
        return cast(Function, numba.njit(**options)(function))
