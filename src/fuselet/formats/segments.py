"""Windows of a file that is stored in tiles or strips, with the latest of those kept decoded."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakSet

from fuselet.formats.blocks import empty_like, paste
from fuselet.formats.common import decoding
from fuselet.image import Image, Shape, Window

LARGEST = 64_000_000  # bytes: a file with larger segments is read whole
KEPT_ROWS = 1400  # of strips: those under the windows in use and their margins
KEPT_PIXELS = 4_000_000  # of tiles
ALL_KEPT_BYTES = 400_000_000  # shared between the files in use

_OPEN: WeakSet["Segments"] = WeakSet()


class Segments:
    """Call it with a window. `decode(handle, window)` gives one segment, and `open()` a handle for this thread."""

    def __init__(
        self, path: Path, shape: Shape, segment: Shape, open_file: Callable[[], Any],
        decode: Callable[[Any, Window], Image],
    ) -> None:  # fmt: skip
        self._arguments = path, shape, segment, open_file, decode
        self._kept: OrderedDict[Window, Image] = OrderedDict()
        self._lock, self._local = threading.Lock(), threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Segments, self._arguments

    def __call__(self, window: Window) -> Image:
        _, shape, (height, width), *_ = self._arguments
        joined = None
        for top in range(window.top // height * height, window.bottom, height):
            for left in range(window.left // width * width, window.right, width):
                own = Window(top, top + height, left, left + width).grown(0, shape)
                found, shared = self._segment(own), own.overlap(window)
                joined = joined or empty_like(found, window.shape)
                paste(found.read(shared.inside(own)), joined, shared.inside(window))
        assert joined
        return joined

    def _segment(self, window: Window) -> Image:
        path, shape, (height, width), open_file, decode = self._arguments
        with self._lock:
            if window in self._kept:
                self._kept.move_to_end(window)
                return self._kept[window]
        with decoding(path):
            if not hasattr(self._local, "file"):
                _OPEN.add(self)
                self._local.file = open_file()
            found = decode(self._local.file, window)
        most = 2 + (KEPT_ROWS // height if width >= shape[1] else KEPT_PIXELS // (height * width))
        most = min(most, 1 + ALL_KEPT_BYTES // (len(_OPEN) * found.pixels.nbytes))
        with self._lock:
            self._kept[window] = found
            while len(self._kept) > most:
                self._kept.popitem(last=False)
        return found
