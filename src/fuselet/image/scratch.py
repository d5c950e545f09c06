"""A nameless file for pixels that do not fit in memory, so that each is still decoded or computed only once."""

import math
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.image.windows import Shape, Window, covering
from fuselet.runtime.types import Array

BAND = 256  # columns: pixels are stored in upright bands, so that any window takes few reads


class Scratch:
    """The system removes the file when it is closed, even after a crash."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._folder, self._lock, self._size = folder, threading.Lock(), 0

    def close(self) -> None:
        with suppress(OSError):  # what could not be flushed was never going to be read
            self._file.close()

    def reserve(self, size: int) -> int:
        with self._lock:
            self._size += size
            return self._size - size

    def write(self, offset: int, values: Array) -> None:
        values = np.ascontiguousarray(values)
        with self._lock:
            try:
                self._file.seek(offset)
                self._file.write(values.data)
                self._file.flush()
            except OSError as error:
                raise OSError(f"cannot write scratch data in {self._folder}: {error.strerror}") from error

    def read(self, offset: int, out: Array) -> None:
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(out.data)


class Spilled:
    """Call it with a window. `make` gives (h, w, C) layers, and is called once for each tile that is wanted."""

    def __init__(self, make: Callable[[Window], Sequence[Array]], shape: Shape, tile: Shape, scratch: Scratch) -> None:
        self._make, self._shape, self._scratch = make, shape, scratch
        self._tile = tile[0], -(-tile[1] // BAND) * BAND
        self._layers: list[tuple[int, int, np.dtype[Any]]] = []  # each one's offset, channels and type
        self._made: set[Window] = set()
        self._lock, self._locks = threading.Lock(), defaultdict[Window, threading.Lock](threading.Lock)

    def __call__(self, window: Window) -> list[Array]:
        for tile in covering(window, self._tile, self._shape):
            if tile not in self._made:
                self._store(tile)
        outs = [np.empty((*window.shape, channels), dtype) for _, channels, dtype in self._layers]
        for out, (start, channels, dtype) in zip(outs, self._layers, strict=True):
            for band, offset in self._bands(window, channels * dtype.itemsize):
                self._scratch.read(start + offset, values := np.empty((*band.shape, channels), dtype))
                shared = band.overlap(window)
                out[shared.inside(window).slices] = values[shared.inside(band).slices]
        return outs

    def _store(self, tile: Window) -> None:
        with self._lock:
            lock = self._locks[tile]
        with lock:
            if tile in self._made:
                return
            layers = self._make(tile)
            with self._lock:
                self._layers = self._layers or [
                    (self._scratch.reserve(math.prod(self._shape) * own[0, 0].nbytes), own.shape[2], own.dtype)
                    for own in layers
                ]
            for values, (start, _, _) in zip(layers, self._layers, strict=True):
                for band, offset in self._bands(tile, values[0, 0].nbytes):
                    self._scratch.write(start + offset, values[band.inside(tile).slices])
            self._made.add(tile)

    def _bands(self, window: Window, pixel_bytes: int) -> Iterator[tuple[Window, int]]:
        """The window's rows of each band that it touches, and where they start."""
        for band in covering(window, (self._shape[0], BAND), self._shape):
            offset = (band.left * self._shape[0] + window.top * band.shape[1]) * pixel_bytes
            yield band._replace(top=window.top, bottom=window.bottom), offset
