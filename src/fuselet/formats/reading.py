"""Choose a file's reader."""

import re
from pathlib import Path

from fuselet.errors import InputError
from fuselet.formats import stills
from fuselet.formats.frame import Frame, naming

SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM....\x00\x00",
    "gif": rb"GIF8[79]a",
    "pnm": rb"P[1-6Ff]\s",
    "jpeg2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "openexr": rb"v/1\x01",
}


def open_frames(path: Path) -> list[Frame]:
    """The pictures in a file, from its headers alone."""
    with naming(path, "read"), path.open("rb") as file:
        start = file.read(256)
    if not start:
        raise InputError(f"{path} is empty; copy or export it again")
    for kind, signature in SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return stills.open_frames(path, kind)
    raise InputError(f"{path} is not an image, or is in an unknown format; save it as TIFF, PNG or JPEG")
