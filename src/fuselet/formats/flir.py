"""What FLIR's cameras add to a JPEG: the sensor's counts, often a photo, and how the one lies on the other."""

import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from fuselet.runtime.types import Array

PREFIX = b"FLIR\0"
COUNTS, PHOTO, PICTURE_IN_PICTURE = 0x01, 0x0E, 0x2A
HEADER = 32  # bytes before a record's picture
BLACK = 8  # levels, in a border after JPEG

Records = dict[int, bytes]


class View(NamedTuple):
    """Of the thermal camera, in the photo."""

    zoom: float
    """How many times narrower it is."""
    x: int
    y: int
    """From the photo's centre to its own, in the photo's pixels."""


def records_in(blocks: Iterable[bytes]) -> Records:
    """By kind, from a JPEG's APP1 blocks. Those that are cut off are left out."""
    data, found = b"".join(block[8:] for block in blocks if block.startswith(PREFIX)), {}
    with suppress(struct.error):
        order = ">" if 100 <= struct.unpack_from(">I", data, 20)[0] < 200 else "<"  # by the version
        index, count = struct.unpack_from(f"{order}II", data, 24)
        for number in range(count):
            kind, start, length = struct.unpack_from(f"{order}H10xII", data, index + 32 * number)
            if kind in (COUNTS, PHOTO, PICTURE_IN_PICTURE):
                found[kind] = data[start : start + length] if start + length <= len(data) else b""
    return found


def view_in(records: Records) -> View | None:
    with suppress(KeyError, struct.error):
        if 0.5 < (view := View(*struct.unpack_from("<f2h", records[PICTURE_IN_PICTURE]))).zoom < 10:
            return view
    return None


def counts_in(records: Records) -> Array:
    """(h, w, 1). A PNG's bytes are in either order, which `fusion/methods/infrared.py` tells apart."""
    record = records[COUNTS]
    if record[HEADER:].startswith(b"\x89PNG"):
        return _decoded(record)[..., :1]
    order = "<" if record[0] == 2 else ">"
    width, height = struct.unpack_from(f"{order}2H", record, 2)
    return np.frombuffer(record, f"{order}u2", width * height, HEADER).astype(np.uint16).reshape(height, width, 1)


def photo_in(records: Records) -> Array:
    """RGB."""
    pixels = _decoded(records[PHOTO])
    if pixels.shape[2] == 3 and records[PHOTO][HEADER:].startswith(b"\x89PNG"):
        return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    return pixels


def inside_border(photo: Array) -> tuple[slice, slice]:
    """Some cameras move and shrink their photo within a black frame. A night scene has no such straight edges."""
    is_lit = photo.max(axis=2) > BLACK
    rows, columns = (np.flatnonzero(is_lit.mean(axis=axis) > 0.5) for axis in (1, 0))
    if rows.size and columns.size:
        inside = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        if is_lit[inside].mean() > 0.9 and is_lit[inside].sum() > 0.995 * is_lit.sum():
            return inside
    return np.s_[0 : photo.shape[0], 0 : photo.shape[1]]


def _decoded(record: bytes) -> Array:
    import imagecodecs

    data = record[HEADER:]
    return np.atleast_3d(
        imagecodecs.png_decode(data) if data.startswith(b"\x89PNG") else imagecodecs.jpeg8_decode(data)
    )
