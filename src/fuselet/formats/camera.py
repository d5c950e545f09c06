"""Camera RAW, through LibRaw."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats.common import decoding, in_file, utf8_name
from fuselet.formats.tags import read_tags
from fuselet.image import Image, Meaning, Stored
from fuselet.image.cicp import SRGB

RAW_SUFFIXES = frozenset(
    f".{name}" for name in "3fr arw cr2 cr3 crw dng erf iiq mrw nef nrw orf pef raf rw2 rwl sr2 srw".split()
)
SRGB_CURVE = (2.4, 12.92)


def open_raw(path: Path) -> list[Image]:
    with _raw(path) as raw:
        sizes = raw.sizes
    tags = replace(read_tags(path, "tiff"), xmp=b"")  # most RAW formats keep their EXIF as TIFF does
    shape = (sizes.width, sizes.height) if sizes.flip & 4 else (sizes.height, sizes.width)
    pixels = Stored((*shape, 3), np.dtype(np.uint16), partial(_decode_raw, path, None))
    return [in_file(path, pixels, tags=tags, meaning=Meaning(cicp=SRGB))]


def with_one_white_balance(images: Sequence[Image]) -> list[Image]:
    """RAW frames all take the white balance that the camera chose for the middle one."""
    raw = [image for image in images if getattr(getattr(image.pixels, "decode", None), "func", None) is _decode_raw]
    if not raw:
        return list(images)
    with _raw(raw[len(raw) // 2].tags.path) as model:
        balance = _white_balance(model)
    pixels = {image: replace(image.pixels, decode=partial(_decode_raw, image.tags.path, balance)) for image in raw}
    return [replace(image, pixels=pixels.get(image, image.pixels)) for image in images]


@contextmanager
def _raw(path: Path) -> Iterator[Any]:
    rawpy = from_extra("rawpy", "camera", f"{path}, a camera RAW file,")
    with decoding(path), utf8_name(path) as name, rawpy.RawPy() as raw:
        try:
            raw.open_file(name)
            yield raw
        except rawpy.LibRawFileUnsupportedError as error:
            raise InputError(f"{path} is not a RAW file of a supported camera; convert it to DNG or TIFF") from error


def _white_balance(raw: Any) -> list[float]:
    return raw.camera_whitebalance if raw.camera_whitebalance[0] > 0 else raw.daylight_whitebalance


def _decode_raw(path: Path, balance: list[float] | None) -> Image:
    with _raw(path) as raw:
        # Nothing here depends on the picture, so every frame gets the same brightness.
        fixed: dict[str, Any] = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": SRGB_CURVE}
        return Image(np.atleast_3d(raw.postprocess(user_wb=balance or _white_balance(raw), output_bps=16, **fixed)))
