"""EXIF and XMP: what passes from a source to the result, and how it is put there."""

import io
import re
import struct
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from PIL.ExifTags import Base as Tag
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from fuselet.formats.common import SOFTWARE
from fuselet.formats.directories import BYTE, EMPTY_TIFF, GROUPS, RATIONAL, SHORT, Directory, Entry, Tiff, text
from fuselet.image import Image, Tags

KEPT = (Tag.Artist, Tag.Copyright, Tag.DateTime, Tag.ImageDescription, Tag.Make, Tag.Model, *GROUPS)
# These describe the source's own pixels, or point to places in its file.
STALE = (Tag.ExifImageWidth, Tag.ExifImageHeight, Tag.MakerNote, Tag.CFAPattern, Tag.ExifInteroperabilityOffset)
MACHINE_TEXT = (b"<?xml", b"ImageJ=", b"{")
HEADERS: dict[str, Any] = {"jpeg": JpegImageFile, "png": PngImageFile, "webp": WebPImageFile}
XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))\d""")
EXIF_PREFIX = b"Exif\0\0"


def read_tags(path: Path, kind: str) -> Tags:
    """EXIF and XMP. Those that cannot be parsed are dropped, since the picture may still be whole."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        if kind in HEADERS:
            info = HEADERS[kind](file).info
            return from_blocks(info.get("exif"), info.get("xmp"))[0]
        if kind == "tiff":
            return _from_tiff(file, None)[0]
    return Tags()


def from_blocks(exif: bytes | None, xmp: bytes | None) -> tuple[Tags, int]:
    """With the orientation."""
    return _from_tiff(io.BytesIO((exif or EMPTY_TIFF).removeprefix(EXIF_PREFIX)), xmp)


def _from_tiff(file: BinaryIO, xmp: bytes | None) -> tuple[Tags, int]:
    tags = Tiff.of(file).read((*KEPT, Tag.Software, Tag.Orientation, Tag.XMLPacket), STALE)
    data = {tag: entry.data for tag, entry in tags.items() if isinstance(entry, Entry)}
    kept = {
        tag: entry for tag, entry in tags.items() if tag in KEPT and not data.get(tag, b"").startswith(MACHINE_TEXT)
    }
    upright_xmp = XMP_ORIENTATION.sub(rb"\g<1>1", xmp or data.get(Tag.XMLPacket, b""))
    found = Tags(exif=kept, xmp=upright_xmp, is_output=tags.get(Tag.Software) == text(SOFTWARE))
    return found, int.from_bytes(data.get(Tag.Orientation, b"\1"), "little")


def exif_block(image: Image) -> bytes:
    tags: Directory = dict(image.tags.exif) | {Tag.Software: text(SOFTWARE)}
    if image.geometry.dpi:
        across, down = (
            Entry(RATIONAL, struct.pack("<II", min(round(dpi * 100), 2**32 - 1), 100)) for dpi in image.geometry.dpi
        )
        tags |= {Tag.XResolution: across, Tag.YResolution: down, Tag.ResolutionUnit: Entry(SHORT, b"\2\0")}
    Tiff.of(block := io.BytesIO(EMPTY_TIFF)).add(tags)
    return EXIF_PREFIX + block.getvalue()


def add_to_png(path: Path, image: Image) -> None:
    """Put our chunks after the header, in place of any EXIF or text there."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    data, start, kept = memoryview(path.read_bytes()), 8, []
    while (kind := bytes(data[start + 4 : start + 8])) != b"IDAT":
        end = start + 12 + struct.unpack_from(">I", data, start)[0]
        kept += [] if kind in (b"eXIf", b"tEXt") else [data[start:end]]
        start = end
    added = chunk(b"eXIf", exif_block(image).removeprefix(EXIF_PREFIX))
    added += chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + image.tags.xmp) if image.tags.xmp else b""
    with path.open("wb") as file:
        file.writelines([data[:8], *kept, added, data[start:]])


def add_to_tiff(path: Path, image: Image) -> None:
    tags: Directory = dict(image.tags.exif) | ({Tag.XMLPacket: Entry(BYTE, image.tags.xmp)} if image.tags.xmp else {})
    if tags:
        with path.open("rb+") as file:
            Tiff.of(file).add(tags)
