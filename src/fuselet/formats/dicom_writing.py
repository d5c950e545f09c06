"""A result as a derived DICOM series, in its sources' study and frame of reference."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

import fuselet
from fuselet.errors import InputError, from_extra
from fuselet.formats.common import SOFTWARE
from fuselet.image import Array
from fuselet.image.volume import Grid, Volume

REQUIRED = "PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber"
REQUIRED += " ReferringPhysicianName PositionReferenceIndicator"
OPTIONAL = "SpecificCharacterSet IssuerOfPatientID PatientIdentityRemoved DeidentificationMethod StudyInstanceUID"
OPTIONAL += " StudyDescription FrameOfReferenceUID PatientPosition BodyPartExamined"
FIRST_NUMBER = 9000  # derived series come after the scanner's


def writer(sources: Sequence[Volume], grid: Grid) -> Callable[[Path, int, Array], None]:
    """A function of a path, a slice's index and its pixels. The first source gives the patient and the frame."""
    pydicom = from_extra("pydicom", "bio", "DICOM output")
    scans = [own for own in sources if isinstance(own.header, pydicom.Dataset)]
    if not scans:
        raise InputError("DICOM output needs a DICOM source to take the patient and study from; write NIfTI (.nii.gz)")
    for own in scans:
        if own.header.get("PatientID") != scans[0].header.get("PatientID"):
            raise InputError(
                f"{own.name} and {scans[0].name} have different patient IDs, so cannot share a DICOM series"
            )
    model, now, shared = scans[0].header, datetime.now(), pydicom.Dataset()
    shared.update(dict.fromkeys(REQUIRED.split(), "") | {"StudyInstanceUID": pydicom.uid.generate_uid()})
    shared.update({model[name].tag: model[name] for name in f"{REQUIRED} {OPTIONAL}".split() if name in model})
    if not shared.get("FrameOfReferenceUID") or sources[0].frame != scans[0].frame:
        shared.FrameOfReferenceUID = sources[0].frame or pydicom.uid.generate_uid()

    def decimals(values: Any) -> list[str]:
        return [f"{own:.9g}" for own in np.ravel(values).tolist()]

    names, ways = " + ".join(own.meaning.modality or "OT" for own in sources), grid.affine[:3, :2] / grid.spacing[:2]
    shared.update(
        {
            "SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage,
            "SeriesInstanceUID": pydicom.uid.generate_uid(),
            "SeriesNumber": FIRST_NUMBER + int(model.get("SeriesNumber") or 0) % 1000,
            "SeriesDescription": f"Fused {names}"[:44] + ", not for diagnosis",
            "Modality": "OT",
            "ConversionType": "WSD",
            "ImageType": ["DERIVED", "SECONDARY"],
            "DerivationDescription": f"{names}, scaled for display and fused",
            "Manufacturer": SOFTWARE,
            "SoftwareVersions": fuselet.__version__,
            "ContentDate": f"{now:%Y%m%d}",
            "ContentTime": f"{now:%H%M%S}",
            "ImageOrientationPatient": decimals(ways.T),
            "PixelSpacing": decimals(grid.spacing[1::-1]),
            "SliceThickness": decimals(abs(np.cross(*ways.T) @ grid.affine[:3, 2])),
        }
    )

    def write(path: Path, index: int, pixels: Array) -> None:
        own, bits, is_grey = deepcopy(shared), 8 * pixels.itemsize, pixels.shape[2] == 1
        own.set_pixel_data(pixels[..., 0] if is_grey else pixels, "MONOCHROME2" if is_grey else "RGB", bits)
        own.InstanceNumber = index + 1
        own.ImagePositionPatient = decimals(grid.affine[:3] @ (0, 0, grid.levels[index], 1))
        if is_grey:
            own.WindowCenter, own.WindowWidth = 2 ** (bits - 1), 2**bits
        own.save_as(path, enforce_file_format=True)

    return write
