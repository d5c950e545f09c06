"""Pixels that are still in a file, or in a Dask array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuselet.image.arrays import as_image
from fuselet.image.image import Image, Statistics
from fuselet.image.lazy import Lazy, windows_of
from fuselet.image.samples import native, opacity_of
from fuselet.image.windows import Window
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array


@dataclass(frozen=True, eq=False)
class Stored:
    """Each decoder gives an image of just pixels and mask: alpha in the pixels' type, or booleans for nodata."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    decode: Callable[[], Image]
    decode_window: Callable[[Window], Image] | None = None
    """If the file allows that."""
    by_window: bool = False
    """Whether it is to be read so, or failing that, whatever is made from it is to be made so."""


def loaded(image: Image, workers: Workers | None = None) -> Image:
    """With pixels that can be read, and with its mask."""
    stored = image.pixels
    if not isinstance(stored, Stored):
        return image
    if stored.by_window:
        return _scanned(image, stored.decode_window or stored.decode().read, workers or Workers(1))
    decoded = stored.decode()
    return as_image(_with_alpha_of(decoded, replace(image, pixels=decoded.pixels, mask=decoded.mask)), image.name)


def all_loaded(images: Sequence[Image], workers: Workers) -> list[Image]:
    """The threads share whole images, or else each one's windows."""
    stored = [image.pixels for image in images if isinstance(image.pixels, Stored)]
    if stored and not any(own.by_window for own in stored):
        return workers.map(loaded, images)
    return [loaded(image, workers) for image in images]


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
    parts, masks = zip(*workers.distribute(look, windows_of(pixels)), strict=True)
    ends = [end for part in parts for end in part.range or ()]
    statistics = Statistics((min(ends), max(ends)) if ends else None, all(part.is_grey for part in parts))
    mask = Lazy((*image.shape, max(masks)), np.dtype(np.float32), opacity) if any(masks) else None
    return _with_alpha_of(corner, replace(image, pixels=pixels, mask=mask, statistics=statistics))
