"""The one way to compile a kernel.

A kernel either works on the vectors of `lanes.py` or leaves its loops for LLVM to vectorise. Then it must
index with unsigned integers, or slice first and count from zero: a signed offset stops vectorisation.
"""

import logging
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime.nrt import rtsys
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Real = Any  # a NumPy scalar: a Python float would turn single-precision work into double
Function = TypeVar("Function", bound=Callable[..., Any])


unsigned: Any = numba.uintp


def plain(array: Array, dtype: DTypeLike = np.float32) -> Array:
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
        image = plain(image, image.dtype)
    pitch = image.strides[0] // image.itemsize
    return as_strided(image, ((len(image) - 1) * pitch + row.size,), (image.itemsize,)), pitch


def inlined(function: Function) -> Function:
    """A step that is compiled into the kernels that call it."""
    return cast(Function, _compiled(function, forceinline=True, no_cpython_wrapper=True))


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep NaN and infinity meaningful."""
    compiled = _compiled(function, nogil=True)
    with suppress(RuntimeError):  # nowhere to write the cache: a read-only install and home
        compiled._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Function, compiled)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"error_model": "numpy", "fastmath": {"contract", "nsz"}, "no_cfunc_wrapper": True}
    return numba.njit(function, **options)


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Without first importing the whole compiler and SciPy, which takes 0.3 s and 100 MB."""
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """Numba watches only the kernel's own file, and would miss a change to a step that it imports."""
        steps = [value for value in self._py_func.__globals__.values() if isinstance(value, Dispatcher | _Intrinsic)]
        files = sorted({Path(sys.modules[step.__module__].__file__ or "") for step in steps})
        key = super()._index_key(sig, codegen)  # type: ignore[no-untyped-call]
        return key, *(zlib.crc32(file.read_bytes()) for file in files)


class _CompileNotice(event.Listener):
    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("fuselet."):
            _explain_the_wait()

    def on_end(self, event: Any) -> None:
        pass


@cache
def _explain_the_wait() -> None:
    logging.getLogger(__name__).info("compiling for this processor, which takes a few seconds; later runs skip this")


event.register("numba:compile", _CompileNotice())


@inlined
def scratch(size: int, like: Array) -> Array:
    """For kernels: zeros that start on a cache line, since a vector that straddles two costs double."""
    spare = np.zeros(size + 16, like.dtype)
    return spare[-np.intp(spare.ctypes.data) % 64 // spare.itemsize :][:size]
