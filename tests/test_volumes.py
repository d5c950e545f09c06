import json

import cv2
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from phantoms import (
    LESION,
    dataset,
    grid,
    hottest_place,
    plane,
    read_nifti,
    save_dicom,
    save_enhanced,
    save_nifti,
    save_series,
    scanned,
)
from scipy.ndimage import map_coordinates

import fuselet
from fuselet import InputError, files
from fuselet.fusion.volumes import passed_along
from fuselet.image.volume import Grid, Volume
from fuselet.runtime.threads import Workers

SHAPE, AXIAL = (40, 80, 96), grid((40, 80, 96), (2.5, 2.5, 4))
CT = scanned("CT", SHAPE, AXIAL, 5)
PET_SHAPE, PET_GRID = (44, 64, 64), grid((44, 64, 64), (5, 5, 5), centre=(9, -6, 3))
PET = scanned("PT", PET_SHAPE, PET_GRID)


def fused(output, *paths, **options):
    return files.fuse(paths, output, preset="medical", **options)


@pytest.fixture
def study(tmp_path):
    return save_series(tmp_path / "study/a", "CT", CT, AXIAL, number=2), save_series(
        tmp_path / "study/b", "PT", PET, PET_GRID, number=3
    )


@pytest.mark.parametrize("turn", [(0, 0, 0), (90, 0, 0), (0, 90, 90), (180, 0, 0), (20, -15, 30)])
@pytest.mark.parametrize("kind", ["classic", "enhanced", "nifti", "spect"])
def test_a_lesion_is_drawn_where_it_is(tmp_path, kind, turn):
    affine = grid(shape := (56, 60, 64), (4.5, 4, 5), turn, (9, -6, 3))
    values, path = scanned("PT", shape, affine), tmp_path / "second"
    if kind == "spect":
        detector = dataset(**plane(affine, len(values) - 1))
        tags = {"DetectorInformationSequence": [detector], "PixelSpacing": detector.PixelSpacing}
        save_dicom(path, values[::-1], "NM", SpacingBetweenSlices=-5, **tags)
    elif kind == "nifti":
        path = save_nifti(tmp_path / "second.nii.gz", values, affine)
    else:
        (save_series if kind == "classic" else save_enhanced)(path, "PT", values, affine)
    colours, placed = read_nifti(fused(tmp_path / "out.nii.gz", path, save_series(tmp_path / "ct", "CT", CT, AXIAL)))
    np.testing.assert_allclose(placed, AXIAL, atol=1e-4)
    assert np.linalg.norm(hottest_place(colours, placed) - LESION) < 1


def test_a_tilted_gantry_and_uneven_slices_are_placed(tmp_path):
    affine, levels = grid(SHAPE, (2.5, 2.5, 3), (15, 0, 0)), np.r_[-8:20:2, 20:46]
    affine[:3, 2] = 0, 0, 3
    ct = save_series(tmp_path / "ct", "CT", scanned("CT", SHAPE, affine, levels=levels), affine, levels)
    pet = save_series(tmp_path / "pet", "PT", scanned("PT", SHAPE, affine, levels=levels), affine, levels)
    for first in (ct, save_nifti(tmp_path / "ct.nii", CT, AXIAL)):
        assert (
            np.linalg.norm(hottest_place(*read_nifti(fused(tmp_path / f"on_{first.name}.nii", first, pet))) - LESION)
            < 1
        )


def test_slices_are_interpolated_as_scipy_does():
    voxels = np.random.default_rng(0).random((9, 12, 14, 1), np.float32)
    own, onto = grid((9, 12, 14), (2, 2, 3)), grid((5, 6, 6), (1.5, 1.5, 1.5), (20, 30, 40))
    volume = Volume(voxels, Grid((12, 14), own, np.arange(9.0)), "")
    found = [volume.slice_on(Grid((6, 6), onto, np.arange(5.0)), k, 0) for k in range(5)]
    places = np.linalg.solve(own, onto)[:3] @ np.vstack([np.indices((5, 6, 6))[::-1].reshape(3, -1), np.ones(180)])
    np.testing.assert_allclose(np.ravel(found), map_coordinates(voxels[..., 0], places[::-1], order=1), atol=1e-5)


def test_a_thin_lesion_between_thick_slices_is_not_stepped_over(tmp_path):
    thin, values = grid((80, 40, 40), (6, 6, 1)), np.zeros((80, 40, 40), np.float32)
    values[39:41, 18:22, 18:22] = 1000
    thick = save_nifti(tmp_path / "ct.nii", CT[:10], grid((10, 80, 96), (2.5, 2.5, 8)))
    colours, _ = read_nifti(fused(tmp_path / "out.nii", thick, save_nifti(tmp_path / "pet.nii", values, thin)))
    assert np.ptp(colours, axis=3).max() > 20


def test_dicom_output_is_a_derived_series_that_itk_places_with_its_sources(study, tmp_path):
    folder = fused(tmp_path / "fused.dcm", *study)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    source = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(study[0])))
    for name in ("GetOrigin", "GetSpacing", "GetDirection", "GetSize"):
        np.testing.assert_allclose(getattr(image, name)(), getattr(source, name)(), atol=1e-4)
    assert np.linalg.norm(hottest_place(sitk.GetArrayFromImage(image), AXIAL) - LESION) < 1
    headers = [pydicom.dcmread(path) for path in folder.iterdir()]
    assert len({own.SOPInstanceUID for own in headers}) == 40 and len({own.SeriesInstanceUID for own in headers}) == 1
    first = headers[0]
    assert (first.StudyInstanceUID, first.FrameOfReferenceUID, first.PatientID) == ("1.2.3", "1.2.4", "P-31415")
    assert first.ImageType[0] == "DERIVED" and not first.SeriesInstanceUID.startswith("1.2.5.")


@pytest.mark.parametrize("name", ["out.nii", "pictures"])
def test_patient_data_goes_nowhere_else(study, tmp_path, name):
    output = fused(tmp_path / name, *study)
    for path in [output] if output.is_file() else output.iterdir():
        assert b"Phantom" not in path.read_bytes() and b"P-31415" not in path.read_bytes()


def test_a_whole_study_is_one_source_and_its_scouts_and_results_are_left_out(study, tmp_path):
    save_dicom(study[0] / "scout", CT[0], "CT", 1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **plane(AXIAL, 0))
    (study[0] / "copy").write_bytes((study[0] / "CT3").read_bytes())
    (study[0] / "notes.txt").write_text("none")
    fused(tmp_path / "study/fused.dcm", *study)
    expected = fused(tmp_path / "named.nii", *study).read_bytes()
    assert fused(tmp_path / "whole.nii", tmp_path / "study").read_bytes() == expected
    assert fused(tmp_path / "files.nii", study[0] / "CT*", *study[1].iterdir()).read_bytes() == expected
    save_series(tmp_path / "study/c", "MR", PET[:3], PET_GRID, number=7)
    with pytest.raises(InputError, match=r"holds 3 scans.*series 7"):
        fused(tmp_path / "out.nii", tmp_path / "study")
    assert fused(tmp_path / "picked.nii", tmp_path / "study", series=[2, 3]).read_bytes() == expected


def test_one_scale_serves_the_series_and_ct_follows_its_window(tmp_path):
    values = np.zeros((6, 32, 32), np.float32) + np.float32([0, 20, 40, 60, 80, 100])[:, None, None]
    affine = grid(values.shape, (2, 2, 2))
    ct = save_series(tmp_path / "ct", "CT", values, affine, WindowCenter=[40, 600], WindowWidth=[80, 2000])
    pet = save_series(tmp_path / "pet", "PT", 0 * values, affine)
    for window, expected in ((None, [0, 64, 128, 191, 255, 255]), ((100, 200), [0, 25, 51, 76, 102, 128])):
        shown = read_nifti(fused(tmp_path / "out.nii", ct, pet, window=window, overwrite=True))[0]
        np.testing.assert_allclose(shown.mean(axis=(1, 2, 3)), expected, atol=1)


def test_anatomy_stays_readable_under_the_hottest_uptake():
    ct = fuselet.Image(np.tile(np.float32([0, 700]), (32, 16)), meaning=fuselet.Meaning(modality="CT"))
    shown = fuselet.fuse(
        [ct, fuselet.Image(np.ones((32, 32)), meaning=fuselet.Meaning(modality="PT"))], preset="medical", depth=8
    )
    grey = cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY).astype(int)
    assert grey[0, 1] - grey[0, 0] > 0.45 * 128 and np.ptp(shown, axis=2).min() > 120


def test_a_statistical_map_is_blue_where_negative_and_leaves_the_rest_grey(tmp_path):
    values = np.zeros(PET_SHAPE, np.float32)
    values[20:24, 30:34, 20:24], values[20:24, 30:34, 40:44], values[:5] = 4, -4, np.nan
    paths = (
        save_nifti(tmp_path / "a.nii", values, PET_GRID),
        save_nifti(tmp_path / "b.nii", scanned("MR", SHAPE, AXIAL), AXIAL),
    )
    colours = read_nifti(fused(tmp_path / "out.nii", *paths))[0].astype(int)
    warmth = colours[..., 0] - colours[..., 2]
    assert warmth[..., :48].max() > 100 > -100 > warmth[..., 48:].min() and (warmth != 0).mean() < 0.01
    (tmp_path / "a.json").write_text(json.dumps({"Modality": "MR"}))
    assert read_nifti(fused(tmp_path / "grey.nii", *paths))[0].shape[3] == 1
    assert read_nifti(fused(tmp_path / "said.nii", *paths, modalities=["PET", "MR"]))[0].shape[3] == 3


def test_padding_is_black_and_sets_no_scale(tmp_path):
    values = scanned("MR", SHAPE, AXIAL)
    padded = np.where(np.arange(96) < 3, 30000, values)
    pet = save_series(tmp_path / "pet", "PT", PET, PET_GRID)
    plain = read_nifti(fused(tmp_path / "a.nii", save_series(tmp_path / "a", "MR", values, AXIAL), pet))[0]
    found = read_nifti(
        fused(tmp_path / "b.nii", save_series(tmp_path / "b", "MR", padded, AXIAL, PixelPaddingValue=30000), pet)
    )[0]
    assert np.abs(plain.astype(int) - found).max() <= 1


def test_linked_slices_flicker_less(tmp_path, monkeypatch):
    shape, rng = (24, 96, 96), np.random.default_rng(1)
    affine, paths = grid(shape, (1, 1, 1)), []
    for name in ("a_mr.nii", "b_mr.nii"):  # equally detailed, so that noise decides
        detail = cv2.GaussianBlur(rng.normal(500, 400, shape[1:]), (0, 0), 1.2)
        paths.append(save_nifti(tmp_path / name, np.float32(detail + rng.normal(0, 12, shape)), affine))
    linked = read_nifti(fused(tmp_path / "linked.nii", *paths))[0]
    monkeypatch.setattr("fuselet.fusion.volumes.LINK", 0)
    alone = read_nifti(fused(tmp_path / "alone.nii", *paths))[0]
    flicker = [np.quantile(own.std(axis=0), 0.99) for own in (linked, alone)]
    assert flicker[0] < 0.95 * flicker[1]


def test_messages_along_a_chain_give_the_best_labelling():
    evidence = np.random.default_rng(0).random((8, 2, 1, 1), np.float32)
    labels = (evidence + passed_along(list(evidence), 0.2))[..., 0, 0].argmax(axis=1)
    every = np.indices((2,) * 8).reshape(8, -1).T
    scores = evidence[np.arange(8), every, 0, 0].sum(axis=1) - 0.2 * np.abs(np.diff(every)).sum(axis=1)
    assert labels.tolist() == every[scores.argmax()].tolist()


@pytest.mark.parametrize(
    ("modality", "turn", "shift"), [("PT", (4, -6, 9), (20, -14, 400)), ("MR", (-12, 5, -3), (-8, 11, 6))]
)
def test_other_frames_of_reference_are_refused_or_registered(tmp_path, modality, turn, shift):
    from fuselet.files.scan_listing import open_scans
    from fuselet.files.scans import Showing, in_one_frame

    stated = grid((1, 1, 1), (1, 1, 1), turn, shift) @ PET_GRID
    values = scanned(modality, PET_SHAPE, PET_GRID, 30)
    paths = (
        save_series(tmp_path / "ct", "CT", CT, AXIAL),
        save_series(tmp_path / "b", modality, values, stated, FrameOfReferenceUID="1.9"),
    )
    with pytest.raises(InputError, match="different frames of reference"):
        fused(tmp_path / "out.nii", *paths)
    with Workers() as workers:
        found = in_one_frame(open_scans(paths, None), Showing(), True, None, workers)[0][1].grid.affine
    body = np.array([(*own, 1) for own in np.ndindex(2, 2, 2)]) * (160, 120, 140, 1) - (80, 60, 70, 0)
    assert np.linalg.norm(body @ (found @ np.linalg.inv(PET_GRID)).T - body, axis=1).max() < 2.5


def test_scans_with_nothing_in_common_are_not_aligned(tmp_path):
    noise = np.random.default_rng(0).random(PET_SHAPE, np.float32)
    with pytest.raises(InputError, match="cannot align"):
        fused(
            tmp_path / "out.nii",
            save_nifti(tmp_path / "a.nii", CT, AXIAL),
            save_nifti(tmp_path / "b.nii", noise, PET_GRID),
            align=True,
        )


def test_pictures_of_a_nifti_are_upright_and_a_rerun_leaves_none_stale(tmp_path):
    turned = grid(SHAPE, (2.5, 2.5, 4), (0, 0, 180))
    pet = save_nifti(tmp_path / "pet.nii", PET, PET_GRID)
    folder = fused(tmp_path / "out", save_nifti(tmp_path / "ct.nii", scanned("CT", SHAPE, turned), turned), pet)
    colours = np.array([cv2.imread(str(path))[..., ::-1] for path in sorted(folder.iterdir())])
    assert np.linalg.norm(hottest_place(colours, AXIAL) - LESION) < 1
    (folder / "mine.txt").write_text("kept")
    with pytest.raises(InputError, match="not empty"):
        fused(folder, tmp_path / "ct.nii", pet)
    fused(folder, save_nifti(tmp_path / "ct.nii", CT[:3], AXIAL), pet, overwrite=True)
    assert sorted(path.name for path in folder.iterdir()) == ["mine.txt", *(f"slice000{k}.png" for k in (1, 2, 3))]


def test_one_slice_over_a_volume_gives_a_picture_and_other_jobs_do_not_misplace_it(study, tmp_path):
    ct = save_dicom(tmp_path / "ct.dcm", CT[23], "CT", **plane(AXIAL, 23))
    colours = cv2.imread(str(fused(tmp_path / "out.png", ct, study[1])))[None, ..., ::-1]
    assert np.linalg.norm((hottest_place(colours, AXIAL) - LESION)[:2]) < 1
    wide = save_dicom(tmp_path / "pet.dcm", CT[23], "PT", **plane(grid(SHAPE, (4, 4, 4)), 23))
    with pytest.raises(InputError, match="lie differently"):
        files.fuse([ct, wide], tmp_path / "plain.tif")


def test_what_is_ambiguous_or_damaged_is_named(study, tmp_path):
    ct, pet = study
    series, cut = tmp_path / "time.nii", save_nifti(tmp_path / "cut.nii.gz", CT, AXIAL)
    save_nifti(series, np.zeros((3, 4, 5, 6), np.float32), AXIAL)
    cut.write_bytes(cut.read_bytes()[:-3000])
    far = save_nifti(tmp_path / "far.nii", PET, grid(PET_SHAPE, (5, 5, 5), centre=(0, 0, 900)))
    echoes = save_series(tmp_path / "echoes", "MR", CT[:4], AXIAL, [0, 0, 1, 1])
    nibabel.Nifti1Image(PET.T, None).to_filename(tmp_path / "lost.nii")
    for paths, name, message in [
        ((ct, tmp_path / "lost.nii"), "out.nii", "which way it lies"),
        ((ct, series), "out.nii", "holds 3 volumes"),
        ((cut, pet), "out.nii", "cut.nii.gz is truncated"),
        ((ct, far), "out.nii", "does not overlap"),
        ((ct, echoes), "out.nii", "lie in one place"),
        ((ct, pet), "out.png", "has 40 slices"),
        ((ct, pet), "out.nrrd", "cannot tell what format"),
        ((far, far), "out.dcm", "needs a DICOM source"),
        ((ct, pet), "study", "holds sources"),
    ]:
        with pytest.raises(InputError, match=message):
            fused(tmp_path / name, *paths)
    assert not list(tmp_path.glob(".*")) and not list(tmp_path.glob("out*"))


def test_the_command(cli, study, tmp_path):
    done = cli("fuse", *study, "--preset", "medical", "--window", "-600,1500", "--reference", 2, "-o", "out.nii.gz")
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(read_nifti(tmp_path / "out.nii.gz")[1], PET_GRID, atol=1e-4)
