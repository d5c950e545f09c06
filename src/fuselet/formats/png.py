"""PNG. Its pixels come through imagecodecs, since libpng prints its errors under OpenImageIO."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fuselet.errors import InputError
from fuselet.formats import stills
from fuselet.formats.common import damaged, decoding
from fuselet.formats.tags import EXIF_PREFIX, exif_block, read_tags
from fuselet.image import Image, Meaning, colour
from fuselet.image.cicp import SRGB, code_points

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_CHUNKS = (b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM")
LONGEST_SIDE = 1_000_000  # for libpng
UNIT = 100_000  # of gAMA and cHRM


def open_images(path: Path) -> list[Image]:
    with decoding(path), path.open("rb") as file:
        chunks = dict(_leading_chunks(path, file))
        if max(struct.unpack_from(">II", chunks[b"IHDR"])) > LONGEST_SIDE:
            raise InputError(f"{path} is too large for a PNG, with a side of over {LONGEST_SIDE:,} pixels; use TIFF")
        (header,) = stills.headers(path, "png")
        header = replace(header, meaning=_meaning(chunks, header.meaning.profile, header.shape[2]))
    return [stills.image_of(path, header, partial(_decode, path), read_tags(path, "png"))]


def add_metadata(path: Path, image: Image) -> None:
    """Put our chunks after the header, in place of any EXIF, text or colour description there."""
    profile, cicp = colour.profile_of(image.meaning, image.channels), image.meaning.cicp
    added = [(b"eXIf", exif_block(image).removeprefix(EXIF_PREFIX))]
    if image.tags.xmp:
        added.append((b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + image.tags.xmp))
    if profile:
        added.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)))
    if cicp and code_points(cicp) != SRGB:
        added.append((b"cICP", bytes([*code_points(cicp), 0, 1])))  # RGB, in full range
    dropped = (b"eXIf", b"tEXt", *(COLOUR_CHUNKS if profile else ()))
    with path.open("rb+") as file:
        kept = [(kind, body) for kind, body in _leading_chunks(path, file) if kind not in dropped]
        rest = file.read()
        file.seek(len(SIGNATURE))
        for kind, body in kept + added:
            file.write(struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body)))
        file.write(rest)
        file.truncate()


def _leading_chunks(path: Path, file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Those before the pixels, where the file is left. A bad checksum counts only if the picture needs the chunk."""
    if file.read(len(SIGNATURE)) != SIGNATURE:
        raise damaged(path)
    while (head := file.read(8))[4:] != b"IDAT":
        (size, kind), left = struct.unpack(">I4s", head), path.stat().st_size - file.tell()
        if size > left or not kind.isalpha():
            raise damaged(path)
        body = file.read(size)
        if zlib.crc32(kind + body) == int.from_bytes(file.read(4)):
            yield kind, body
        elif kind[:1].isupper() or kind in (b"tRNS", *COLOUR_CHUNKS):
            raise damaged(path)
    file.seek(-8, 1)


def _meaning(chunks: dict[bytes, bytes], profile: bytes, channels: int) -> Meaning:
    """By the first kind of description that is there, in the standard's order."""
    if b"cICP" in chunks:
        return colour.described(profile, (chunks[b"cICP"][0], chunks[b"cICP"][1]))
    if profile or b"sRGB" in chunks:
        return colour.described(profile, None if profile else SRGB)
    gamma = int.from_bytes(chunks.get(b"gAMA", b""))
    points = np.frombuffer(chunks.get(b"cHRM", b""), ">u4") / UNIT
    return Meaning(profile=colour.custom_profile(channels, points.tolist(), UNIT / gamma if gamma else None))


def _decode(path: Path) -> Image:
    import imagecodecs

    with decoding(path):
        pixels = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
    return stills.without_alpha(pixels, {2: 1, 4: 3}.get(pixels.shape[2]))
