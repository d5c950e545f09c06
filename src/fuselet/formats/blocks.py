"""A result as it arrives at a writer: in blocks, so that it never has to be whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fuselet.image import Image, Shape, Window
from fuselet.image.windows import covering

TILE = 256  # of large TIFFs
LARGE = 100_000_000  # pixels


def is_tiled(image: Image) -> bool:
    """As a TIFF. Every GIS reads tiles, but not every photo editor."""
    return image.shape[0] * image.shape[1] > (LARGE // 8 if image.geometry.place else LARGE)


@dataclass(frozen=True)
class Blocks:
    image: Image
    """Its pixels and mask are not to be read here."""
    has_mask: bool
    parts: Iterable[tuple[Window, Image]]
    """Row by row, each starting at a multiple of `TILE` if the image is tiled. They can be gone through once."""
    times: int = 1
    """The time points that lie one below the other in it."""

    def bands(self, height: int | None = None) -> Iterator[tuple[Window, Image]]:
        """Joined across the whole width, and if `height` is given, down to that."""
        band = Window(0, 0, 0, 0)
        for window, part in self.parts:
            if window.top == band.bottom:
                band = Window(window.top, height or window.bottom, 0, self.image.shape[1])
                if band == window:
                    yield window, part
                    continue
                joined = empty_like(part, band.shape)
            paste(part, joined, window.inside(band))
            if (window.bottom, window.right) == (band.bottom, band.right):
                yield band, joined

    @property
    def is_tiled(self) -> bool:
        return is_tiled(self.image)

    def strips(self, rows: int) -> Iterator[Image]:
        """Of the whole width, and all but the last of this height."""
        height, width = self.image.shape
        for window, band in self.bands():
            for strip in covering(window, (rows, width), (height, width)):
                shared = strip.overlap(window)
                part = band.read(shared.inside(window))
                if shared != strip:
                    if shared.top == strip.top:
                        joined = empty_like(part, strip.shape)
                    paste(part, joined, shared.inside(strip))
                if shared.bottom == strip.bottom:
                    yield part if shared == strip else joined

    def whole(self) -> Image:
        return next(self.bands(self.image.shape[0]))[1]


def empty_like(part: Image, shape: Shape) -> Image:
    mask = None if part.mask is None else np.empty((*shape, part.mask.shape[2]), part.mask.dtype)
    return Image(np.empty((*shape, part.channels), part.dtype), mask)


def paste(part: Image, into: Image, window: Window) -> None:
    into.pixels[window.slices] = part.pixels
    if into.mask is not None:
        into.mask[window.slices] = part.mask
