"""All that fuselet uses of Numba's private names, which are why its version has an upper bound."""

import logging
import pickle
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import cgutils as cgutils
from numba.core import config, event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import get_host_cpu_features
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime.nrt import rtsys


def cache_on_disk(compiled: Any) -> None:
    with suppress(RuntimeError):  # nowhere to write the cache: a read-only install and home
        compiled._cache = _Cache(compiled.py_func)


def target_features() -> str:
    """Of the processor that kernels are compiled for, as LLVM lists them."""
    stated = getattr(config, "CPU_FEATURES")  # noqa: B009 (it has no type)
    return get_host_cpu_features() if stated is None else stated


def give_type(value: Any, numba_type: Any) -> None:
    """Unlike the public way, this is looked up without calling back into Python."""
    value._numba_type_ = numba_type


class _CheckedFiles(IndexDataCacheFile):
    """A power cut or a full disk leaves damaged files. They count as missing, so the kernel is compiled again."""

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()  # type: ignore[no-untyped-call]
        return {}

    def _save_data(self, name: str, data: Any) -> None:
        payload = self._dump(data)  # type: ignore[no-untyped-call]
        super()._save_data(name, (zlib.crc32(payload), payload))  # type: ignore[no-untyped-call]

    def _load_data(self, name: str) -> Any:
        with suppress(Exception):
            checksum, payload = super()._load_data(name)  # type: ignore[no-untyped-call]
            if zlib.crc32(payload) == checksum:  # damaged machine code would crash the process
                return pickle.loads(payload)
        return None


class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file.__class__ = _CheckedFiles

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]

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
