"""What each output format can hold, and writing it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
import PIL.Image

from fuselet.errors import InputError, require_whole_number, unknown_name
from fuselet.formats import geo, png, stills, tags
from fuselet.formats.blocks import TILE, Blocks, is_large
from fuselet.formats.common import SOFTWARE, utf8_name
from fuselet.image import Array, Image, colour

JPEG_SEGMENT = 65500  # bytes: the most EXIF or XMP that it holds
TYPE_NAMES = {ours: theirs for theirs, ours in stills.DTYPES.items()}
TIFF_COMPRESSIONS = {"none": "none", "lzw": "lzw", "deflate": "zip:1", "zstd": "zstd", "packbits": "packbits"}


@dataclass(frozen=True)
class Format:
    name: str
    dtypes: tuple[str, ...] | None
    """None for any."""
    channels: tuple[int, ...] | None
    """Not counting alpha."""
    longest_side: int = 2**31 - 1
    hints: dict[str, Any] = field(default_factory=dict)
    alpha: bool = True
    is_lossy: bool = False

    def holds(self, dtype: np.dtype[Any], channels: int) -> bool:
        return dtype.name in (self.dtypes or [dtype.name]) and channels in (self.channels or [channels])


TIFF = Format("TIFF", None, None)
JPEG = Format("JPEG", ("uint8",), (1, 3), 65500, alpha=False, is_lossy=True)
# Run lengths of left differences: as small as the default on photographs, and 14 times as fast.
PNG = Format("PNG", ("uint8", "uint16"), (1, 3), png.LONGEST_SIDE, {"compression": "rle", "png:filter": 16})
WEBP = Format("WebP", ("uint8",), (1, 3), 16383, is_lossy=True)
BMP = Format("BMP", ("uint8",), (1, 3), 32767, alpha=False)
FORMATS = {".tif": TIFF, ".tiff": TIFF, ".png": PNG, ".jpg": JPEG, ".jpeg": JPEG, ".webp": WEBP, ".bmp": BMP}


@dataclass(frozen=True)
class Encoding:
    quality: int = 95
    compression: str = "none"
    cog: bool = False
    threads: int = field(default=1, repr=False)

    def __post_init__(self) -> None:
        require_whole_number("quality", self.quality, 1, 100)
        if self.compression not in TIFF_COMPRESSIONS:
            raise unknown_name("TIFF compression", self.compression, TIFF_COMPRESSIONS)


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell what format to write {path} in; end its name with {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def write(path: Path, blocks: Blocks, encoding: Encoding) -> None:
    """A mask is alpha, in the pixels' type, except for a GeoTIFF."""
    kind = format_of(path)
    if kind is BMP or (kind is WEBP and blocks.image.channels == 1):  # a WebP is always in colour
        blocks = _in_srgb(blocks)
    image = blocks.image
    if encoding.cog:  # tags that were added would spoil its order
        geo.write_cog(path, blocks, encoding.compression, encoding.threads)
        return
    if kind is TIFF and image.geometry.place:
        geo.write(path, blocks, encoding.compression)
    elif kind is TIFF and image.tags.stack_format:
        from fuselet.formats import stack_writing

        stack_writing.write(path, blocks, encoding.compression)
    elif kind.is_lossy:
        _write_lossy(path, _with_alpha(blocks.whole(), kind), image, encoding.quality)
    else:
        with utf8_name(path) as name:
            _write_lossless(Path(name), blocks, encoding.compression)
    if kind is TIFF:
        tags.add_to_tiff(path, image)
    elif kind is PNG:
        png.add_metadata(path, image)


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


def _write_lossy(path: Path, pixels: Array, image: Image, quality: int) -> None:
    kind, blocks = format_of(path), {"exif": tags.exif_block(image), "xmp": image.tags.xmp}
    kept: dict[str, Any] = {name: own for name, own in blocks.items() if kind is not JPEG or len(own) < JPEG_SEGMENT}
    kept |= {"icc_profile": colour.profile_of(image.meaning, image.channels), "dpi": image.geometry.dpi}
    picture = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    picture.save(path, kind.name, quality=quality, subsampling=0, **{name: own for name, own in kept.items() if own})


def _write_lossless(path: Path, blocks: Blocks, compression: str) -> None:
    kind, image = format_of(path), blocks.image
    (height, width, bands), dpi = image.pixels.shape, image.geometry.dpi
    names = [
        *({1: "Y", 3: "RGB"}.get(bands) or (f"channel{index}" for index in range(bands))),
        *"A" * (blocks.has_mask and kind.alpha),
    ]
    spec = oiio.ImageSpec(width, height, len(names), TYPE_NAMES.get(image.dtype.name, image.dtype.name))
    spec.channelnames, spec.alpha_channel = tuple(names), bands if len(names) > bands else -1
    if tiled := is_large(image.shape) and kind is TIFF:
        spec.tile_width, spec.tile_height, spec.tile_depth = TILE, TILE, 1
    hints: dict[str, Any] = {"compression": TIFF_COMPRESSIONS[compression] if kind is TIFF else "none"}
    hints |= {"Software": SOFTWARE, "oiio:UnassociatedAlpha": 1}
    if dpi:
        hints |= {"XResolution": float(dpi[0]), "YResolution": float(dpi[1]), "ResolutionUnit": "inch"}
    for name, value in (hints | kind.hints).items():
        spec.attribute(name, value)
    file: Any = oiio.ImageOutput.create(str(path))

    def require(done: bool) -> None:
        if not done:
            raise OSError(file.geterror().strip().partition("\n")[0])

    require(file.open(str(path), spec))
    for (top, bottom, left, right), part in blocks.parts if tiled else blocks.bands():
        pixels = np.ascontiguousarray(_with_alpha(part, kind))
        if tiled:
            require(file.write_tiles(left, right, top, bottom, 0, 1, pixels))
        else:
            require(file.write_scanlines(top, bottom, 0, pixels))
    require(file.close())
