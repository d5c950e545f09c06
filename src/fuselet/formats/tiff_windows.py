"""Plain TIFF pages, a window at a time."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fuselet.formats.common import decoding
from fuselet.formats.segments import LARGEST, Segments, whole_segments
from fuselet.formats.stills import upright, without_alpha
from fuselet.image import Image, Shape, Window
from fuselet.image.stored import WindowDecoder


def window_decoder(path: Path, page: Any) -> WindowDecoder | None:
    """None for a page that can only be read whole."""
    is_rgb = page.photometric.name == "RGB" or (page.photometric.name == "YCBCR" and page.compression.name == "JPEG")
    if not (is_rgb or page.photometric.name == "MINISBLACK") or page.bitspersample != 8 * page.dtype.itemsize:
        return None
    shape, orientation = (page.imagelength, page.imagewidth), int(page.tags.valueof("Orientation", 1))
    segment = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, shape[1])
    read: Callable[[Window], Image]
    if page.is_final and not page.is_tiled:
        dtype = page.dtype.newbyteorder(page.parent.byteorder)
        read = partial(_mapped, path.absolute(), page.dataoffsets[0], (page.shaped[0], *page.shaped[2:]), dtype)
    elif math.prod(segment) * page.samplesperpixel * page.dtype.itemsize <= LARGEST:
        read = Segments(path, shape, segment, partial(_Page, path.absolute(), page.index), _Page.read)
    else:
        return None
    kinds = [int(kind) for kind in page.extrasamples]  # 1 is premultiplied alpha, and 2 straight
    alpha = next((page.samplesperpixel - len(kinds) + k for k, kind in enumerate(kinds) if kind), None)
    decode = partial(_upright_window, read, shape, orientation, alpha, 1 in kinds)
    is_cheap = page.compression == 1 and (page.is_final or page.is_tiled)
    tile = None if is_cheap else whole_segments(segment)
    tile = tile[::-1] if tile and orientation >= 5 else tile
    return WindowDecoder(decode, tile)


def _upright_window(
    read: Callable[[Window], Image], shape: Shape, orientation: int, alpha: int | None, premultiplied: bool,
    window: Window,
) -> Image:  # fmt: skip
    rows, columns = (
        upright(axis, orientation)[window.slices] for axis in np.broadcast_arrays(*np.indices(shape, sparse=True))
    )
    (top, bottom), (left, right) = (sorted((int(own[0, 0]), int(own[-1, -1]))) for own in (rows, columns))
    pixels = read(Window(top, bottom + 1, left, right + 1)).pixels
    return without_alpha(upright(pixels, orientation), alpha, premultiplied)


def _mapped(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], window: Window) -> Image:
    """Of (planes, H, W, samples) that lie in the file as they will be used. It is mapped only for this moment."""
    with decoding(path):
        planes = np.memmap(path, dtype, "r", offset, shape)
    return Image(np.concatenate([np.asarray(plane[window.slices]) for plane in planes], axis=2))


class _Page:
    def __init__(self, path: Path, index: int) -> None:
        self.file = tifffile.TiffFile(path)
        self.page: Any = self.file.pages[index]

    def __del__(self) -> None:
        self.file.close()

    def read(self, window: Window) -> Image:
        planes = [self._plane(plane, window) for plane in range(self.page.shaped[0])]
        return Image(planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2))

    def _plane(self, plane: int, window: Window) -> Any:
        page, handle = self.page, self.file.filehandle
        height, width = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        down, across = -(-page.imagelength // height), -(-page.imagewidth // width)
        index = (plane * down + window.top // height) * across + window.left // width
        if not page.databytecounts[index]:  # left out, as empty tiles of a slide are
            return np.zeros((*window.shape, page.shaped[-1]), page.dtype)
        handle.seek(page.dataoffsets[index])
        stored = handle.read(page.databytecounts[index])  # first, since making the decoder can move the handle
        return page.decode(stored, index, jpegtables=page.jpegtables)[0][0]
