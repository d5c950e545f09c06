"""Plain TIFF pages, a window at a time."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fuselet.formats.microscopy import require_codec
from fuselet.formats.segments import LARGEST, Segments
from fuselet.formats.stills import without_alpha
from fuselet.image import Image, Window

RAW_ROWS = 64  # uncompressed pixels can be cut anywhere


def window_decoder(path: Path, page: Any) -> Segments | None:
    """None for a page that can only be read whole."""
    is_rgb = page.photometric.name == "RGB" or (page.photometric.name == "YCBCR" and page.compression.name == "JPEG")
    shape = page.imagelength, page.imagewidth
    if (
        not (is_rgb or page.photometric.name == "MINISBLACK")
        or page.bitspersample != 8 * page.dtype.itemsize
        or page.tags.valueof(274, 1) != 1
    ):
        return None
    strip = RAW_ROWS if page.is_final else page.rowsperstrip, shape[1]
    segment = (page.tilelength, page.tilewidth) if page.is_tiled else strip
    if segment[0] * segment[1] * page.samplesperpixel * page.dtype.itemsize > LARGEST:
        return None
    return Segments(path, shape, segment, partial(_Page, path.absolute(), page.index), _Page.read)


class _Page:
    def __init__(self, path: Path, index: int) -> None:
        self.file = tifffile.TiffFile(path)
        self.page: Any = self.file.pages[index]
        require_codec(path, self.page)

    def __del__(self) -> None:
        self.file.close()

    def read(self, window: Window) -> Image:
        page = self.page
        planes = [self._plane(plane, window) for plane in range(page.shaped[0])]
        pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        kinds = [int(kind) for kind in page.extrasamples]  # 1 is premultiplied alpha, and 2 straight
        alpha = next((page.samplesperpixel - len(kinds) + k for k, kind in enumerate(kinds) if kind), None)
        return without_alpha(pixels, alpha, 1 in kinds)

    def _plane(self, plane: int, window: Window) -> Any:
        page, handle = self.page, self.file.filehandle
        if page.is_final and not page.is_tiled:
            row = page.imagewidth * page.shaped[-1]
            handle.seek(page.dataoffsets[0] + (plane * page.imagelength + window.top) * row * page.dtype.itemsize)
            return handle.read_array(page.dtype.newbyteorder(self.file.byteorder), window.shape[0] * row).reshape(
                *window.shape, -1
            )
        height, width = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        down, across = -(-page.imagelength // height), -(-page.imagewidth // width)
        index = (plane * down + window.top // height) * across + window.left // width
        if not page.databytecounts[index]:  # left out, as empty tiles of a slide are
            return np.zeros((*window.shape, page.shaped[-1]), page.dtype)
        handle.seek(page.dataoffsets[index])
        stored = handle.read(page.databytecounts[index])  # first, since making the decoder can move the handle
        return page.decode(stored, index, jpegtables=page.jpegtables)[0][0]
