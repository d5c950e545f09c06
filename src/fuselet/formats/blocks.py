"""A result as it arrives at a writer: in blocks, so that it never has to be whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuselet.formats.frame import Raster
from fuselet.runtime.windows import Window

TILE = 256  # of large TIFFs
LARGE = 100_000_000  # pixels


def is_large(shape: tuple[int, ...]) -> bool:
    return shape[0] * shape[1] > LARGE


@dataclass(frozen=True)
class Blocks:
    shape: tuple[int, ...]
    """(H, W, C)."""
    dtype: np.dtype[Any]
    has_mask: bool
    parts: Iterable[tuple[Window, Raster]]
    """Row by row, each starting at a multiple of `TILE` if the image is large. They can be gone through once."""

    def bands(self, height: int | None = None) -> Iterator[tuple[Window, Raster]]:
        """Joined across the whole width, and if `height` is given, down to that."""
        band, planes = Window(0, 0, 0, 0), list[Any]()
        for window, raster in self.parts:
            if window.top == band.bottom:
                band = Window(window.top, height or window.bottom, 0, self.shape[1])
                if band == window:
                    yield window, raster
                    continue
                planes = [
                    None if part is None else np.empty((*band.shape, part.shape[2]), part.dtype) for part in raster
                ]
            for out, part in zip(planes, raster, strict=True):
                if part is not None:
                    out[window.inside(band).slices] = part
            if (window.bottom, window.right) == (band.bottom, band.right):
                yield band, Raster(*planes)

    def whole(self) -> Raster:
        return next(self.bands(self.shape[0]))[1]
