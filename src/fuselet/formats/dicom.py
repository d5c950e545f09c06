"""DICOM files, in the modality's own units. Nothing about the patient passes to a picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats import jpeg
from fuselet.formats.common import SOFTWARE, damaged, decoding, in_file
from fuselet.image import Array, Geometry, Image, Meaning, Stored, Tags, Units
from fuselet.runtime.limits import check_size

# Where an enhanced file keeps what a classic one has at its top.
GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    **dict.fromkeys(("PixelSpacing", "SliceThickness"), "PixelMeasuresSequence"),
    **dict.fromkeys(("WindowCenter", "WindowWidth"), "FrameVOILUTSequence"),
    **dict.fromkeys(("RescaleSlope", "RescaleIntercept"), "PixelValueTransformationSequence"),
}


@dataclass(frozen=True)
class Frame:
    """One picture of a file. Call it to decode that."""

    path: Path
    index: int
    rescale: tuple[float, float] | None
    thickness: float
    in_floats: bool = False

    def __call__(self) -> Image:
        return next(decoded([self]))


def read_header(path: Path) -> Any:
    pydicom = from_extra("pydicom", "bio", f"{path}, a DICOM file,")
    with decoding(path):
        return pydicom.dcmread(path, stop_before_pixels=True)


def open_images(path: Path, header: Any = None) -> list[Image]:
    header, pydicom = read_header(path) if header is None else header, from_extra("pydicom", "bio", str(path))
    with decoding(path):
        if "Rows" not in header:
            raise InputError(f"{path} is a DICOM file without a picture")
        syntax = header.file_meta.TransferSyntaxUID
        if syntax.is_compressed and not pydicom.pixels.get_decoder(syntax).is_available:
            raise InputError(f"{path} is compressed as {syntax.name}; install pylibjpeg[all] to read it")
        count = int(header.get("NumberOfFrames") or 1)
        shape = header.Rows, header.Columns, 1 if header.PhotometricInterpretation.startswith("MONOCHROME") else 3
        check_size(path, shape, count)
        tags = Tags(series=str(header.get("SeriesInstanceUID", "")), is_output=header.get("Manufacturer") == SOFTWARE)
        return [_image(path, header, shape, tags, index if count > 1 else None) for index in range(count)]


def _image(path: Path, header: Any, shape: tuple[int, int, int], tags: Tags, page: int | None) -> Image:
    found, modality = partial(_numbers, header, page or 0), str(header.get("Modality") or "OT")
    slope, intercept, spacing = found("RescaleSlope"), found("RescaleIntercept"), found("PixelSpacing")
    rescale = ((slope or [1.0])[0], (intercept or [0.0])[0]) if slope or intercept else None
    frame = Frame(path, page or 0, rescale, (found("SliceThickness") or [0.0])[0])
    geometry = Geometry()
    if len(spacing) == 2 and min(spacing) > 0:
        geometry = Geometry(dpi=(25.4 / spacing[1], 25.4 / spacing[0]), patient=_plane(header, page or 0, spacing))
    centre, width = found("WindowCenter"), found("WindowWidth")
    has_window = modality == "CT" and centre and width and width[0] > 0
    meaning = Meaning(modality=modality, window=window_at(centre[0], width[0]) if has_window else None)
    is_bytes = shape[2] == 3 or (header.BitsAllocated == 8 and not rescale)
    pixels = Stored(shape, np.dtype(np.uint8 if is_bytes else np.float32), frame)  # at most; the values decide
    return in_file(path, pixels, page, tags=tags, meaning=meaning, geometry=geometry)


def window_at(centre: float, width: float) -> Units:
    return Units(centre - width / 2, centre + width / 2)


def _numbers(header: Any, index: int, name: str) -> list[float]:
    """For one frame, wherever the file keeps them."""
    frames = header.get("PerFrameFunctionalGroupsSequence") or []
    groups = [*([frames[index]] if index < len(frames) else ()), *(header.get("SharedFunctionalGroupsSequence") or ())]
    holders = [item for group in groups for item in group.get(GROUPS[name]) or ()]
    for holder in (*holders, header, *(header.get("DetectorInformationSequence") or ())):
        if (value := holder.get(name)) not in (None, ""):
            numbers = [float(own) for own in (value if isinstance(value, Sequence) else [value])]
            return numbers if np.isfinite(numbers).all() else []
    return []


def _plane(header: Any, index: int, spacing: list[float]) -> tuple[tuple[float, ...], ...] | None:
    corner, ways = (np.array(_numbers(header, index, f"Image{own}Patient")) for own in ("Position", "Orientation"))
    if corner.size != 3 or ways.size != 6 or np.linalg.norm(normal := np.cross(ways[:3], ways[3:])) < 0.9:
        return None
    if "PerFrameFunctionalGroupsSequence" not in header:  # as in SPECT, which gives only its first slice's
        corner = corner + index * float(header.get("SpacingBetweenSlices") or 0) * normal
    return tuple(map(tuple, np.column_stack([ways[:3] * spacing[1], ways[3:] * spacing[0], corner]).tolist()))


def with_one_type(images: Sequence[Image]) -> list[Image]:
    """PET scanners give each slice a slope of its own, and only some of those leave whole numbers."""
    frames = [getattr(image.pixels, "decode", None) for image in images]
    if len({own.rescale for own in frames if isinstance(own, Frame)}) < 2:
        return list(images)
    return [
        replace(image, pixels=replace(image.pixels, decode=replace(own, in_floats=True)))
        if isinstance(own, Frame) and image.dtype != np.uint8
        else image
        for image, own in zip(images, frames, strict=True)
    ]


def decoded(frames: Sequence[Frame]) -> Iterator[Image]:
    """Frames of one file. Padding is masked."""
    path = frames[0].path
    pydicom = from_extra("pydicom", "bio", str(path))
    with decoding(path):
        header = pydicom.dcmread(path, defer_size=1 << 22)
        syntax, count = header.file_meta.TransferSyntaxUID, int(header.get("NumberOfFrames") or 1)
        is_jpeg = syntax in (pydicom.uid.JPEGBaseline8Bit, pydicom.uid.JPEGExtended12Bit)
        if not any(f"{kind}PixelData" in header for kind in ("", "Float", "DoubleFloat")):
            raise damaged(path)  # pydicom drops an element that has no end
        source = path if len(frames) < count and not (syntax.is_deflated or is_jpeg) else header  # a path reads less
        for frame in frames if is_jpeg else ():
            jpeg.check(path, pydicom.encaps.get_frame(header.PixelData, frame.index, number_of_frames=count))
        for frame in frames:
            stored = pydicom.pixels.pixel_array(source, index=frame.index)
            if header.PhotometricInterpretation == "PALETTE COLOR":
                yield Image(pydicom.pixels.apply_color_lut(stored, header))
                continue
            values = pydicom.pixels.apply_modality_lut(stored, header) if "ModalityLUTSequence" in header else None
            values = _rescaled(_black_first(stored, header), frame) if values is None else values
            yield Image(np.atleast_3d(values), _without_padding(stored, header))


def _black_first(stored: Array, header: Any) -> Array:
    if header.PhotometricInterpretation != "MONOCHROME1":
        return stored
    return ~stored if stored.dtype.kind == "i" else (1 << header.BitsStored) - 1 - stored


def _rescaled(stored: Array, frame: Frame) -> Array:
    """In 16 bits if they are whole numbers that fit."""
    if not frame.rescale:
        return stored.astype(np.float32) if frame.in_floats else stored
    slope, intercept = frame.rescale
    values = stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)
    if frame.in_floats or stored.dtype.kind == "f" or not (slope.is_integer() and intercept.is_integer()):
        return values
    return values.astype(np.int16) if values.min() >= -(2**15) and values.max() < 2**15 else values


def _without_padding(stored: Array, header: Any) -> Array | None:
    ends = [own for name in ("Value", "RangeLimit") if isinstance(own := header.get(f"PixelPadding{name}"), int)]
    if not ends or stored.ndim > 2:
        return None
    ends = np.array(ends).astype(stored.dtype).tolist()  # some scanners give it the wrong sign
    return ((stored < min(ends)) | (stored > max(ends)))[..., None]
