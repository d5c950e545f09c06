"""Ordinary picture files: headers by OpenImageIO, and pixels too except for JPEG."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import OpenImageIO as oiio

from fuselet.formats.frame import Frame, Metadata, damaged
from fuselet.runtime.kernel import Array

DTYPES = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "uint": "uint32"}


def open_frames(path: Path, kind: str) -> list[Frame]:
    with _opened(path, kind) as file:
        spec = file.spec()
    orientation = spec.get_int_attribute("Orientation", 1)
    shape = (spec.width, spec.height) if 5 <= orientation <= 8 else (spec.height, spec.width)
    dtype = np.dtype(DTYPES.get(str(spec.format), str(spec.format)))
    decode = partial(_decode, path, kind, orientation)
    return [Frame(path, str(path), shape, spec.nchannels, dtype, Metadata(), decode)]


def upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation."""
    pixels = pixels.swapaxes(0, 1) if 5 <= orientation <= 8 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    file = oiio.ImageInput.open(str(path), hints)
    if file is None:
        oiio.geterror()  # or it is printed at exit
        raise damaged(path)
    try:
        yield file
    finally:
        file.geterror()
        file.close()


def _decode(path: Path, kind: str, orientation: int) -> Array:
    if kind == "jpeg":  # OpenImageIO would accept one that is cut off
        flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels is not None and pixels.ndim == 3 else pixels
    else:
        with _opened(path, kind) as file:
            pixels = file.read_image("unknown")
    if pixels is None:
        raise damaged(path)
    return upright(np.atleast_3d(pixels), orientation)
