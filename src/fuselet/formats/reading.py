"""Choose a file's reader."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fuselet.errors import InputError
from fuselet.formats import (
    camera,
    dicom,
    geo,
    grids,
    heif,
    jpeg,
    nifti,
    png,
    profiles,
    side_files,
    stills,
    video,
    zarr_reading,
)
from fuselet.formats.common import naming
from fuselet.image import Image
from fuselet.runtime.limits import check_size

SIGNATURES = {
    "dicom": rb".{128}DICM",
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM....\x00\x00",
    "gif": rb"GIF8[79]a",
    "pnm": rb"P[1-6Ff]\s",
    "jpeg2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "openexr": rb"v/1\x01",
    "avif": rb"....ftyp(....){0,8}avi[fs]",
    "heic": rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
    "vrt": rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<VRTDataset",
    "video": video.SIGNATURE,
}
_ENDINGS = "avif bmp btf dcm exr gif heic heif hif j2k jfif jp2 jpe jpeg jpg lsm pbm pfm pgm png pnm ppm tif tiff webp"
PICTURE_SUFFIXES = camera.RAW_SUFFIXES | {f".{name}" for name in _ENDINGS.split()}
READERS = {"dicom": dicom.open_images, "avif": heif.open_avif, "heic": heif.open_heic, "video": video.open_images}
READERS |= {"jpeg": jpeg.open_images, "png": png.open_images, "vrt": geo.open_images, "zarr": zarr_reading.open_images}
PLACEABLE = ("tiff", "jpeg2000", "png", "jpeg", "bmp")


def kind_of(path: Path) -> str | None:
    with naming(path, "read"):
        if zarr_reading.is_store(path):
            return "zarr"
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file")
        with path.open("rb") as file:
            start = file.read(256)
    if not start:
        raise InputError(f"{path} is empty; copy or export it again")
    return next((kind for kind, signature in SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def is_video(path: Path) -> bool:
    return os.path.isfile(path) and kind_of(path) == "video"  # noqa: PTH113 (Path.is_file can raise)


def open_images(path: Path) -> list[Image]:
    """The pictures in a file, from its headers alone."""
    kind = kind_of(path)
    is_raw = path.suffix.lower() in camera.RAW_SUFFIXES
    if not is_raw and _is_placed(path, kind):
        images = geo.open_images(path)
    elif kind == "tiff":
        from fuselet.formats import tiff

        images = tiff.open_raw(path) if is_raw else tiff.open_images(path)
    elif kind is None and is_raw:
        images = camera.open_raw(path)
    elif kind is None and nifti.is_nifti(path):
        raise InputError(f"{path} is a NIfTI volume, which only fuse --preset medical takes")
    elif kind is None:
        raise InputError(f"{path} is not an image, or is in an unknown format; save it as TIFF, PNG or JPEG")
    else:
        images = READERS[kind](path) if kind in READERS else stills.open_images(path, kind)
    check_size(path, images[0].pixels.shape)
    return images


def _is_placed(path: Path, kind: str | None) -> bool:
    return kind in PLACEABLE and (side_files.is_placed_by_them(path) or (kind == "jpeg2000" and geo.has_place(path)))


def as_one_job(images: Sequence[Image]) -> list[Image]:
    """With RAW frames developed alike, colours in one profile, and GeoTIFFs on one grid."""
    check_size("the job", (1, 1), len(images))
    grids.require_same_ground(images)
    return grids.on_one_grid(in_like_colours(images))


def in_like_colours(images: Sequence[Image]) -> list[Image]:
    return profiles.in_one_profile(camera.with_one_white_balance(dicom.with_one_type(images)))


def open_all(paths: Sequence[Path]) -> list[Image]:
    return [image for path in paths for image in open_images(path)]


def open_together(paths: Sequence[Path]) -> list[Image]:
    return as_one_job(open_all(paths))
