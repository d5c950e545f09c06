"""Windows of a file that is stored in tiles or strips, with the latest of those kept decoded."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakSet

from fuselet.formats.blocks import empty_like, paste
from fuselet.formats.common import decoding
from fuselet.image import Image, Shape, Window
from fuselet.image.windows import covering

LARGEST = 64_000_000  # bytes: a file with larger segments is read whole
KEPT_BYTES = 24 << 20  # shared between the files in use
WORKERS_KEPT_BYTES = 400 << 20  # on a cluster, which has no scratch file to spare it from decoding again
MOST_OPEN = 8  # files that keep a handle for each thread; further ones are opened for each window

_IN_USE: WeakSet["Segments"] = WeakSet()


class Segments:
    """Call it with a window. `decode(handle, window)` gives one segment, and `open_file()` a handle.

    That is opened again after `most_read` bytes, for a library that caches all that it reads.
    """

    def __init__(
        self, path: Path, shape: Shape, segment: Shape, open_file: Callable[[], Any],
        decode: Callable[[Any, Window], Image], most_read: float = math.inf, kept_bytes: int = KEPT_BYTES,
    ) -> None:  # fmt: skip
        self._arguments, self._kept_bytes = (path, shape, segment, open_file, decode, most_read), kept_bytes
        self._kept: OrderedDict[Window, Image] = OrderedDict()
        self._lock, self._local = threading.Lock(), threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Segments, (*self._arguments, WORKERS_KEPT_BYTES)

    def __call__(self, window: Window) -> Image:
        _, shape, segment, *_ = self._arguments
        _IN_USE.add(self)
        joined = None
        for own in covering(window, segment, shape):
            found, shared = self._segment(own), own.overlap(window)
            joined = joined or empty_like(found, window.shape)
            paste(found.read(shared.inside(own)), joined, shared.inside(window))
        if len(_IN_USE) > MOST_OPEN:
            self._local.file = None
        assert joined
        return joined

    def _segment(self, window: Window) -> Image:
        path, _, _, open_file, decode, most_read = self._arguments
        with self._lock:
            if window in self._kept:
                self._kept.move_to_end(window)
                return self._kept[window]
        local = self._local
        with decoding(path):
            if getattr(local, "file", None) is None or local.read > most_read:
                local.file, local.read = open_file(), 0
            found = decode(local.file, window)
        local.read += found.bytes
        with self._lock:
            self._kept[window] = found
            while len(self._kept) * found.bytes * len(_IN_USE) > self._kept_bytes:
                self._kept.popitem(last=False)
        return found


def whole_segments(segment: Shape) -> Shape:
    """A tile of them that is large enough to be worth a task."""
    width = segment[1] * -(-512 // segment[1])
    return segment[0] * -(-min(512, (1 << 20) // width + 1) // segment[0]), width
