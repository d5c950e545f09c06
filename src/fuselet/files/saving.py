"""From a job's result to its file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuselet.files.destination import atomic, atomic_store
from fuselet.files.options import Options
from fuselet.formats import zarr_writing
from fuselet.formats.blocks import TILE, Blocks, is_tiled
from fuselet.formats.writing import TIFF, ZARR, format_of, write
from fuselet.image import Array, Image, Lazy, Pixels, Window
from fuselet.image.lazy import in_memory, windows_of
from fuselet.image.samples import opaque
from fuselet.runtime import progress
from fuselet.runtime.threads import Workers

MANY_TILES = 200  # fewer need no progress bar


def save(output: Path, time_points: Sequence[Image], options: Options, workers: Workers | None = None) -> None:
    """A lazy image is written as it is made. Its mask runs from 0 to 1."""
    image, workers = time_points[0], workers or Workers(1)
    if format_of(output) is ZARR:
        with atomic_store(output) as hidden:
            zarr_writing.write(hidden, time_points, workers)
        return
    if len(time_points) > 1:
        masks = [np.ones((*own.shape, 1), np.float32) if own.mask is None else own.mask for own in time_points]
        mask = None if all(own.mask is None for own in time_points) else np.vstack(masks)
        image = replace(image, pixels=np.vstack([in_memory(own.pixels) for own in time_points]), mask=mask)
    is_geo = format_of(output) is TIFF and image.geometry.place is not None
    has_mask = image.mask is not None if is_geo else image.meaning.has_alpha
    image = image if has_mask else replace(image, mask=None)

    def read(window: Window) -> tuple[Window, Image]:
        part = image.read(window)
        return window, part if is_geo or not has_mask else Image(part.pixels, _as_alpha(part.mask, part.pixels))

    windows = _windows(image.pixels, is_tiled(image))
    parts = workers.distribute(read, windows)
    shown = progress.track(parts, "writing", len(windows)) if len(windows) > MANY_TILES else parts
    encoding = replace(options.encoding, cog=options.cog and is_geo)
    with atomic(output, options.overwrite) as hidden:
        write(hidden, Blocks(image, has_mask, shown, len(time_points)), encoding, workers)


def _windows(image: Pixels, in_tiles: bool) -> list[Window]:
    if not isinstance(image, Lazy):
        return [Window.whole(image.shape[:2])]
    if in_tiles:
        image = replace(image, tile=(max(image.tile[0], TILE), image.tile[1]), multiple=TILE)
    return windows_of(image)


def _as_alpha(mask: Array | None, pixels: Array) -> Array:
    opacity = np.ones((*pixels.shape[:2], 1), np.float32) if mask is None else mask.max(axis=2, keepdims=True)
    scaled = opacity * np.float64(opaque(pixels.dtype))
    return (scaled if pixels.dtype.kind == "f" else np.rint(scaled)).astype(pixels.dtype)
