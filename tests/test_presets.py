import cv2
import numpy as np
import pytest
from scenes import blur, difference, luminance, psnr, real, save, texture

import fuselet
from fuselet import InputError, metrics

SHAPE = (240, 320)
PERSON = np.s_[100:140, 150:164]


@pytest.fixture
def infrared():
    image = 90 + texture(SHAPE, 1, seed=5) // 10
    image[PERSON] += 45
    return blur(image, 1)


def thermal(*sources):
    return fuselet.fuse(sources, preset="thermal")


@pytest.mark.parametrize(("folder", "retention", "edges"), [("vifb", 0.8, 0.632), ("tno42", 0.9, 0.493)])
def test_thermal_meets_its_targets(shared, folder, retention, edges):
    found = [
        metrics.score(pair, thermal(*pair), ["hot_target_retention", "qabf"], infrared=pair[0])
        for pair in real(shared, folder)
    ]
    assert np.mean([scores["hot_target_retention"] for scores in found]) >= retention
    assert np.mean([scores["qabf"] for scores in found]) >= edges


@pytest.mark.parametrize("glare", [False, True])
def test_a_warm_person_shows_through_foliage_and_glare(infrared, glare):
    visible = texture(SHAPE)
    if glare:
        visible[40:200, 80:240] = 255
    fused = luminance(thermal(infrared, visible))
    assert fused[PERSON].mean() - fused[90:150, 130:184].mean() > 25
    assert metrics.hot_target_retention(infrared, fused) > 0.8


def test_thermal_keeps_the_colour_and_takes_what_cameras_give(infrared):
    visible = texture(SHAPE) // 2 + 40
    expected = thermal(infrared, visible)
    assert (
        difference(np.diff(expected.astype(int)), np.diff(visible.astype(int)))[expected.max(axis=2) < 255].max() <= 1
    )
    counts = np.rint(7800 + (infrared - infrared.min()) * (300 / np.ptp(infrared))).astype(np.uint16)
    counts[7, 9], counts[200, 31] = 0, 16383
    forms = [
        counts,
        np.dstack([infrared] * 3),
        infrared / 7 - 40.0,
        cv2.resize(counts, (160, 120), interpolation=cv2.INTER_NEAREST_EXACT),
    ]
    for form in forms:
        for fused in (thermal(form, visible), thermal(visible, form)):
            assert fused.dtype == np.uint8 and psnr(fused, expected) > 35
    with pytest.raises(InputError, match="preset thermal"):
        fuselet.fuse([counts, visible])
    with pytest.raises(InputError, match="field of view"):
        thermal(counts[:100], visible)


def test_a_files_name_tells_which_grey_source_is_infrared(cli, infrared, tmp_path):
    visible = texture(SHAPE, 1)
    save(tmp_path / "camera.png", visible), save(tmp_path / "gate_IR.png", infrared)
    assert cli("fuse", "camera.png", "gate_IR.png", "--preset", "thermal", "-o", "out.png").returncode == 0
    assert difference(cv2.imread(str(tmp_path / "out.png"), 0), thermal(infrared, visible)).max() <= 1


def test_medical_keeps_bone_anatomy_false_colours_and_black():
    radius = np.hypot(*np.mgrid[-128:128, -128:128])
    brain, skull, outside = radius < 80, (radius > 88) & (radius < 98), radius > 99
    mri = (brain * texture(radius.shape, 1).astype(np.uint16) * 7).astype(np.uint16)
    ct = np.select([skull, outside], [1400, -1000], 35).astype(np.int16)
    with pytest.raises(InputError, match="preset medical"):
        fuselet.fuse([mri, ct])
    fused = fuselet.fuse([mri, ct], preset="medical")
    assert fused.dtype == np.uint16 and not fused[outside].any() and fused[skull].mean() > 0.9 * 65535
    assert np.corrcoef(fused[radius < 70], mri[radius < 70])[0, 1] > 0.95

    pet = cv2.applyColorMap(blur(texture(radius.shape, 1, 3), 5), cv2.COLORMAP_JET) // 2 * brain[..., None]
    fused = fuselet.fuse([(mri // 14).astype(np.uint8), pet], preset="medical")
    assert not fused[outside].any()
    assert np.median(difference(np.diff(fused.astype(int)), np.diff(pet.astype(int)))[brain]) <= 1


def bracket(radiance, stops=(-3, 0, 3)):
    return [np.rint(255 * np.clip(radiance * 2.0**stop, 0, 1) ** (1 / 2.2)).astype(np.uint8) for stop in stops]


@pytest.fixture
def radiance():
    scene = 0.12 * (texture(SHAPE) / 128.0) ** 2.2
    scene[40:140, 190:290] *= 16
    return scene


def mertens(frames):
    return np.rint(255 * cv2.createMergeMertens().process(frames).clip(0, 1)).astype(np.uint8)


def test_exposure_beats_mertens_on_real_brackets(shared):
    sets = real(shared, "exposure")
    assert (
        np.mean(
            [metrics.mef_ssim(f, fuselet.fuse(f, preset="exposure")) - metrics.mef_ssim(f, mertens(f)) for f in sets]
        )
        > 0
    )


@pytest.mark.parametrize("stops", [(-3, 2), (-3, 0, 3), (-4, -3, -1, 0, 1, 3)])
def test_exposure_shows_window_and_room_without_clipping(radiance, stops):
    frames = bracket(radiance, stops)
    fused = fuselet.fuse(frames, preset="exposure")
    assert metrics.mef_ssim(frames, fused) > max(0.94, *(metrics.mef_ssim(frames, frame) for frame in frames))
    assert np.mean((luminance(fused) > 253) | (luminance(fused) < 2)) < 0.002


@pytest.mark.parametrize("brightness", [0.01, 0.7])
def test_exposure_leaves_no_ghost(radiance, brightness):
    frames, place = bracket(radiance), np.s_[160:200, 60:85]
    expected = fuselet.fuse(frames, preset="exposure")
    radiance[place] = brightness * np.array([1, 0.6, 0.3])
    for k in (0, 2):
        moved = [*frames[:k], bracket(radiance)[k], *frames[k + 1 :]]
        assert difference(fuselet.fuse(moved, preset="exposure"), expected)[place].mean() < 5
