"""What each output format can hold, and writing it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio

from fuselet.errors import InputError, require_whole_number, unknown_name
from fuselet.formats.frame import Metadata
from fuselet.runtime.kernel import Array

FLOAT_TYPES = {"float16": "half", "float32": "float", "float64": "double"}
TIFF_COMPRESSIONS = {"none": "none", "lzw": "lzw", "deflate": "zip:1", "packbits": "packbits"}


@dataclass(frozen=True)
class Format:
    name: str
    dtypes: tuple[str, ...] | None
    """None for any."""
    channels: tuple[int, ...] | None
    """Not counting alpha."""
    longest_side: int = 2**31 - 1
    hints: dict[str, Any] = field(default_factory=dict)


TIFF = Format("TIFF", None, None)
JPEG = Format("JPEG", ("uint8",), (1, 3), 65500, {"jpeg:subsampling": "4:4:4"})
# Run lengths of left differences: as small as the default on photographs, and 14 times as fast.
PNG = Format("PNG", ("uint8", "uint16"), (1, 3), 1_000_000, {"compression": "rle", "png:filter": 16})
WEBP = Format("WebP", ("uint8",), (1, 3), 16383)
BMP = Format("BMP", ("uint8",), (1, 3), 32767)
FORMATS = {".tif": TIFF, ".tiff": TIFF, ".png": PNG, ".jpg": JPEG, ".jpeg": JPEG, ".webp": WEBP, ".bmp": BMP}


@dataclass(frozen=True)
class Encoding:
    quality: int = 95
    compression: str = "none"

    def __post_init__(self) -> None:
        require_whole_number("quality", self.quality, 1, 100)
        if self.compression not in TIFF_COMPRESSIONS:
            raise unknown_name("TIFF compression", self.compression, TIFF_COMPRESSIONS)


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell what format to write {path} in; end its name with {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def write(path: Path, pixels: Array, metadata: Metadata, encoding: Encoding) -> None:
    kind, pixels = format_of(path), np.atleast_3d(pixels)
    if kind is WEBP:  # it has no grey mode
        pixels = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    height, width, channels = pixels.shape
    spec = oiio.ImageSpec(width, height, channels, FLOAT_TYPES.get(pixels.dtype.name, pixels.dtype.name))
    spec.alpha_channel = -1
    compressions = {
        "TIFF": TIFF_COMPRESSIONS[encoding.compression],
        "JPEG": f"jpeg:{encoding.quality}",
        "WebP": f"webp:{encoding.quality}",
    }
    for name, value in (
        {"compression": compressions.get(kind.name, "none"), "Software": "fuselet"} | kind.hints
    ).items():
        spec[name] = value
    for name, (tag_type, value) in metadata.tags.items():
        spec.attribute(name, oiio.TypeDesc(tag_type), value)
    file: Any = oiio.ImageOutput.create(str(path))
    if not (file.open(str(path), spec) and file.write_image(np.ascontiguousarray(pixels)) and file.close()):
        raise OSError(file.geterror().splitlines()[0])
