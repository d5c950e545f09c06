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
from fuselet.formats.blocks import Blocks
from fuselet.formats.common import damaged, decoding
from fuselet.formats.deflating import deflated
from fuselet.formats.tags import EXIF_PREFIX, exif_block, read_tags
from fuselet.image import Array, Image, Meaning, colour
from fuselet.image.cicp import SRGB, code_points
from fuselet.runtime.threads import Workers

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_CHUNKS = (b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM")
LONGEST_SIDE = 1_000_000  # for libpng
INCH, FROM_LEFT, STRIP_BYTES = 0.0254, 1, 1 << 18  # in metres; the filter of each line; what is packed at once
UNIT = 100_000  # of gAMA and cHRM


def open_images(path: Path) -> list[Image]:
    with decoding(path), path.open("rb") as file:
        chunks = dict(_leading_chunks(path, file))
        if max(struct.unpack_from(">II", chunks[b"IHDR"])) > LONGEST_SIDE:
            raise InputError(f"{path} is too large for a PNG, with a side of over {LONGEST_SIDE:,} pixels; use TIFF")
        (header,) = stills.headers(path, "png")
        header = replace(header, meaning=_meaning(chunks, header.meaning.profile, header.shape[2]))
    return [stills.image_of(path, header, partial(_decode, path), read_tags(path, "png"))]


def write(path: Path, blocks: Blocks, workers: Workers) -> None:
    """Run lengths of left differences: as small as libpng's default on photographs, and 14 times as fast."""
    image = blocks.image
    (height, width), channels, size = image.shape, image.channels + blocks.has_mask, image.dtype.itemsize
    profile, cicp, dpi = colour.profile_of(image.meaning, image.channels), image.meaning.cicp, image.geometry.dpi
    kind = 2 * (image.channels == 3) + 4 * blocks.has_mask
    chunks = {b"IHDR": struct.pack(">IIBB3x", width, height, 8 * size, kind)}
    chunks[b"eXIf"] = exif_block(image).removeprefix(EXIF_PREFIX)
    if dpi and max(dpi) < 2**31 * INCH:
        chunks[b"pHYs"] = struct.pack(">IIB", *(round(own / INCH) for own in dpi), 1)
    if image.tags.xmp:
        chunks[b"iTXt"] = b"XML:com.adobe.xmp\0\0\0\0\0" + image.tags.xmp
    if profile:
        chunks[b"iCCP"] = b"ICC profile\0\0" + zlib.compress(profile)
    if cicp and code_points(cicp) != SRGB:
        chunks[b"cICP"] = bytes([*code_points(cicp), 0, 1])  # RGB, in full range

    def filtered(strip: Image) -> Array:
        samples = strip.pixels if strip.mask is None else np.dstack([strip.pixels, strip.mask])
        rows, step = (
            np.ascontiguousarray(samples, f">u{size}").view(np.uint8).reshape(len(samples), -1),
            channels * size,
        )
        lines = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
        lines[:, 0], lines[:, 1 : 1 + step] = FROM_LEFT, rows[:, :step]
        np.subtract(rows[:, step:], rows[:, :-step], lines[:, 1 + step :])
        return lines

    def chunk(name: bytes, body: bytes) -> list[bytes]:
        return [len(body).to_bytes(4), name, body, zlib.crc32(body, zlib.crc32(name)).to_bytes(4)]

    start, checksum = zlib.compress(b"", 1)[:2], 1
    strips = blocks.strips(max(STRIP_BYTES // (width * channels * size), 1))
    with path.open("wb") as file:
        file.writelines([SIGNATURE, *(own for name, body in chunks.items() for own in chunk(name, body))])
        for lines, packed in deflated(filtered, strips, workers, zlib.Z_RLE):
            checksum = zlib.adler32(lines, checksum)
            file.writelines(chunk(b"IDAT", start + packed + (b"" if lines else checksum.to_bytes(4))))
            start = b""
        file.writelines(chunk(b"IEND", b""))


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
