"""Many formats are TIFF on the outside. The first page's tags choose the reader."""

import logging
from pathlib import Path

import tifffile

from fuselet.errors import InputError
from fuselet.formats import camera, geo, microscopy, stills
from fuselet.formats.common import damaged, decoding
from fuselet.formats.tiff_windows import window_decoder
from fuselet.image import Image
from fuselet.runtime.limits import check_size

GEO_TAGS = (33550, 33922, 34264, 34735, 42113, 50844)  # scale, tie points, matrix, keys, nodata, RPCs
DNG_TAG = 50706
PLAIN_COLOURS = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
NOT_IN_OPENIMAGEIO = ("ZSTD", "LZMA", "WEBP", "JPEG2000", "JPEGXL", "LERC", "PNG")

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its complaints become our errors


def open_images(path: Path) -> list[Image]:
    with decoding(path), tifffile.TiffFile(path) as file:
        first = file.pages.first
        if DNG_TAG in first.tags:
            return camera.open_raw(path)
        check_size(path, (first.imagelength, first.imagewidth, first.samplesperpixel))
        if any(tag in first.tags for tag in GEO_TAGS):
            return geo.open_images(path)
        # A stack that was cut off between two pages would otherwise pass for a shorter one.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise damaged(path)
        if file.is_ome or file.is_imagej or file.is_lsm or (file.is_shaped and "Z" in file.series[0].axes):
            return microscopy.open_images(path, file)
        if first.imagedepth > 1:
            raise InputError(f"{path} holds a volume in one page; save it with a page for each slice")
        if first.bitspersample == 64 and first.sampleformat != tifffile.SAMPLEFORMAT.IEEEFP:
            raise InputError(f"{path} holds 64-bit integers or complex numbers; save it as floats, or in fewer bits")
        if is_foreign := _defeats_openimageio(first):
            microscopy.require_codec(path, first)
        # Samples that are stored as they will be used, tifffile reads six times as fast.
        is_plain = first.is_final and first.photometric in PLAIN_COLOURS and len(file.pages) == 1
        reader = microscopy.read_page if is_foreign or is_plain else None
        return stills.open_images(path, "tiff", reader, lambda page: window_decoder(path, file.pages[page]))


def _defeats_openimageio(page: tifffile.TiffPage) -> bool:
    packed_planes = page.planarconfig == tifffile.PLANARCONFIG.SEPARATE and 8 < page.bitspersample < 16
    wide_tiles = page.is_tiled and page.bitspersample == 64  # it returns garbage for these, without an error
    return packed_planes or wide_tiles or getattr(page.compression, "name", "") in NOT_IN_OPENIMAGEIO
