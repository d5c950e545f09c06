"""From a job's result to its file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fuselet.files.destination import atomic
from fuselet.files.options import Job
from fuselet.formats.blocks import TILE, Blocks, is_large
from fuselet.formats.frame import Metadata, Raster
from fuselet.formats.geo import rescaled
from fuselet.formats.writing import TIFF, format_of, write
from fuselet.runtime import progress
from fuselet.runtime.lazy import Lazy, Pixels, windows_of, with_channels
from fuselet.runtime.samples import full_scale, opaque
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Window

MANY_TILES = 200  # fewer need no progress bar


def save(
    job: Job,
    output: Path,
    image: Pixels,
    metadata: Metadata | None = None,
    mask: Pixels | None = None,
    alpha: bool = False,
    workers: Workers | None = None,
) -> None:
    """Write an array, or a lazy image as it is made. `mask` runs from 0 to 1; `alpha` says that it matters."""
    metadata, image = metadata or Metadata(), with_channels(image)
    is_geo = format_of(output) is TIFF and metadata.geo is not None
    if metadata.geo:
        gain = full_scale(image.dtype) / full_scale(metadata.geo.dtype)
        metadata = replace(metadata, geo=rescaled(metadata.geo, gain))
    has_mask = mask is not None if is_geo else alpha

    def read(window: Window) -> tuple[Window, Raster]:
        pixels, own = image[window.slices], None if mask is None or not has_mask else mask[window.slices]
        return window, Raster(pixels, own if is_geo or not has_mask else _as_alpha(own, pixels))

    windows = _windows(image)
    parts = (workers or Workers(1)).distribute(read, windows)
    shown = progress.track(parts, "writing", len(windows)) if len(windows) > MANY_TILES else parts
    with atomic(output, job.overwrite) as partial:
        write(partial, Blocks(image.shape, image.dtype, has_mask, shown), metadata, job.encoding())


def _windows(image: Pixels) -> list[Window]:
    if not isinstance(image, Lazy):
        return [Window.whole(image.shape[:2])]
    if is_large(image.shape):
        image = replace(image, tile=(max(image.tile[0], TILE), image.tile[1]), multiple=TILE)
    return windows_of(image)


def _as_alpha(mask: Array | None, pixels: Array) -> Array:
    opacity = np.ones((*pixels.shape[:2], 1), np.float32) if mask is None else mask.max(axis=2, keepdims=True)
    scaled = opacity * np.float64(opaque(pixels.dtype))
    return (scaled if pixels.dtype.kind == "f" else np.rint(scaled)).astype(pixels.dtype)
