"""Pixels that exist only a window at a time: files larger than memory, and results not yet made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuselet.image.scratch import Scratch, Spilled
from fuselet.image.windows import Shape, Window, tile_rows, tiles
from fuselet.runtime.threads import Workers, shared
from fuselet.runtime.types import Array

Pixels = Any  # an array or a `Lazy`; code that only slices it by rows and columns serves both

TILE = (512, 1024)
DERIVED_TILE = (256, 512)


@dataclass(frozen=True, eq=False)
class Lazy:
    shape: tuple[int, ...]
    """(H, W, C), or for a map (H, W)."""
    dtype: np.dtype[Any]
    read: Callable[[Window], Array]
    """Has no side effects, and may run on any thread or machine."""
    tile: Shape = TILE
    """The largest window that is quick to ask for."""
    multiple: int = 1
    """Windows are quickest if they start at a multiple of this."""
    margin: int = 0
    """How far around a window it has to work."""
    scratch: Scratch | None = None
    """Where to keep whatever is costly to make from it."""

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Array:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        return self.read(Window(*rows.indices(self.shape[0])[:2], *columns.indices(self.shape[1])[:2]))


def windows_of(image: Pixels) -> list[Window]:
    tile, multiple = (image.tile, image.multiple) if isinstance(image, Lazy) else (TILE, 1)
    return tiles(image.shape[:2], tile, multiple)


def in_memory(image: Pixels, workers: Workers | None = None) -> Pixels:
    """As an array. None stays None."""
    if not isinstance(image, Lazy):
        return image
    out = np.empty(image.shape, image.dtype)

    def fill(window: Window) -> None:
        out[window.slices] = image.read(window)

    (workers.map if workers else shared)(fill, windows_of(image))
    return out


def derived(read: Callable[[Window], Array], shape: tuple[int, ...], dtype: Any, inputs: Sequence[Pixels]) -> Pixels:
    """Costly pixels. They are made now if their inputs are in memory, and otherwise when they are asked for."""
    if not any(isinstance(one, Lazy) for one in inputs):
        return in_memory(Lazy(shape, np.dtype(dtype), read, DERIVED_TILE, DERIVED_TILE[0]))
    if not (scratch := scratch_of(*inputs)):
        return Lazy(shape, np.dtype(dtype), read)
    spilled = Spilled(lambda tile: [read(tile)], (shape[0], shape[1]), DERIVED_TILE, scratch)
    return Lazy(shape, np.dtype(dtype), lambda window: spilled(window)[0], scratch=scratch)


def scratch_of(*images: Pixels) -> Scratch | None:
    return next((image.scratch for image in images if isinstance(image, Lazy) and image.scratch), None)


def mapped(function: Callable[..., Array], *images: Pixels) -> Pixels:
    """The same for a function of single pixels, from (h, w, C) arrays to one."""
    if not any(isinstance(image, Lazy) for image in images):
        return function(*images)

    def read(window: Window) -> Array:
        return function(*(image[window.slices] for image in images))

    sample = read(Window(0, 1, 0, 1))
    return Lazy((*images[0].shape[:2], sample.shape[2]), sample.dtype, read, scratch=scratch_of(*images))


def filtered(function: Callable[[Array], Array], image: Pixels, margin: int = 0) -> Lazy:
    """A function that keeps an image's shape and type, and looks no further around than the margin."""

    def read(window: Window) -> Array:
        wide = window.grown(margin, image.shape[:2])
        return function(image[wide.slices])[window.inside(wide).slices]

    return Lazy(image.shape, image.dtype, read, margin=margin, scratch=scratch_of(image))


def part_of(image: Pixels, window: Window) -> Pixels:
    if not isinstance(image, Lazy):
        return image[window.slices]
    return replace(
        image, shape=(*window.shape, *image.shape[2:]), read=lambda own: image.read(own.shifted(*window.corner))
    )


def subsampled(image: Pixels, step: int) -> Array:
    """Each `step`th pixel of each `step`th row."""
    if not isinstance(image, Lazy):
        return image[::step, ::step]
    rows = tile_rows((image.shape[0], image.shape[1]), image.tile, step)
    return np.vstack([np.hstack([image.read(window)[::step, ::step].copy() for window in row]) for row in rows])


def pieces(image: Pixels) -> Iterator[Array]:
    return (image[window.slices] for window in windows_of(image))
