"""DICOM, in the modality's own units. Nothing about the patient passes to the result."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats import jpeg
from fuselet.formats.common import damaged, decoding, in_file
from fuselet.image import Geometry, Image, Stored
from fuselet.runtime.limits import check_size


def open_images(path: Path) -> list[Image]:
    pydicom = from_extra("pydicom", "bio", f"{path}, a DICOM file,")
    with decoding(path):
        header = pydicom.dcmread(path, stop_before_pixels=True)
        if "Rows" not in header:
            raise InputError(f"{path} is a DICOM file without a picture")
        if (
            header.file_meta.TransferSyntaxUID.is_compressed
            and not pydicom.pixels.get_decoder(header.file_meta.TransferSyntaxUID).is_available
        ):
            raise InputError(
                f"{path} is compressed as {header.file_meta.TransferSyntaxUID.name}; install pylibjpeg[all] to read it"
            )
        shape, count = (header.Rows, header.Columns), int(header.get("NumberOfFrames") or 1)
        channels = 1 if header.PhotometricInterpretation.startswith("MONOCHROME") else 3
        check_size(path, shape, count)
        down, across = (25.4 / float(millimetres) for millimetres in header.get("PixelSpacing") or (np.inf, np.inf))
    dtype = np.dtype(np.uint8 if channels == 3 else np.float32)  # at most; the values decide
    geometry = Geometry(dpi=(across, down) if across else None)
    pages = [Stored((*shape, channels), dtype, partial(_decode, path, index)) for index in range(count)]
    return [in_file(path, page, index if count > 1 else None, geometry=geometry) for index, page in enumerate(pages)]


def _decode(path: Path, index: int) -> Image:
    pydicom = from_extra("pydicom", "bio", str(path))

    with decoding(path):
        header = pydicom.dcmread(path, stop_before_pixels=True)
        syntax = header.file_meta.TransferSyntaxUID
        is_jpeg = syntax in (pydicom.uid.JPEGBaseline8Bit, pydicom.uid.JPEGExtended12Bit)
        source: Any = pydicom.dcmread(path) if syntax.is_deflated or is_jpeg else path  # a path lets it read one frame
        if is_jpeg:
            if "PixelData" not in source:  # pydicom drops an element that has no end
                raise damaged(path)
            count = int(header.get("NumberOfFrames") or 1)
            jpeg.check(path, pydicom.encaps.get_frame(source.PixelData, index, number_of_frames=count))
        stored = pydicom.pixels.pixel_array(source, index=index)
        if header.PhotometricInterpretation == "PALETTE COLOR":
            return Image(pydicom.pixels.apply_color_lut(stored, header))
        if header.PhotometricInterpretation == "MONOCHROME1":  # stored with white as the least value
            stored = ~stored if stored.dtype.kind == "i" else (1 << header.BitsStored) - 1 - stored
        values = pydicom.pixels.apply_modality_lut(stored, _rescaling(header, index))
    if values.dtype == np.float64:
        whole = values.astype(np.int64).astype(np.int16)
        values = whole if np.array_equal(whole, values) else values.astype(np.float32)
    return Image(np.atleast_3d(values))


def _rescaling(header: Any, index: int) -> Any:
    """Enhanced multi-frame files keep the slope and intercept in a group, for one frame or for all."""
    for group in (
        *header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1],
        *header.get("SharedFunctionalGroupsSequence", []),
    ):
        if "PixelValueTransformationSequence" in group:
            return group.PixelValueTransformationSequence[0]
    return header
