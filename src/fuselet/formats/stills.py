"""What the readers of still pictures share, and OpenImageIO, which reads the formats that have no file of their own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio

from fuselet.formats.common import decoding, in_file, utf8_name
from fuselet.formats.tags import read_tags
from fuselet.image import Array, Geometry, Image, Meaning, Stored, Tags, colour
from fuselet.image.samples import opaque
from fuselet.image.stored import WindowDecoder
from fuselet.runtime.limits import MOST_FRAMES, check_size

DTYPES = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "uint": "uint32"}
PER_INCH = {"in": 1, "inch": 1, "cm": 2.54, "m": 0.0254, "meter": 0.0254}
MIN_IS_WHITE = 0  # one of TIFF's photometric interpretations


@dataclass(frozen=True)
class Header:
    """A picture as it is stored, which may be on its side."""

    shape: tuple[int, int, int]
    """Without alpha, and with three channels for CMYK."""
    dtype: np.dtype[Any]
    orientation: int = 1
    dpi: tuple[float, ...] = (0, 0)
    meaning: Meaning = field(default_factory=Meaning)
    is_cmyk: bool = False


def open_images(path: Path, kind: str) -> list[Image]:
    found, tags = headers(path, kind), read_tags(path, kind)
    return [
        image_of(path, header, partial(read_page, path, kind, page), tags, page if len(found) > 1 else None)
        for page, header in enumerate(found)
    ]


def image_of(
    path: Path, header: Header, read: Callable[[], Image], tags: Tags, page: int | None = None,
    windows: WindowDecoder | None = None,
) -> Image:  # fmt: skip
    """`read` gives the pixels and mask as they are stored, and `windows` gives them upright."""
    check_size(path, header.shape)
    step = -1 if 5 <= header.orientation <= 8 else 1
    across, down = header.dpi[::step]
    shape = (*header.shape[:2][::step], header.shape[2])
    pixels = Stored(shape, header.dtype, partial(_decode, path, header, read), windows)
    is_true = header.meaning.profile[16:20] == (b"RGB " if shape[2] == 3 else b"GRAY")
    meaning = header.meaning if is_true else replace(header.meaning, profile=b"")
    geometry = Geometry(dpi=(across, down) if across > 0 and down > 0 else None)
    return in_file(path, pixels, page, tags=tags, meaning=meaning, geometry=geometry)


def _decode(path: Path, header: Header, read: Callable[[], Image]) -> Image:
    stored = read()
    with decoding(path):
        pixels = colour.from_inks(stored.pixels, header.meaning.profile) if header.is_cmyk else stored.pixels
    mask = None if stored.mask is None else upright(stored.mask, header.orientation)
    return Image(upright(pixels, header.orientation), mask)


def upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation."""
    pixels = pixels.swapaxes(0, 1) if 5 <= orientation <= 8 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def without_alpha(pixels: Array, alpha: int | None, premultiplied: bool = False) -> Image:
    if alpha is None:
        return Image(pixels)
    values, opacity = np.delete(pixels, alpha, axis=2), pixels[..., alpha : alpha + 1].copy()
    if premultiplied:
        full = opaque(pixels.dtype)
        partly = (opacity[..., 0] > 0) & (opacity[..., 0] < full)
        straight = values[partly] * (full / opacity[partly])
        values[partly] = straight if pixels.dtype.kind == "f" else np.minimum(np.rint(straight), full)
    return Image(values, opacity)


def headers(path: Path, kind: str) -> list[Header]:
    found: list[Header] = []
    with _opened(path) as file:
        while not found or (kind == "gif" and len(found) <= MOST_FRAMES and file.seek_subimage(len(found), 0)):
            found.append(_header(file.spec(), kind))
            check_size(path, found[-1].shape, len(found))
        if kind == "gif" and file.has_error:  # or one that is cut off would pass for a shorter one
            raise ValueError(file.geterror())
    return found


def read_page(path: Path, kind: str, page: int) -> Image:
    with _opened(path) as file:
        spec = oiio.ImageSpec(file.spec(page, 0))
        pixels = file.read_image(page, 0, 0, spec.nchannels, "unknown")
        if pixels is None:
            raise ValueError(file.geterror())
    alpha = min(spec.alpha_channel, spec.nchannels - 1) if spec.alpha_channel >= 0 else None  # a GIF's is one too far
    premultiplied = kind == "openexr" or (kind == "tiff" and not spec.get_int_attribute("tiff:UnassociatedAlpha"))
    image = without_alpha(np.atleast_3d(pixels), alpha, premultiplied)
    is_inverted = spec.get_int_attribute("tiff:PhotometricInterpretation", 1) == MIN_IS_WHITE
    if is_inverted and pixels.dtype.kind == "u" and pixels.itemsize > 1:
        np.invert(image.pixels, out=image.pixels)  # OpenImageIO inverts only up to 8 bits
    return Image(image.pixels) if kind == "gif" and image.mask is not None and image.mask.all() else image


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    with decoding(path), utf8_name(path) as name:
        file = oiio.ImageInput.open(name, hints)
        if file is None:
            raise ValueError(oiio.geterror())
        try:
            yield file
        finally:
            file.geterror()  # or it is printed at exit
            file.close()


def _header(spec: Any, kind: str) -> Header:
    shape = spec.height, spec.width, spec.nchannels - (spec.alpha_channel >= 0)
    dtype = np.dtype(DTYPES.get(str(spec.format), str(spec.format)))
    per_inch = PER_INCH.get(spec.get_string_attribute("ResolutionUnit"), 0)
    dpi = tuple(per_inch * spec.get_float_attribute(f"{axis}Resolution") for axis in "XY")
    meaning = colour.described(
        np.asarray(spec.getattribute("ICCProfile") if "ICCProfile" in spec else (), "u1").tobytes()
    )
    if kind in ("openexr", "pnm") and dtype.kind == "f" and shape[2] == 3:  # these hold light itself
        points = spec.getattribute("chromaticities") or ()  # with white last
        meaning = Meaning(profile=colour.custom_profile(3, points[6:] + points[:6], 1.0))
    return Header(shape, dtype, spec.get_int_attribute("Orientation", 1), dpi, meaning)
