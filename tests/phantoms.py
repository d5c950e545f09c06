"""A torso that can be scanned on any grid, and files as scanners write them. Places are in mm, in DICOM's axes."""

import nibabel
import numpy as np
import pydicom
from scipy.spatial.transform import Rotation

LESION = np.array([52.0, -20, 14])
# Centre, radii, and what CT, MR and PET show. Later ones lie on top.
ORGANS = [
    ((0, 0, 0), (110, 80, 95), -90, 700, 800),
    ((0, 0, 0), (100, 70, 88), 40, 300, 1500),
    ((-45, -10, -25), (40, 38, 42), 65, 480, 3000),
    ((-40, 0, 50), (28, 32, 24), -800, 30, 300),
    ((40, 15, -45), (18, 14, 26), 150, 900, 4000),
    ((0, 45, 0), (14, 14, 70), 700, 120, 1200),
    (LESION, (7, 7, 7), 45, 350, 24000),
]
FLIP = np.diag([-1.0, -1, 1, 1])


def grid(shape, spacing, turn=(0, 0, 0), centre=(0, 0, 0)):
    """The affine of a centred (slices, rows, columns) grid, from (column, row, slice)."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", turn, degrees=True).as_matrix() * spacing
    affine[:3, 3] = centre - affine[:3, :3] @ (np.subtract(shape[::-1], 1) / 2)
    return affine


def scanned(modality, shape, affine, noise=0, levels=None):
    k, y, x = (
        np.float32(levels if levels is not None else range(shape[0]))[:, None, None],
        *np.indices(shape[1:], np.float32, True),
    )
    places = [row[0] * x + row[1] * y + row[2] * k + row[3] for row in np.float32(affine[:3])]
    values, edge = np.full(shape, -1000 * (modality == "CT"), np.float32), 5 if modality == "PT" else 1.5
    for centre, radii, *shown in ORGANS:
        distance = np.sqrt(
            sum(((own - middle) / radius) ** 2 for own, middle, radius in zip(places, centre, radii, strict=True))
        )
        values += np.clip(0.5 - (distance - 1) * min(radii) / edge, 0, 1) * (
            shown[("CT", "MR", "PT").index(modality)] - values
        )
    values += noise * np.random.default_rng(len(values)).standard_normal(shape, np.float32)
    return values if modality == "CT" else np.abs(values)


def dataset(**tags):
    made = pydicom.Dataset()
    made.update(tags)
    return made


def decimals(values):
    return [f"{own:.6f}" for own in np.ravel(values)]


def plane(affine, level):
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    return {
        "ImagePositionPatient": decimals(affine[:3] @ (0, 0, level, 1)),
        "ImageOrientationPatient": decimals((affine[:3, :2] / spacing).T),
        "PixelSpacing": decimals(spacing[::-1]),
    }


def save_dicom(path, stored, modality, number=1, **tags):
    made = dataset(SOPClassUID=pydicom.uid.CTImageStorage, Modality=modality, SeriesNumber=number, PatientID="P-31415")
    made.update({"StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4", "PatientName": "Phantom^Torso"})
    made.set_pixel_data(np.rint(stored).astype(np.int16), "MONOCHROME2", 16)
    made.update({"SeriesInstanceUID": f"1.2.5.{number}{sum(modality.encode())}"} | tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    made.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, modality, values, affine, levels=None, **tags):
    """Under names that say nothing of their order. Each PET slice has its own slope."""
    names = np.random.default_rng(0).permutation(len(values))
    for name, level, own in zip(names, range(len(values)) if levels is None else levels, values, strict=True):
        slope, intercept = (
            (round(own.max() / 30000 + 0.001, 6), 0) if modality == "PT" else (1, -1024 * (modality == "CT"))
        )
        scale = {"RescaleSlope": f"{slope:.6f}", "RescaleIntercept": intercept}
        save_dicom(
            folder / f"{modality}{name}", (own - intercept) / slope, modality, **plane(affine, level) | scale | tags
        )
    return folder


def save_enhanced(path, modality, values, affine):
    shared = plane(affine, 0)
    groups = dataset(
        PixelMeasuresSequence=[dataset(PixelSpacing=shared["PixelSpacing"])],
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=shared["ImageOrientationPatient"])],
        PixelValueTransformationSequence=[dataset(RescaleSlope=2, RescaleIntercept=0)],
    )
    frames = [
        dataset(PlanePositionSequence=[dataset(ImagePositionPatient=plane(affine, k)["ImagePositionPatient"])])
        for k in reversed(range(len(values)))
    ]
    return save_dicom(
        path,
        values[::-1] / 2,
        modality,
        SharedFunctionalGroupsSequence=[groups],
        PerFrameFunctionalGroupsSequence=frames,
    )


def save_nifti(path, values, affine):
    nibabel.Nifti1Image(values.T, FLIP @ affine).to_filename(path)
    return path


def read_nifti(path):
    """(slices, rows, columns, channels), and the affine."""
    file = nibabel.load(path)
    values = np.asarray(file.dataobj).T
    values = np.stack([values[own] for own in "RGB"], 3) if values.dtype.names else values[..., None]
    return values, FLIP @ file.affine


def hottest_place(colours, affine):
    """The middle of what is most yellow."""
    heat = colours[..., 1].astype(float) - colours[..., 2]
    return affine[:3] @ (*np.argwhere(heat > 0.7 * heat.max()).mean(axis=0)[::-1], 1)
