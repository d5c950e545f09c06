"""Pixels that are still in a file, or in a Dask array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuselet.image.arrays import as_image
from fuselet.image.image import Image, Statistics
from fuselet.image.lazy import Lazy, windows_of
from fuselet.image.samples import native, opacity_of
from fuselet.image.scratch import Scratch, Spilled
from fuselet.image.windows import Shape, Window, covering
from fuselet.runtime.memory import empty
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array


@dataclass(frozen=True)
class WindowDecoder:
    decode: Callable[[Window], Image]
    tile: Shape | None
    """The windows that are best decoded at once; None if any is as cheap to read again as a copy would be."""
    piece: Shape | None = None
    """If the whole is best decoded by several threads: in windows of this size."""

    def __call__(self, window: Window) -> Image:
        return self.decode(window)


@dataclass(frozen=True, eq=False)
class Stored:
    """Each decoder gives an image of just pixels and mask: alpha in the pixels' type, or booleans for nodata."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    decode: Callable[[], Image]
    decode_window: WindowDecoder | None = None
    """If the file allows that."""
    by_window: bool = False
    """Whether it is to be read so. The memory plan decides that."""
    scratch: Scratch | None = None
    """Where to keep it once it is decoded, if not in memory."""

    @property
    def tile(self) -> Shape | None:
        """As in `WindowDecoder`."""
        return self.decode_window.tile if self.decode_window else (self.shape[0], self.shape[1])


def loaded(image: Image, workers: Workers | None = None) -> Image:
    """With pixels that can be read, and with its mask."""
    stored = image.pixels
    if not isinstance(stored, Stored):
        return image
    if stored.by_window:
        return _scanned(image, _window_decoder(stored), workers or Workers(1))
    decoded = _in_pieces(stored, workers) if workers else stored.decode()
    return as_image(_with_alpha_of(decoded, replace(image, pixels=decoded.pixels, mask=decoded.mask)), image.name)


def all_loaded(images: Sequence[Image], workers: Workers) -> list[Image]:
    """The threads share whole images, or else each one's windows."""
    stored = [image.pixels for image in images if isinstance(image.pixels, Stored)]
    are_split = all(own.decode_window and (own.by_window or own.decode_window.piece) for own in stored)
    if not workers.is_cluster and not are_split:
        return workers.map(loaded, images)
    return [loaded(image, workers) for image in images]


def _in_pieces(stored: Stored, workers: Workers) -> Image:
    decode, shape = stored.decode_window, (stored.shape[0], stored.shape[1])
    if not (decode and decode.piece):
        return stored.decode()
    corner = decode(Window(0, 1, 0, 1))
    pixels = empty(stored.shape, corner.dtype)
    mask = None if corner.mask is None else empty((*shape, corner.mask.shape[2]), corner.mask.dtype)

    def fill(window: Window) -> None:
        part = decode(window)
        pixels[window.slices] = part.pixels
        if mask is not None:
            mask[window.slices] = part.mask

    workers.map(fill, covering(Window.whole(shape), decode.piece, shape))
    return Image(pixels, mask)


def _window_decoder(stored: Stored) -> Callable[[Window], Image]:
    shape, decode = (stored.shape[0], stored.shape[1]), stored.decode_window
    if not stored.scratch or not stored.tile:
        return decode or stored.decode().read

    def layers(window: Window) -> list[Array]:
        part = decode(window) if decode else stored.decode()
        return [native(own) for own in (part.pixels, part.mask) if own is not None]

    spilled = Spilled(layers, shape, stored.tile, stored.scratch)
    return lambda window: Image(*spilled(window))  # type: ignore[arg-type]


def _with_alpha_of(decoded: Image, image: Image) -> Image:
    return image.with_meaning(has_alpha=decoded.mask is not None and decoded.mask.dtype != bool)


def _scanned(image: Image, decode: Callable[[Window], Image], workers: Workers) -> Image:
    def look(window: Window) -> tuple[Statistics, int]:
        found = as_image(decode(window), image.name)
        return Statistics(found.range, found.is_grey), 0 if found.mask is None else found.mask.shape[2]

    def opacity(window: Window) -> Array:
        mask = as_image(decode(window), image.name).mask
        return np.broadcast_to(np.float32(1) if mask is None else opacity_of(mask), (*window.shape, max(masks)))

    corner = decode(Window(0, 1, 0, 1))
    pixels = Lazy((*image.shape, corner.channels), native(corner.pixels).dtype, lambda own: native(decode(own).pixels))
    pixels = replace(pixels, scratch=image.pixels.scratch)
    parts, masks = zip(*workers.distribute(look, windows_of(pixels)), strict=True)
    ends = [end for part in parts for end in part.range or ()]
    statistics = Statistics((min(ends), max(ends)) if ends else None, all(part.is_grey for part in parts))
    mask = (
        Lazy((*image.shape, max(masks)), np.dtype(np.float32), opacity, scratch=pixels.scratch) if any(masks) else None
    )
    return _with_alpha_of(corner, replace(image, pixels=pixels, mask=mask, statistics=statistics))
