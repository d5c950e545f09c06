"""EXIF and XMP: what passes from a source to the result, and how it is put there."""

import io
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from fuselet.formats.common import SOFTWARE, naming
from fuselet.formats.directories import (
    BYTE,
    EMPTY_TIFF,
    GROUPS,
    RATIONAL,
    SHORT,
    UNDEFINED,
    Directory,
    Entry,
    Tiff,
    text,
)
from fuselet.image import Image, Tags, colour

KEPT = (Tag.Artist, Tag.Copyright, Tag.DateTime, Tag.ImageDescription, Tag.Make, Tag.Model, *GROUPS)
# These describe the source's own pixels, or point to places in its file.
STALE = (Tag.ExifImageWidth, Tag.ExifImageHeight, Tag.MakerNote, Tag.CFAPattern, Tag.ExifInteroperabilityOffset)
MACHINE_TEXT = (b"<?xml", b"ImageJ=", b"{")
HEADERS: dict[str, Any] = {"png": PngImageFile, "webp": WebPImageFile}
XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))\d""")
EXIF_PREFIX = b"Exif\0\0"


def read_tags(path: Path, kind: str) -> Tags:
    """EXIF and XMP. Those that cannot be parsed are dropped, since the picture may still be whole."""
    with naming(path, "read"), path.open("rb") as file, suppress(Exception):
        if kind in HEADERS:
            info = HEADERS[kind](file).info
            return from_blocks(info.get("exif"), info.get("xmp"))
        if kind == "tiff":
            return _from_tiff(file, None)
    return Tags()


def from_blocks(exif: bytes | None, xmp: bytes | None) -> Tags:
    with suppress(Exception):
        return _from_tiff(_as_file(exif), xmp)
    return _from_tiff(_as_file(None), xmp)


def orientation_in(exif: bytes | None) -> int:
    return int.from_bytes(_value(exif, Tag.Orientation), "little") or 1


def is_adobe_rgb(exif: bytes | None) -> bool:
    """Cameras say so by the name of a rule for exchanging files, and embed no profile."""
    is_srgb = _value(exif, Tag.ExifOffset, Tag.ColorSpace) == b"\1\0"
    return not is_srgb and _value(exif, Tag.ExifOffset, Tag.ExifInteroperabilityOffset, Tag.InteropIndex)[:3] == b"R03"


def _value(exif: bytes | None, *route: int) -> bytes:
    with suppress(Exception):
        return Tiff.of(_as_file(exif)).find(*route)
    return b""


def _as_file(exif: bytes | None) -> BinaryIO:
    return io.BytesIO((exif or EMPTY_TIFF).removeprefix(EXIF_PREFIX))


def _from_tiff(file: BinaryIO, xmp: bytes | None) -> Tags:
    tags = Tiff.of(file).read((*KEPT, Tag.Software, Tag.XMLPacket), STALE)
    data = {tag: entry.data for tag, entry in tags.items() if isinstance(entry, Entry)}
    kept = {
        tag: entry for tag, entry in tags.items() if tag in KEPT and not data.get(tag, b"").startswith(MACHINE_TEXT)
    }
    upright_xmp = XMP_ORIENTATION.sub(rb"\g<1>1", xmp or data.get(Tag.XMLPacket, b""))
    details = tags.get(Tag.ExifOffset)
    focal = details.get(Tag.FocalLengthIn35mmFilm) if isinstance(details, dict) else None
    length = int.from_bytes(focal.data[:2], "little") if isinstance(focal, Entry) else None
    return Tags(exif=kept, xmp=upright_xmp, focal_length=length, is_output=tags.get(Tag.Software) == text(SOFTWARE))


def _exif_of(image: Image) -> Directory:
    """It must not call a picture sRGB that was converted from that."""
    tags: Directory = dict(image.tags.exif)
    details, is_srgb = tags.get(Tag.ExifOffset), not image.meaning.colour_space
    if isinstance(details, dict) and Tag.ColorSpace in details and not is_srgb:
        tags[Tag.ExifOffset] = details | {Tag.ColorSpace: Entry(SHORT, b"\xff\xff")}
    return tags


def exif_block(image: Image) -> bytes:
    tags = _exif_of(image) | {Tag.Software: text(SOFTWARE)}
    if image.geometry.dpi:
        across, down = (
            Entry(RATIONAL, struct.pack("<II", min(round(dpi * 100), 2**32 - 1), 100)) for dpi in image.geometry.dpi
        )
        tags |= {Tag.XResolution: across, Tag.YResolution: down, Tag.ResolutionUnit: Entry(SHORT, b"\2\0")}
    Tiff.of(block := io.BytesIO(EMPTY_TIFF)).add(tags)
    return EXIF_PREFIX + block.getvalue()


def add_to_tiff(path: Path, image: Image) -> None:
    tags = _exif_of(image) | ({Tag.XMLPacket: Entry(BYTE, image.tags.xmp)} if image.tags.xmp else {})
    if profile := colour.profile_of(image.meaning, image.channels):
        tags[Tag.InterColorProfile] = Entry(UNDEFINED, profile)
    if tags:
        with path.open("rb+") as file:
            Tiff.of(file).add(tags)
