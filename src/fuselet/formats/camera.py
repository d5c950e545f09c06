"""What cameras and phones write besides JPEG: RAW, HEIC and AVIF."""

import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fuselet.errors import from_extra
from fuselet.formats import stills
from fuselet.formats.common import damaged, decoding, in_file
from fuselet.formats.tags import from_blocks, read_tags
from fuselet.image import Image, Meaning, Stored
from fuselet.runtime.limits import check_size

RAW_SUFFIXES = frozenset(
    f".{name}" for name in "3fr arw cr2 cr3 crw dng erf iiq mrw nef nrw orf pef raf rw2 rwl sr2 srw".split()
)
SRGB_CURVE = (2.4, 12.92)


def open_raw(path: Path) -> list[Image]:
    rawpy = from_extra("rawpy", "camera", f"{path}, a camera RAW file,")
    with decoding(path), rawpy.RawPy() as raw:
        raw.open_file(str(path))
        sizes = raw.sizes
    tags = replace(read_tags(path, "tiff"), xmp=b"")  # most RAW formats keep their EXIF as TIFF does
    shape = (sizes.width, sizes.height) if sizes.flip & 4 else (sizes.height, sizes.width)
    return [in_file(path, Stored((*shape, 3), np.dtype(np.uint16), partial(_decode_raw, path, None)), tags=tags)]


def with_one_white_balance(images: Sequence[Image]) -> list[Image]:
    """RAW frames all take the white balance that the camera chose for the middle one."""
    raw = [image for image in images if getattr(image.pixels.decode, "func", None) is _decode_raw]
    if not raw:
        return list(images)
    import rawpy

    with decoding(path := raw[len(raw) // 2].tags.path), rawpy.imread(str(path)) as model:
        balance = model.camera_whitebalance if model.camera_whitebalance[0] > 0 else model.daylight_whitebalance
    pixels = {image: replace(image.pixels, decode=partial(_decode_raw, image.tags.path, balance)) for image in raw}
    return [replace(image, pixels=pixels.get(image, image.pixels)) for image in images]


def _decode_raw(path: Path, balance: list[float] | None) -> Image:
    import rawpy

    with decoding(path), rawpy.imread(str(path)) as raw:
        # Nothing here depends on the picture, so every frame gets the same brightness.
        fixed: dict[str, Any] = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": SRGB_CURVE}
        return Image(np.atleast_3d(raw.postprocess(user_wb=balance, output_bps=16, **fixed)))


def open_heic(path: Path) -> list[Image]:
    heif = from_extra("pi_heif", "camera", f"{path}, a HEIC file,")
    with decoding(path):
        file = heif.open_heif(path, convert_hdr_to_8bit=False)
        tags, _ = from_blocks(file.info.get("exif"), file.info.get("xmp"))  # it is decoded upright
    colours, _, bits = file.mode.partition(";")
    dtype = np.dtype(np.uint16 if bits else np.uint8)
    pixels = Stored((*file.size[::-1], 3 if "RGB" in colours else 1), dtype, partial(_decode_heic, path))
    return [in_file(path, pixels, tags=tags, meaning=Meaning(profile=file.info.get("icc_profile") or b""))]


def _decode_heic(path: Path) -> Image:
    import pi_heif

    with decoding(path):
        file = pi_heif.open_heif(path, convert_hdr_to_8bit=False)
        pixels = np.atleast_3d(np.array(file))
    return stills.without_alpha(pixels, pixels.shape[2] - 1 if file.has_alpha else None, file.premultiplied_alpha)


def open_avif(path: Path) -> list[Image]:
    """OpenCV cannot read a header alone, so the picture is decoded here, once its stated size has been checked."""
    data = path.read_bytes()
    header = data[: data.find(b"mdat")]
    for box in re.finditer(rb"ispe....(.{8})", header, re.DOTALL):
        check_size(path, struct.unpack(">II", box[1])[::-1])
    with decoding(path):
        pixels, kinds, blocks = cv2.imdecodeWithMetadata(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise damaged(path)
    found = {int(kind): block.tobytes() for kind, block in zip(np.ravel(kinds), blocks, strict=True)}
    tags, orientation = from_blocks(found.get(cv2.IMAGE_METADATA_EXIF), found.get(cv2.IMAGE_METADATA_XMP))
    if pixels.dtype == np.uint16:  # 10 or 12 bits, as the codec's configuration says
        bits = 12 if header[header.index(b"av1C") + 6] & 0x20 else 10
        pixels = np.rint(pixels * np.float32(65535 / (2**bits - 1))).astype(np.uint16)
    if turns := re.search(rb"\0\0\0\x09irot(.)", header, re.DOTALL):
        orientation = (1, 8, 3, 6)[turns[1][0] & 3]
    pixels = np.atleast_3d(pixels) if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    image = stills.without_alpha(stills.upright(pixels, orientation), 3 if pixels.shape[2] == 4 else None)
    meaning = Meaning(profile=found.get(cv2.IMAGE_METADATA_ICCP, b""))
    return [in_file(path, Stored(image.pixels.shape, image.dtype, lambda: image), tags=tags, meaning=meaning)]
