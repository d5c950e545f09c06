"""What phones write: HEIC and AVIF."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.formats import stills
from fuselet.formats.common import decoding
from fuselet.formats.tags import from_blocks, orientation_in
from fuselet.image import Image, colour
from fuselet.image.cicp import HLG, PQ, SRGB
from fuselet.image.samples import stretched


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
