"""What each output format can hold, and writing it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from fuselet.errors import InputError, require_whole_number, unknown_name
from fuselet.formats import png, tags
from fuselet.formats.blocks import Blocks
from fuselet.image import Array, Image, colour
from fuselet.runtime.threads import Workers

JPEG_SEGMENT = 65500  # bytes: the most EXIF or XMP that it holds
TIFF_COMPRESSIONS = ("none", "lzw", "deflate", "zstd", "packbits")


@dataclass(frozen=True)
class Format:
    name: str
    dtypes: tuple[str, ...] | None
    """None for any."""
    channels: tuple[int, ...] | None
    """Not counting alpha."""
    longest_side: int = 2**31 - 1
    alpha: bool = True
    is_lossy: bool = False

    def holds(self, dtype: np.dtype[Any], channels: int) -> bool:
        return dtype.name in (self.dtypes or [dtype.name]) and channels in (self.channels or [channels])


TIFF = Format("TIFF", None, None)
JPEG = Format("JPEG", ("uint8",), (1, 3), 65500, alpha=False, is_lossy=True)
PNG = Format("PNG", ("uint8", "uint16"), (1, 3), png.LONGEST_SIDE)
WEBP = Format("WebP", ("uint8",), (1, 3), 16383, is_lossy=True)
BMP = Format("BMP", ("uint8",), (1, 3), 32767, alpha=False)
ZARR = Format("Zarr", None, None, alpha=False)
FORMATS = {".tif": TIFF, ".tiff": TIFF, ".png": PNG, ".jpg": JPEG, ".jpeg": JPEG, ".webp": WEBP, ".bmp": BMP}
FORMATS |= {".zarr": ZARR}


@dataclass(frozen=True)
class Encoding:
    quality: int = 95
    compression: str = "none"
    cog: bool = False

    def __post_init__(self) -> None:
        require_whole_number("quality", self.quality, 1, 100)
        if self.compression not in TIFF_COMPRESSIONS:
            raise unknown_name("TIFF compression", self.compression, TIFF_COMPRESSIONS)


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell what format to write {path} in; end its name with {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def write(path: Path, blocks: Blocks, encoding: Encoding, workers: Workers) -> None:
    """A mask is alpha, in the pixels' type, except for a GeoTIFF."""
    kind = format_of(path)
    if kind is BMP or (kind is WEBP and blocks.image.channels == 1):  # a WebP is always in colour
        blocks = _in_srgb(blocks)
    if kind is TIFF:
        _write_tiff(path, blocks, encoding, workers)
    elif kind is PNG:
        png.write(path, blocks, workers)
    else:
        _write_whole(path, _with_alpha(blocks.whole(), kind), blocks.image, encoding.quality)


def _write_tiff(path: Path, blocks: Blocks, encoding: Encoding, workers: Workers) -> None:
    from fuselet.formats import geo_writing, stack_writing, tiff_writing

    image = blocks.image
    if encoding.cog:  # tags that were added would spoil its order
        geo_writing.write_cog(path, blocks, encoding.compression, workers)
        return
    if image.geometry.place:
        geo_writing.write(path, blocks, encoding.compression, workers)
    elif image.tags.stack_format:
        stack_writing.write(path, blocks, encoding.compression)
    else:
        tiff_writing.write(path, blocks, encoding.compression, image.channels == 3, False, workers)
    tags.add_to_tiff(path, image)


def _in_srgb(blocks: Blocks) -> Blocks:
    """For a file that cannot say that it is anything else."""
    image = blocks.image
    if not image.meaning.colour_space:
        return blocks
    profile = colour.profile_of(image.meaning, image.channels)
    parts = ((window, Image(colour.converted(part.pixels, profile, b""), part.mask)) for window, part in blocks.parts)
    return replace(blocks, image=image.with_meaning(profile=b"", cicp=None), parts=parts)


def _with_alpha(part: Image, kind: Format) -> Array:
    return part.pixels if part.mask is None or not kind.alpha else np.dstack([part.pixels, part.mask])


def _write_whole(path: Path, pixels: Array, image: Image, quality: int) -> None:
    kind, blocks = format_of(path), {"exif": tags.exif_block(image), "xmp": image.tags.xmp}
    kept: dict[str, Any] = {name: own for name, own in blocks.items() if kind is not JPEG or len(own) < JPEG_SEGMENT}
    kept |= {"icc_profile": colour.profile_of(image.meaning, image.channels), "dpi": image.geometry.dpi}
    picture = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    picture.save(path, kind.name, quality=quality, subsampling=0, **{name: own for name, own in kept.items() if own})
