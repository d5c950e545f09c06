"""What cameras and phones write besides JPEG: RAW, HEIC and AVIF."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats import stills
from fuselet.formats.common import decoding, in_file, utf8_name
from fuselet.formats.tags import from_blocks, orientation_in, read_tags
from fuselet.image import Image, Meaning, Stored, colour
from fuselet.image.cicp import HLG, PQ, SRGB
from fuselet.image.samples import stretched

RAW_SUFFIXES = frozenset(
    f".{name}" for name in "3fr arw cr2 cr3 crw dng erf iiq mrw nef nrw orf pef raf rw2 rwl sr2 srw".split()
)
SRGB_CURVE = (2.4, 12.92)


def open_raw(path: Path) -> list[Image]:
    with _raw(path) as raw:
        sizes = raw.sizes
    tags = replace(read_tags(path, "tiff"), xmp=b"")  # most RAW formats keep their EXIF as TIFF does
    shape = (sizes.width, sizes.height) if sizes.flip & 4 else (sizes.height, sizes.width)
    pixels = Stored((*shape, 3), np.dtype(np.uint16), partial(_decode_raw, path, None))
    return [in_file(path, pixels, tags=tags, meaning=Meaning(cicp=SRGB))]


def with_one_white_balance(images: Sequence[Image]) -> list[Image]:
    """RAW frames all take the white balance that the camera chose for the middle one."""
    raw = [image for image in images if getattr(getattr(image.pixels, "decode", None), "func", None) is _decode_raw]
    if not raw:
        return list(images)
    with _raw(raw[len(raw) // 2].tags.path) as model:
        balance = _white_balance(model)
    pixels = {image: replace(image.pixels, decode=partial(_decode_raw, image.tags.path, balance)) for image in raw}
    return [replace(image, pixels=pixels.get(image, image.pixels)) for image in images]


@contextmanager
def _raw(path: Path) -> Iterator[Any]:
    rawpy = from_extra("rawpy", "camera", f"{path}, a camera RAW file,")
    with decoding(path), utf8_name(path) as name, rawpy.RawPy() as raw:
        try:
            raw.open_file(name)
            yield raw
        except rawpy.LibRawFileUnsupportedError as error:
            raise InputError(f"{path} is not a RAW file of a supported camera; convert it to DNG or TIFF") from error


def _white_balance(raw: Any) -> list[float]:
    return raw.camera_whitebalance if raw.camera_whitebalance[0] > 0 else raw.daylight_whitebalance


def _decode_raw(path: Path, balance: list[float] | None) -> Image:
    with _raw(path) as raw:
        # Nothing here depends on the picture, so every frame gets the same brightness.
        fixed: dict[str, Any] = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": SRGB_CURVE}
        return Image(np.atleast_3d(raw.postprocess(user_wb=balance or _white_balance(raw), output_bps=16, **fixed)))


def open_heic(path: Path) -> list[Image]:
    with decoding(path):
        file = _heif(path)
    tags = from_blocks(file.info.get("exif"), file.info.get("xmp"))
    return [stills.image_of(path, _header(file), partial(_decode_heic, path), tags)]  # it is decoded upright


def _decode_heic(path: Path) -> Image:
    with decoding(path):
        file = _heif(path)
        pixels = np.atleast_3d(np.array(file))
    return stills.without_alpha(pixels, pixels.shape[2] - 1 if file.has_alpha else None, file.premultiplied_alpha)


def open_avif(path: Path) -> list[Image]:
    """libheif tells the depth and colours, and Pillow turns rotation and mirroring into EXIF."""
    from PIL.AvifImagePlugin import AvifImageFile

    with decoding(path), path.open("rb") as stream:
        stored, file = AvifImageFile(stream), _heif(path)
    exif, header = stored.info.get("exif"), _header(file)
    header = replace(header, shape=(*stored.size[::-1], header.shape[2]), orientation=orientation_in(exif))
    read = partial(_decode_avif, path, file.info["bit_depth"], header.shape[2], stored.n_frames > 1)
    return [stills.image_of(path, header, read, from_blocks(exif, stored.info.get("xmp")))]


def _decode_avif(path: Path, bits: int, channels: int, is_animated: bool) -> Image:
    import imagecodecs

    with decoding(path):
        pixels = imagecodecs.avif_decode(path.read_bytes())  # asked for one frame of several, it overruns its buffer
    pixels = stretched(np.atleast_3d(pixels[0].copy() if is_animated else pixels), bits)
    image = stills.without_alpha(pixels, {2: 1, 4: 3}.get(pixels.shape[2]))
    return Image(image.pixels[..., :channels], image.mask)


def _heif(path: Path) -> Any:
    import pi_heif

    return pi_heif.open_heif(path, convert_hdr_to_8bit=False)


def _header(file: Any) -> stills.Header:
    colours, _, bits = file.mode.partition(";")
    profile, numbers = file.info.get("icc_profile") or b"", file.info.get("nclx_profile")
    cicp = (numbers["color_primaries"], numbers["transfer_characteristics"]) if numbers else SRGB
    shape, dtype = (file.size[1], file.size[0], 3 if "RGB" in colours else 1), np.dtype(np.uint16 if bits else np.uint8)
    is_needed = not profile or cicp[1] in (PQ, HLG)
    return stills.Header(shape, dtype, meaning=colour.described(profile, cicp if is_needed else None))
