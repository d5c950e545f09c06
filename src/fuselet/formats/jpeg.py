"""JPEG. libjpeg only warns of damage, and of harmless quirks too, so it gets data without those and may not warn."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fuselet.formats import flir, stills
from fuselet.formats.common import damaged, decoding
from fuselet.formats.tags import EXIF_PREFIX, from_blocks, is_adobe_rgb, orientation_in
from fuselet.image import Array, Image, colour
from fuselet.image.samples import stretched

SEQUENTIAL, PROGRESSIVE = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA)
FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
END, SCAN, JFIF, APP1, ADOBE = 0xD9, 0xDA, 0xE0, 0xE1, 0xEE
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
USUAL_SAMPLING = (0x11, 0x21, 0x22, 0x12, 0x41)  # of the luminance, beside chroma at 0x11
WARNING = re.compile("Corrupt JPEG|Premature end|Inconsistent progression|marker type|Invalid JPEG file structure")
READ_AHEAD = 8  # bytes, by the entropy decoder


def open_images(path: Path) -> list[Image]:
    with decoding(path):
        start = _start(path)
        frame = _frame(path, start)
    blocks = _blocks(start)
    exif = next((block for block in blocks if block.startswith(EXIF_PREFIX)), None)
    xmp = next((block.removeprefix(XMP_PREFIX) for block in blocks if block.startswith(XMP_PREFIX)), None)
    (header,) = stills.headers(path, "jpeg")
    if not header.meaning.profile and header.shape[2] == 3 and is_adobe_rgb(exif):
        header = replace(header, meaning=replace(header.meaning, profile=colour.adobe_rgb()))
    header = replace(header, dtype=np.dtype(np.uint8 if frame[4] <= 8 else np.uint16), is_cmyk=frame[9] == 4)
    view = flir.view_in(flir.records_in(blocks))
    tags = replace(from_blocks(exif, xmp), zoom=view.zoom if view else None)
    return [stills.image_of(path, header, partial(_decode, path), tags)]


def flir_records(path: Path) -> tuple[flir.Records, int]:
    """With the orientation."""
    with decoding(path):
        blocks = _blocks(_start(path))
    return flir.records_in(blocks), orientation_in(next((own for own in blocks if own.startswith(EXIF_PREFIX)), None))


def check(path: Path, data: bytes) -> None:
    """Refuse damage in JPEG data inside another format, whose own reader would pass over it."""
    frame = _frame(path, data)
    if _suits_turbojpeg(frame) and frame[1] in SEQUENTIAL + PROGRESSIVE:
        _strictly(path, data, "CMYK" if frame[9] == 4 else "GRAY", min_width=1, min_height=1)


def _decode(path: Path) -> Image:
    with decoding(path):
        data = path.read_bytes()
        frame = _frame(path, data)
        if _suits_turbojpeg(frame):
            pixels = _strictly(path, data, {1: "GRAY", 3: "RGB", 4: "CMYK"}[frame[9]])
        else:
            import imagecodecs  # which keeps libjpeg's warnings to itself

            if all(marker != END for marker, _, _ in _segments(data, past_scans=True)):
                raise damaged(path)
            pixels = stretched(np.atleast_3d(imagecodecs.jpeg8_decode(data)), frame[4])
    return Image(np.invert(pixels, out=pixels) if frame[9] == 4 else pixels)  # inks are stored as Photoshop does


def _strictly(path: Path, data: bytes, colours: str, **scale: int) -> Array:
    import simplejpeg

    data = _without_quirks(data, _frame(path, data)[1])
    try:
        return simplejpeg.decode_jpeg(data, colours, strict=True, **scale)
    except ValueError as error:
        if _is_padding(str(error), data):
            return simplejpeg.decode_jpeg(data, colours, strict=False, **scale)
        raise damaged(path) if WARNING.search(str(error)) else error from None


def _is_padding(warning: str, data: bytes) -> bool:
    """Whether all that was left over at the end is zeros, and none of them went into the picture. Webcams add them."""
    if not (unused := re.search(r"(\d+) extraneous bytes before marker 0xd9", warning)):
        return False
    end = max(begin for _, begin, _ in _segments(data, past_scans=True))
    return 0 <= end - len(data[:end].rstrip(b"\0")) - int(unused[1]) <= READ_AHEAD


def _without_quirks(data: bytes, process: int) -> bytes:
    """With no padding between segments, no metadata, and the standard's values in fields that have no effect."""
    view, kept = memoryview(data), list[bytes | memoryview]([b"\xff\xd8"])
    for marker, begin, end in _segments(data, past_scans=process in PROGRESSIVE):
        if marker == JFIF and data[begin + 4 : begin + 9] == b"JFIF\0":
            kept += [view[begin : begin + 9], b"\1", view[begin + 10 : end]]  # the version
        elif marker == SCAN and process in SEQUENTIAL:
            coded = begin + 2 + int.from_bytes(data[begin + 2 : begin + 4])
            kept += [view[begin : coded - 3], b"\0\x3f\0", view[coded:end]]  # the range of coefficients
        elif marker < JFIF or marker == ADOBE:
            kept.append(view[begin:end])
    return b"".join(kept)


def _segments(data: bytes, past_scans: bool = False) -> Iterator[tuple[int, int, int]]:
    """Each one's marker, start and end. A scan has its coded data, or else all the rest."""
    end = 0
    while found := MARKER.search(data, end):
        marker, begin = found[0][1], found.start()
        end = found.end() + (0 if marker == END else int.from_bytes(data[begin + 2 : begin + 4]))
        if marker == SCAN:
            following = past_scans and MARKER.search(data, end)
            end = following.start() if following else len(data)
        yield marker, begin, end
        if marker == END:
            return


def _blocks(start: bytes) -> list[bytes]:
    return [start[begin + 4 : end] for marker, begin, end in _segments(start) if marker == APP1]


def _start(path: Path) -> bytes:
    """Enough of the file to hold every segment before the first scan."""
    with path.open("rb") as file:
        data = b""
        while all(marker != SCAN for marker, _, _ in _segments(data)) and (more := file.read(len(data) + 65536)):
            data += more
    return data


def _frame(path: Path, data: bytes) -> bytes:
    """The frame's header: the process at 1, the bits at 4, the number of components at 9, and then three bytes each."""
    frame = next((data[begin:end] for marker, begin, end in _segments(data) if marker in FRAMES), b"")
    if len(frame) < 13:
        raise damaged(path)
    return frame


def _suits_turbojpeg(frame: bytes) -> bool:
    luminance, *others = frame[11::3]
    is_usual = luminance in USUAL_SAMPLING and others in ([0x11, 0x11], [0x11, 0x11, luminance])
    return frame[4] == 8 and (is_usual or not others)
