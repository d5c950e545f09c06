"""Many formats are TIFF on the outside. The first page's tags choose the reader."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from fuselet.errors import InputError
from fuselet.formats import camera, geo, jpeg, microscopy, stills
from fuselet.formats.common import damaged, decoding
from fuselet.formats.tags import read_tags
from fuselet.formats.tiff_windows import window_decoder
from fuselet.image import Image, colour
from fuselet.image.samples import stretched
from fuselet.runtime.limits import check_size

GEO_TAGS = (33550, 33922, 34264, 34735, 42113, 50844)  # scale, tie points, matrix, keys, nodata, RPCs
DNG_TAG = 50706
PREVIEW_OR_MASK = 0b101  # bits of NewSubfileType
PER_INCH = {2: 1, 3: 2.54}  # by ResolutionUnit
LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
AS_STORED = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED)
IN_OPENIMAGEIO = (1, 2, 3, 4, 5, 6, 7, 8, 32766, 32771, 32773, 32809, 32909, 32946, 34676, 34677)  # compressions


def open_images(path: Path) -> list[Image]:
    with decoding(path), tifffile.TiffFile(path) as file:
        first = file.pages.first
        if DNG_TAG in first.tags:
            return open_raw(path)
        check_size(path, (first.imagelength, first.imagewidth, first.samplesperpixel))
        if first.compression not in IN_OPENIMAGEIO and first.compression not in tifffile.TIFF.DECOMPRESSORS:
            name = getattr(first.compression, "name", first.compression)
            raise InputError(f"{path} has a compression ({name}) that is not supported; save it with LZW or deflate")
        if first.compression == COMPRESSION.JPEG:
            _check_jpeg(path, file)
        if any(tag in first.tags for tag in GEO_TAGS):
            return geo.open_images(path)
        # A stack that was cut off between two pages would otherwise pass for a shorter one.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise damaged(path)
        if file.is_ome or file.is_imagej or file.is_lsm or (file.is_shaped and "Z" in file.series[0].axes):
            return microscopy.open_images(path, file)
        check_size(path, (1, 1), len(file.pages))
        return _plain_images(path, [page.aspage() for page in file.pages])


def open_raw(path: Path) -> list[Image]:
    """Most RAW formats are TIFFs. One that is cut off is refused here, since LibRaw would print a line of its own."""
    images = camera.open_raw(path)
    with decoding(path), tifffile.TiffFile(path) as file:
        for page in (own for top in file.pages for own in (top, *(top.aspage().pages or ()))):
            _require_whole(path, page)
    return images


def _plain_images(path: Path, pages: list[Any]) -> list[Image]:
    largest, tags = max(pages, key=lambda page: page.imagewidth * page.imagelength), read_tags(path, "tiff")
    pages = [page for page in pages if page is largest or not _is_preview(page, largest)]
    images = []
    for index, page in enumerate(pages):
        header = _header(path, page)
        decode = partial(stills.read_page, path, "tiff") if _needs_openimageio(page) else partial(_decode, path)
        place = index if len(pages) > 1 else None
        images.append(
            stills.image_of(path, header, partial(decode, page.index), tags, place, window_decoder(path, page))
        )
    return images


def _is_preview(page: Any, largest: Any) -> bool:
    scale = page.imagewidth / largest.imagewidth
    is_reduced = scale < 0.9 and abs(page.imagelength - largest.imagelength * scale) < 2
    return is_reduced or bool(page.subfiletype & PREVIEW_OR_MASK)


def _header(path: Path, page: Any) -> stills.Header:
    check_size(path, (page.imagelength, page.imagewidth, page.samplesperpixel))
    if page.imagedepth > 1:
        raise InputError(f"{path} holds a volume in one page; save it with a page for each slice")
    if page.dtype is None or page.dtype.kind == "c" or (page.dtype.kind != "f" and page.bitspersample == 64):
        raise InputError(f"{path} holds 64-bit integers or complex numbers; save it as floats, or in fewer bits")
    if page.photometric in LAB:
        raise InputError(f"{path} is in Lab colour; convert it to RGB")
    _require_whole(path, page)
    channels = page.samplesperpixel - (_alpha(page) is not None)
    is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED and channels == 4
    is_palette = page.photometric == PHOTOMETRIC.PALETTE
    per_inch = PER_INCH.get(page.tags.valueof("ResolutionUnit"), 0) * ("XResolution" in page.tags)
    return stills.Header(
        (page.imagelength, page.imagewidth, 3 if is_cmyk or is_palette else channels),
        np.dtype(np.uint8 if is_palette or page.dtype == bool else page.dtype.name),
        int(page.tags.valueof("Orientation", 1)),
        tuple(per_inch * own for own in page.resolution),
        colour.described(page.iccprofile or b""),
        is_cmyk,
    )


def _alpha(page: Any) -> int | None:
    kinds = page.extrasamples  # 1 is premultiplied, and 2 straight
    return next((page.samplesperpixel - len(kinds) + k for k, kind in enumerate(kinds) if kind), None)


def _needs_openimageio(page: Any) -> bool:
    """For LZW, at which it is faster, and for what is more than unpacking samples. tifffile notices more damage."""
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if page.compression not in IN_OPENIMAGEIO or page.photometric == PHOTOMETRIC.SEPARATED:
        return False
    if is_jpeg:
        return page.bitspersample == 8
    is_packed = page.bitspersample != 8 * page.dtype.itemsize
    is_planar = page.planarconfig == tifffile.PLANARCONFIG.SEPARATE and 8 < page.bitspersample < 16
    is_unknown = page.compression not in tifffile.TIFF.DECOMPRESSORS
    if page.compression == COMPRESSION.LZW and page.bitspersample < 64:  # it garbles tiles of wider samples
        return not is_planar
    return page.photometric not in AS_STORED or is_unknown or (is_packed and not is_planar)


def _decode(path: Path, index: int) -> Image:
    with decoding(path), tifffile.TiffFile(path) as file:
        page: Any = file.pages[index]
        pixels = page.asarray(squeeze=False)[:, 0]
        pixels = pixels[0] if len(pixels) == 1 else np.moveaxis(pixels[..., 0], 0, 2)
        if page.photometric == PHOTOMETRIC.PALETTE:
            colours = page.colormap >> (8 if page.colormap.max() > 255 else 0)
            return Image(colours.T.astype(np.uint8)[pixels[..., 0].astype(np.uint16, copy=False)])
    pixels = stretched(pixels.view(np.uint8) if pixels.dtype == bool else pixels, page.bitspersample)
    image = stills.without_alpha(pixels, _alpha(page), 1 in page.extrasamples)
    if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        np.invert(image.pixels, out=image.pixels)
    return image


def _require_whole(path: Path, page: Any) -> None:
    """Some programs overstate the last uncompressed strip."""
    ends = (start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=False) if size)
    end = max(ends, default=0)
    if page.compression == COMPRESSION.NONE and page.is_contiguous:
        end = min(end, page.dataoffsets[0] + page.size * page.bitspersample // 8)
    if end > page.parent.filehandle.size:
        raise damaged(path)


def _check_jpeg(path: Path, file: Any) -> None:
    """Every reader of TIFF fills in what libjpeg cannot decode."""
    for page in (own.aspage() for own in file.pages):
        if page.compression == COMPRESSION.JPEG and not page.jpegheader:
            _require_whole(path, page)
            tables = (page.jpegtables or b"").removesuffix(b"\xff\xd9")
            for data, _ in file.filehandle.read_segments(page.dataoffsets, page.databytecounts, buffersize=1 << 22):
                if data:
                    jpeg.check(path, tables + data)
