import cv2
import numpy as np
import pytest
from scenes import blur, difference, luminance, psnr, real, save, scenery, texture

import fuselet
from fuselet import InputError, metrics
from fuselet.rules import Exposure, Thermal

SHAPE = (240, 320)
PERSON = np.s_[100:140, 150:164]


@pytest.fixture
def infrared():
    image = 96 + scenery(SHAPE, 5) // 24
    image[PERSON] += 45
    return blur(image, 1)


def thermal(*sources):
    return fuselet.fuse(sources, preset="thermal")


def lab(image):
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


@pytest.mark.parametrize(("folder", "edges"), [("vifb", 0.632), ("tno42", 0.493)])
def test_thermal_keeps_more_edges_than_the_published_methods(shared, folder, edges):
    assert np.mean([metrics.qabf(pair, thermal(*pair)) for pair in real(shared, folder)]) >= edges


@pytest.mark.parametrize("glare", [False, True])
@pytest.mark.parametrize("grey", [False, True])
def test_untinted_a_warm_person_shows_through_foliage_and_glare(infrared, glare, grey):
    visible = texture(SHAPE, 1 if grey else 3)
    if glare:
        visible[40:200, 80:240] = 255
    fused = fuselet.fuse([infrared, visible], Thermal(tint=grey), "thermal")
    assert luminance(fused)[PERSON].mean() - luminance(fused)[90:150, 130:184].mean() > 25
    assert metrics.hot_target_retention(infrared, luminance(fused)) > 0.8
    assert grey or np.abs(np.diff(fused[PERSON].mean(axis=(0, 1)))).max() < 15


@pytest.mark.parametrize("ground", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (90, 150, 230), (40, 110, 30)])
@pytest.mark.parametrize("engine", [False, True])
@pytest.mark.parametrize("place", [np.s_[100:124, 150:158], np.s_[60:200, 110:240]])
def test_a_warm_thing_is_orange_all_over_on_any_ground_whatever_is_hotter(ground, engine, place):
    counts, visible = 8000.0 + scenery(SHAPE, 5) / 3, np.full((*SHAPE, 3), ground, np.uint8)
    counts[20:40, 20:50] += 2000 * engine
    empty = thermal(blur(counts, 1).astype(np.uint16), visible)
    counts[place] = 8400
    change = (lab(thermal(blur(counts, 1).astype(np.uint16), visible)) - lab(empty))[place][3:-3, 3:-3]
    assert np.linalg.norm(change, axis=2).min() > 15 and change[..., 2].min() > 0


def test_a_good_visible_picture_stays_as_it_is_where_nothing_is_warm():
    visible, heat = texture(SHAPE) // 2 + 70, 150 + texture(SHAPE, 1, seed=5) // 20
    visible[:90], heat[:90] = (110, 160, 235), 20
    assert difference(thermal(blur(heat, 1), visible), visible).mean() < 1.5


@pytest.mark.parametrize("blinding", [3, 150, 255])
def test_in_darkness_smoke_and_glare_the_infrared_carries_the_scene(blinding):
    visible, heat, inside = texture(SHAPE) // 2 + 70, texture(SHAPE, 1, seed=5), np.s_[80:160, 110:210]
    visible[40:200, 70:250] = blinding
    detail = [(own - blur(own, 4))[inside].ravel() for own in (luminance(thermal(heat, visible)), heat.astype(float))]
    assert np.corrcoef(*detail)[0, 1] > 0.8 and detail[0].std() > 0.4 * detail[1].std()


def test_thermal_keeps_the_colour_and_takes_what_cameras_give(infrared):
    visible = texture(SHAPE) // 2 + 40
    expected = thermal(infrared, visible)
    assert difference(np.diff(expected.astype(int)), np.diff(visible.astype(int)))[:, :130].max() <= 1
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


def test_deghosting_can_be_turned_off_and_leaves_a_still_scene_alone(radiance):
    radiance[200:, 100:200] *= np.exp(5 * np.hanning(100))[:, None] * (1, 0.8, 0.3)  # glare, which clips one frame
    frames, off = bracket(radiance, (-5, 2)), Exposure(deghost=False)
    np.testing.assert_array_equal(fuselet.fuse(frames, off, "exposure"), fuselet.fuse(frames, preset="exposure"))
    frames[0][60:100, 40:80], frames[1][120:160, 40:80] = 200, 10
    assert difference(fuselet.fuse(frames, off, "exposure"), fuselet.fuse(frames, preset="exposure")).max() > 40


def test_a_window_keeps_its_contrast_and_gets_no_halo(radiance):
    radiance[:, :190] = 0.03
    frames, window = bracket(radiance, (-3, 3)), np.s_[55:125, 205:275]
    fused = luminance(fuselet.fuse(frames, preset="exposure"))
    assert fused[window].std() > 0.85 * luminance(frames[0])[window].std()
    assert np.abs(np.diff(blur(fused, 2)[:, 100:178])).max() < 0.35


def test_exposure_gives_no_colour_that_no_source_has(radiance):
    radiance[:] = radiance[..., :1]
    radiance[100:200, 40:140] *= (3, 0.3, 0.1)
    fused = fuselet.fuse(bracket(radiance), preset="exposure").astype(int)
    fused[100:200, 40:140] = 0
    assert np.ptp(fused, axis=2).max() <= 1


def test_white_padding_around_a_warped_infrared_picture_is_not_heat():
    visible, heat = texture((240, 320)), 60 + texture((240, 320), 1, 3) // 4
    heat[100:140, 150:170] = 220
    turn = cv2.getRotationMatrix2D((160, 120), 4, 0.85)
    padded = cv2.warpAffine(heat, turn, (320, 240), borderValue=255)
    change = np.abs(fuselet.fuse([padded, visible], preset="thermal").astype(int) - visible).max(axis=2)
    assert change[:8].mean() < 3 and change[112:128, 156:164].mean() > 40
