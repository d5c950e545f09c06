"""Ordinary picture files: headers by OpenImageIO, and pixels too except for JPEG."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import OpenImageIO as oiio

from fuselet.errors import InputError
from fuselet.formats.common import damaged, decoding, in_file
from fuselet.formats.tags import read_tags
from fuselet.image import Array, Geometry, Image, Meaning, Stored, Tags
from fuselet.image.samples import opaque
from fuselet.runtime.limits import MOST_FRAMES, check_size

DTYPES = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "uint": "uint32"}
PER_INCH = {"in": 1, "inch": 1, "cm": 2.54, "m": 0.0254, "meter": 0.0254}
PAGED = ("tiff", "gif")
PREVIEW_OR_MASK = 0b101  # bits of TIFF's NewSubfileType
MIN_IS_WHITE, LAB = 0, (8, 9, 10)  # TIFF's photometric interpretations

Reader = Callable[[Path, int], Array]

logger = logging.getLogger(__name__)


def open_images(
    path: Path, kind: str, reader: Reader | None = None, windows: Callable[[int], Any] = lambda _: None
) -> list[Image]:
    """`reader(path, page)` replaces OpenImageIO's decoder, and `windows(page)` gives `Stored.decode_window`."""
    specs: list[Any] = []
    with opened(path) as file:
        while not specs or (kind in PAGED and len(specs) <= MOST_FRAMES and file.seek_subimage(len(specs), 0)):
            specs.append(oiio.ImageSpec(file.spec()))
            check_size(path, (specs[-1].height, specs[-1].width, specs[-1].nchannels), len(specs))
    tags = read_tags(path, kind)
    largest = max(specs, key=lambda spec: spec.width * spec.height)
    pages = [page for page, spec in enumerate(specs) if spec is largest or not _is_preview(spec, largest)]
    return [
        _image(path, kind, specs[page], page, tags, index if len(pages) > 1 else None, reader, windows(page))
        for index, page in enumerate(pages)
    ]


def upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation."""
    pixels = pixels.swapaxes(0, 1) if 5 <= orientation <= 8 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def without_alpha(pixels: Array, alpha: int | None, premultiplied: bool = False) -> Image:
    if alpha is None:
        return Image(pixels)
    colour, opacity = np.delete(pixels, alpha, axis=2), pixels[..., alpha : alpha + 1].copy()
    if premultiplied:
        full = opaque(pixels.dtype)
        partly = (opacity[..., 0] > 0) & (opacity[..., 0] < full)
        straight = colour[partly] * (full / opacity[partly])
        colour[partly] = straight if pixels.dtype.kind == "f" else np.minimum(np.rint(straight), full)
    return Image(colour, opacity)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    oiio.attribute("limits:imagesize_MB", 0)  # ours apply
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    file = oiio.ImageInput.open(str(path), hints)
    if file is None:
        if "exceed" in oiio.geterror():
            raise InputError(f"{path} claims to be too large, past the limit on pixels or bands; it may be damaged")
        raise damaged(path)
    try:
        yield file
    finally:
        file.geterror()  # or it is printed at exit
        file.close()


def _is_preview(spec: Any, largest: Any) -> bool:
    reduced = spec.width < 0.9 * largest.width and abs(spec.height - largest.height * spec.width / largest.width) < 2
    return reduced or bool(spec.get_int_attribute("tiff:subfiletype") & PREVIEW_OR_MASK)


def _image(
    path: Path, kind: str, spec: Any, page: int, tags: Tags, index: int | None, reader: Reader | None, windows: Any
) -> Image:
    if spec.get_int_attribute("tiff:PhotometricInterpretation") in LAB:
        raise InputError(f"{path} is in Lab colour; convert it to RGB")
    profile = np.asarray(spec.getattribute("ICCProfile") if "ICCProfile" in spec else (), np.uint8).tobytes()
    if profile[16:20] == b"CMYK":
        logger.warning("%s is CMYK, and is converted to RGB without its profile", path)
        profile = b""
    orientation = spec.get_int_attribute("Orientation", 1)
    per_inch = PER_INCH.get(spec.get_string_attribute("ResolutionUnit"), 0)
    across, down = (
        per_inch * spec.get_float_attribute(f"{axis}Resolution") for axis in ("YX" if orientation >= 5 else "XY")
    )
    geometry = Geometry(dpi=(across, down) if across > 0 and down > 0 else None)
    shape = (spec.width, spec.height) if 5 <= orientation <= 8 else (spec.height, spec.width)
    dtype = np.dtype(DTYPES.get(str(spec.format), str(spec.format)))
    decode = partial(_decode, path, kind, page, orientation, reader)
    decode = partial(_decode_jpeg, path, spec.nchannels, orientation) if kind == "jpeg" else decode
    pixels = Stored((*shape, spec.nchannels - (spec.alpha_channel >= 0)), dtype, decode, windows)
    return in_file(path, pixels, index, tags=tags, meaning=Meaning(profile=profile), geometry=geometry)


def _decode_jpeg(path: Path, channels: int, orientation: int) -> Image:
    """OpenImageIO would accept a file that is cut off."""
    flags = (cv2.IMREAD_GRAYSCALE if channels == 1 else cv2.IMREAD_COLOR_RGB) | cv2.IMREAD_IGNORE_ORIENTATION
    with decoding(path):
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if pixels is None:
        raise damaged(path)
    return Image(upright(np.atleast_3d(pixels), orientation))


def _decode(path: Path, kind: str, page: int, orientation: int, reader: Reader | None) -> Image:
    with opened(path) as file:
        spec = oiio.ImageSpec(file.spec(page, 0))
        pixels = reader(path, page) if reader else file.read_image(page, 0, 0, spec.nchannels, "unknown")
    if pixels is None:
        raise damaged(path)
    alpha = min(spec.alpha_channel, spec.nchannels - 1) if spec.alpha_channel >= 0 else None  # a GIF's is one too far
    premultiplied = kind == "openexr" or (kind == "tiff" and not spec.get_int_attribute("tiff:UnassociatedAlpha"))
    image = without_alpha(upright(np.atleast_3d(pixels), orientation), alpha, premultiplied)
    if (
        spec.get_int_attribute("tiff:PhotometricInterpretation", 1) == MIN_IS_WHITE
        and pixels.dtype.kind == "u"
        and (reader or pixels.itemsize > 1)
    ):
        np.invert(image.pixels, out=image.pixels)  # OpenImageIO inverts only up to 8 bits
    return Image(image.pixels) if kind == "gif" and image.mask is not None and image.mask.all() else image
