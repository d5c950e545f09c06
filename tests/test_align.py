import json
import struct

import cv2
import numpy as np
import pytest
import scenes
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow
from scenes import blur, difference, focus_pair, load, noisy, psnr, save, shifted, slanted, texture

import fuselet
from fuselet import files
from fuselet.alignment import patches
from fuselet.alignment.record import Alignment, Registration
from fuselet.alignment.thumbnail import thumbnail_of
from fuselet.errors import InputError
from fuselet.image.arrays import as_image

INSIDE = np.s_[30:-30, 30:-30]
SCENE = texture((300, 400))
POINTS = np.mgrid[40:360:9j, 40:260:9j].reshape(2, -1).T
GREY = SCENE[..., 1]


def movement(x=0, y=0, scale=1, turn=0, tilt=0):
    matrix = np.vstack([cv2.getRotationMatrix2D((199.5, 149.5), -turn, scale), (tilt, 0, 1)])
    matrix[:2, 2] += x, y
    return matrix


def seen(picture, matrix, size=(400, 300)):
    return cv2.warpPerspective(picture, matrix, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)


def error(alignment, matrices, points=POINTS):
    """The worst picture's mean, in its own pixels."""
    truths = (cv2.perspectiveTransform(points[None], matrix)[0] for matrix in matrices)
    return max(np.hypot(*(alignment.map(k, points) - truth).T).mean() for k, truth in enumerate(truths))


def sweep(count, spread=1.0):
    """Of a slope, each frame sharp in one band."""
    sigmas, rows = [0.3, 1, 2, 4, 8], np.linspace(0, count - 1, 300)[:, None]
    blurs = [blur(GREY.astype(np.float32), sigma) for sigma in sigmas]
    for k in range(count):
        level = np.interp(spread * np.abs(rows - k), sigmas, range(5))
        yield noisy(sum(own * np.clip(1 - np.abs(level - j), 0, 1) for j, own in enumerate(blurs)), 1.5, k)


def heat(zoom, turn=0, size=(160, 128), scene=GREY):
    """As another sensor sees the middle of the scene, and the matrix from the scene to that."""
    scale = zoom * size[1] / len(scene)
    matrix = np.vstack([cv2.getRotationMatrix2D((0, 0), turn, scale), (0, 0, 1)])
    matrix[:2, 2] = np.divide(size, 2) - matrix[:2, :2] @ (np.array(scene.shape[::-1]) * (0.52, 0.49))
    return seen(blur(np.abs(2 * scene.astype(int) - 255).astype(np.uint8), 0.4 / scale), matrix, size), matrix


def test_fuse_aligns_to_the_first_source_and_padding_never_shows():
    left, right, truth = focus_pair((240, 320))
    fused = fuselet.fuse([left, shifted(right, angle=0.7)], align=True)
    assert psnr(fused[INSIDE], truth[INSIDE]) > 39 and psnr(fused, truth) > 35


def test_another_sensor_or_light_is_aligned_by_its_edges():
    visible = texture((300, 400))
    infrared = blur(np.abs(2 * visible[..., 1].astype(int) - 255).astype(np.uint8), 1)
    for job in (
        lambda ir, **options: fuselet.fuse([ir, visible], preset="thermal", **options),
        lambda ir, **options: fuselet.enhance(visible // 9, ir, **options),
    ):
        assert (
            psnr(job(shifted(infrared), align=True)[INSIDE], job(infrared)[INSIDE])
            > psnr(job(shifted(infrared))[INSIDE], job(infrared)[INSIDE]) + 8
        )


def test_unrelated_pictures_are_refused():
    with pytest.raises(fuselet.InputError, match="cannot align source 2"):
        fuselet.fuse([texture((240, 320), seed=seed) for seed in range(2)], align=True)


@pytest.mark.parametrize(
    "scene", ["vifb/fight/*", "vifb/snow/*", "tno42/01/*", "daynight/spa/*", "seasons/forest_summer_winter/*"]
)
def test_a_shift_of_a_real_pair_is_taken_out_again(shared, scene):
    moving, fixed = map(scenes.load, sorted((shared / "data").glob(scene)))
    points = np.array([fixed.shape[1::-1]]) / 2
    plain, moved = (fuselet.align([fixed, image], 0).map(1, points) for image in (moving, shifted(moving)))
    assert np.hypot(*(moved - plain - (9.4, -6.3))[0]) < 1.5


@given(st.floats(-30, 30), st.floats(-30, 30), st.floats(0.93, 1.07), st.floats(-3, 3), st.floats(0.3, 1))
def test_a_movement_is_found_and_reported_through_blur_and_exposure(x, y, scale, turn, gain):
    matrix = movement(x + np.copysign(2, x), y, scale, turn)
    found = fuselet.align([GREY, noisy(blur(seen(GREY, matrix), 1.5) * gain, 1)], 0)
    report = found.movement(1)
    assert error(found, [np.eye(3), matrix]) < 0.1 and report["residual"] < 0.3
    assert report["shift"] == pytest.approx([x + np.copysign(2, x), y], abs=0.1)
    assert (report["scale"], report["turn"]) == (pytest.approx(scale, abs=1e-3), pytest.approx(turn, abs=0.05))


@pytest.mark.parametrize("order", [range(9), (6, 0, 8, 3, 4, 1, 7, 2, 5)])
def test_a_breathing_shaken_stack_is_followed_in_any_order(order):
    jolts = np.random.default_rng(0).normal(0, (3, 3, 0.3, 2e-5), (9, 4))
    matrices = [
        movement(x, y, 1.018 ** (k - 4), *rest) if k != 4 else np.eye(3) for k, (x, y, *rest) in enumerate(jolts)
    ]
    frames = list(map(seen, sweep(9, 2), matrices))
    found = fuselet.align([frames[k] for k in order])
    assert found.reference == 4 and error(found, [matrices[k] for k in order]) < 0.3


def test_a_long_stack_does_not_drift():
    matrices = [movement(0.2 * k, 0, 1.0005**k) for k in range(-75, 76)]
    assert error(fuselet.align(map(seen, sweep(151, 0.15), matrices)), matrices) < 1


def test_frames_that_did_not_move_are_not_resampled():
    assert [own.matrix for own in fuselet.align(sweep(30, 0.7)).pictures] == [None] * 30


@pytest.mark.parametrize("name", ["beads", "microtubules"])
def test_real_microscope_stacks_are_left_as_they_are(shared, name):
    found = fuselet.align(tifffile.imread(shared / f"data/microscopy/{name}.tif"))
    assert all(own.matrix is None for own in found.pictures)


def test_a_misfired_frame_does_not_break_the_chain():
    matrices = [movement(4 * k, -3 * k) for k in range(-3, 4)]
    frames = list(map(seen, sweep(7), matrices))
    frames[1] = noisy(np.full_like(GREY, 5), 1)
    assert error(fuselet.align(frames, 3), matrices[:1]) < 0.3


def test_near_and_far_things_that_sway_apart_are_each_placed_where_they_are_sharp():
    sways, far = np.array([(4, 0), (-3, 2), (0, 0), (3, -3), (-4, -2)]), np.arange(400) >= 200
    frames = [
        noisy(np.where(far, blur(shifted(GREY, *sway), 4.3 - k), blur(shifted(GREY, *-sway), 0.3 + k)), 1, k)
        for k, sway in enumerate(sways)
    ]
    found, near_point, far_point = fuselet.align(frames), np.array([(90, 150)]), np.array([(310, 150)])
    assert found.map(0, near_point) == pytest.approx(near_point - sways[0], abs=0.3)
    assert found.map(4, far_point) == pytest.approx(far_point + sways[4], abs=0.3)


def swollen(picture):
    """With its middle moved five pixels to the left."""
    y, x = np.indices(picture.shape[:2], np.float32)
    return cv2.remap(picture, x + 5 * np.exp(-((x - 200) ** 2 + (y - 150) ** 2) / 2 / 35**2), y, cv2.INTER_LANCZOS4)


def test_a_small_movement_is_corrected_there_and_nowhere_else():
    pair = [noisy(GREY, 1), noisy(swollen(GREY), 1, 1)]
    found, middle = fuselet.align(pair), np.s_[120:180, 170:230]
    assert found.map(1, [(200, 150), (30, 30), (370, 270)]) == pytest.approx(
        np.array([(195, 150), (30, 30), (370, 270)]), abs=0.3
    )
    pair[0] = blur(GREY, 3)
    for job in (fuselet.fuse, fuselet.stack):
        assert (
            psnr(job(pair, align=found)[middle], GREY[middle]) > psnr(job(pair, align=False)[middle], GREY[middle]) + 8
        )


@pytest.mark.parametrize(("zoom", "turn"), [(1, 0), (1.5, -3), (2.4, 2)])
def test_a_narrower_sensor_is_found_whichever_is_the_reference(zoom, turn):
    narrow, matrix = heat(zoom, turn)
    there = np.mgrid[10:150:5j, 10:120:5j].reshape(2, -1).T
    here = cv2.perspectiveTransform(there[None], np.linalg.inv(matrix))[0]
    assert error(fuselet.align([narrow, SCENE]), [matrix, np.eye(3)], here) < 0.6
    assert error(fuselet.align([narrow, SCENE], 0), [np.eye(3), np.linalg.inv(matrix)], there) < 1.5


def with_focal_length(path, picture, length):
    exif = Pillow.Exif()
    exif.get_ifd(0x8769)[0xA405] = length
    Pillow.fromarray(picture).save(path, exif=exif, quality=95)


def with_flir_zoom(path, zoom):
    """A FLIR header, an index of one record, and that record."""
    data = b"FFF\0".ljust(20, b"\0") + struct.pack(">III", 100, 32, 1) + struct.pack(">H10xII12x", 42, 64, 8)
    block, jpeg = b"FLIR\0\1\0\0" + data + struct.pack("<f2h", zoom, 0, 0), path.read_bytes()
    path.write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block + jpeg[2:])


@pytest.mark.parametrize("hint", ["focal lengths", "flir"])
def test_a_view_four_times_narrower_is_found_by_what_its_file_says(tmp_path, hint):
    scene = texture((600, 800), 1).squeeze()
    narrow, matrix = heat(4, scene=scene)
    paths = [save(tmp_path / "a.jpg", scene), save(tmp_path / "b.jpg", narrow)]
    with pytest.raises(InputError, match=r"cannot align .*b\.jpg with .*a\.jpg"):
        files.align(paths, tmp_path / "out")
    if hint == "flir":
        with_flir_zoom(paths[1], 3.9)
    else:
        with_focal_length(paths[0], scene, 24), with_focal_length(paths[1], narrow, 100)
    assert error(files.align(paths, tmp_path / "out"), [np.eye(3), matrix], POINTS / 4 + (360, 260)) < 0.6


def test_black_bars_round_a_photo_are_not_taken_for_edges():
    narrow, matrix = heat(1.2, size=(80, 60))
    barred = cv2.copyMakeBorder(SCENE[40:-40, 40:-40], 40, 40, 40, 40, cv2.BORDER_CONSTANT)
    assert error(fuselet.align([barred, narrow]), [np.eye(3), matrix]) < 0.6


@pytest.mark.parametrize("preset", [None, "thermal"])
def test_no_seam_shows_where_a_narrower_picture_ends(preset):
    matrix = heat(2)[1]
    rig = Alignment(0, [Registration("", (300, 400)), Registration("", (128, 160), matrix)])
    plain = np.tile(np.linspace(60, 200, 400).astype(np.uint8)[:, None], (300, 1, 3))
    fused = fuselet.fuse([plain, np.full((128, 160), 230, np.uint8)], preset=preset, align=rig).astype(int)
    assert fused.shape == plain.shape and max(np.abs(np.diff(fused, 2, axis)).max() for axis in (0, 1)) <= 5


def test_a_bracket_stays_with_its_best_exposure_and_has_no_strip():
    exposures = [np.uint8(255 * np.clip(gain * (SCENE / 255) ** 2.2, 0, 1) ** (1 / 2.2)) for gain in (0.2, 1, 4)]
    held = [shifted(exposures[0], 9, 8), exposures[1], shifted(exposures[2], 7, 11)]
    off = fuselet.fuse(held, preset="exposure", align=True) - fuselet.fuse(exposures, preset="exposure").astype(float)
    assert fuselet.align(held).reference == 1 and np.abs(off[INSIDE]).mean() < 2
    assert max(np.abs(strip).mean() for strip in (off[-4:], off[:, -4:])) < 4


def test_a_saved_alignment_gives_the_same_result(tmp_path):
    pair = [GREY, swollen(shifted(GREY))]
    (found := fuselet.align(pair)).save(tmp_path / "rig.json")
    again = Alignment.load(tmp_path / "rig.json")
    assert again.pictures[1].bend and again.map(1, POINTS) == pytest.approx(found.map(1, POINTS), abs=1e-5)
    np.testing.assert_array_equal(fuselet.fuse(pair, align=again), fuselet.fuse(pair, align=True))


VERSION_1 = {
    "format": "fuselet alignment", "version": 1, "reference": 0,
    "pictures": [
        {"width": 400, "height": 300, "matrix": None},
        {"width": 200, "height": 150, "matrix": [[0.5, 0, 3], [0, 0.5, -2], [0, 0, 1]], "offsets": [[[0, 0], [4, 2]]]},
    ],
}  # fmt: skip


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens(tmp_path, encoding):
    (tmp_path / "rig.json").write_text(json.dumps(VERSION_1, indent=1), encoding, newline="\r\n")
    assert Alignment.load(tmp_path / "rig.json").map(1, [(10, 20), (390, 20)]).tolist() == [[8, 8], [200, 9]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "newer fuselet"),
        ('"reference": 0', '"reference": 2', "reference"),
        ("0.5", "0", "inverse"),
        ("3]", "NaN]", "inverse"),
        ("[0, 0, 1]", "[-1, 0, 1]", "folds"),
        ("[4, 2]", "[4]", ""),
        ("[4, 2]", "[4, 1e9]", "offsets"),
        ("3]", "3000]", "outside"),
        ('"width": 400, ', "", "no 'width'"),
        ("]}", "", ""),
    ],
)
def test_a_bad_file_is_named(tmp_path, old, new, cause):
    (tmp_path / "rig.json").write_text(json.dumps(VERSION_1).replace(old, new))
    with pytest.raises(InputError, match=rf"rig\.json is not an alignment.*{cause}"):
        Alignment.load(tmp_path / "rig.json")


@pytest.mark.parametrize("job", [fuselet.fuse, fuselet.stack])
def test_an_alignment_that_does_not_fit_is_refused(job):
    found = fuselet.align([GREY, shifted(GREY)])
    with pytest.raises(InputError, match="is for 2 pictures, but there are 3"):
        job([GREY] * 3, align=found)
    with pytest.raises(InputError, match="400×299 pixels, but the alignment's picture 1 is 400×300"):
        job([GREY[1:]] * 2, align=found)
    with pytest.raises(InputError, match="its own reference"):
        job([GREY] * 2, align=found, reference=1)


def test_any_frame_can_be_the_one_that_stays_put():
    frames = [shifted(frame, 3 * k, 0) for k, frame in enumerate(slanted(SCENE))]
    assert psnr(fuselet.stack(frames, reference=0, crop=False)[INSIDE], SCENE[INSIDE]) > 33


def test_the_command_calibrates_a_rig_for_other_pictures(tmp_path, cli):
    narrow, _ = heat(1.5)
    save(tmp_path / "photo.png", SCENE), save(tmp_path / "ir.png", narrow)
    done = cli("align", "ir.png", "photo.png", "-o", "rig")
    assert (
        done.returncode == 0
        and "photo.png (the reference)" in done.stdout
        and float(done.stdout.splitlines()[1].split()[2]) == pytest.approx(0.64, abs=0.002)
    )
    one, other = load(tmp_path / "rig/ir.png"), load(tmp_path / "rig/photo.png")[..., 1].astype(int)
    assert one.shape == other.shape and difference(one, blur(np.abs(2.0 * other - 255), 0.7)).mean() < 4
    save(tmp_path / "ir.png", 0 * narrow)
    assert (
        cli(*"fuse ir.png photo.png --preset thermal --alignment rig/alignment.json -o out.png".split()).returncode == 0
    )
    assert load(tmp_path / "out.png").shape == SCENE.shape
    for wrong, cause in (("--alignment rig/alignment.json", "same order"), ("--align --reference 3", "past the last")):
        done = cli(*f"fuse photo.png ir.png {wrong} -o no.png".split())
        assert done.returncode == 2 and cause in done.stderr


def test_uncropped_pictures_are_transparent_where_they_have_nothing(tmp_path):
    paths = [save(tmp_path / "a.png", SCENE), save(tmp_path / "b.png", shifted(SCENE, 10, 0))]
    files.align(paths, tmp_path / "out", crop=False)
    alpha = load(tmp_path / "out/b.png")[..., 3]
    assert alpha[:, :389].all() and not alpha[:, 391:].any()
    with pytest.raises(InputError, match="never overwritten"):
        files.align(paths, tmp_path, overwrite=True)


def test_video_is_aligned_by_frames_that_have_something_in_them(tmp_path):
    narrow, _ = heat(1.3)
    clip = [(0 * narrow, 0 * SCENE)] * 2 + [(narrow, SCENE)] * 3
    expected = fuselet.fuse(clip[-1], preset="thermal", align=True)
    stream = fuselet.Stream(preset="thermal", align=True)
    assert psnr([stream(*frames) for frames in clip][-1], expected) > 40
    for k, frames in enumerate([(heat(1.3, scene=texture((300, 400), seed=4)[..., 0])[0], SCENE), *clip]):
        save(tmp_path / f"ir/{k}.png", frames[0]), save(tmp_path / f"photo/{k}.png", frames[1])
    files.fuse([tmp_path / "ir", tmp_path / "photo"], tmp_path / "out", preset="thermal", align=True, sequence=True)
    assert psnr(load(tmp_path / "out/5.png"), expected) > 40


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_depth_map_painted_on_another_crop_is_put_in_its_place(tmp_path, suffix):
    frames = [shifted(frame, 2 * k - 6, 0) for k, frame in enumerate(slanted(SCENE))]
    paths = [save(tmp_path / f"{k}.png", frame) for k, frame in enumerate(frames)]
    files.stack(paths, tmp_path / "first.png", depth_map=tmp_path / f"depth.{suffix}")
    painted = load(tmp_path / f"depth.{suffix}")
    painted[100:130, 20:50] = painted[150, -5]
    results = [
        load(files.stack(paths, tmp_path / f"out{k}.png", retouch=save(tmp_path / f"painted.{suffix}", own)))
        for k, own in enumerate((painted, painted[7:-2, 5:-9]))
    ]
    assert difference(*results).max() == 0 < difference(results[0], load(tmp_path / "first.png")).max()


def captioned(picture):
    picture = picture.copy()
    picture[-40:] = 0
    return cv2.putText(picture, "2026-05-01 12:00:00 x50", (5, 288), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255,) * 3, 2)


def stopped(picture):
    return picture * cv2.circle(np.zeros_like(picture), (200, 150), 140, (1,) * 3, -1)


@pytest.mark.parametrize("overlay", [captioned, stopped])
def test_what_belongs_to_the_camera_is_not_taken_for_the_scene(overlay):
    with pytest.raises(InputError, match="cannot align"):
        fuselet.align([overlay(GREY), overlay(texture((300, 400), seed=5)[..., 1])])
    other, matrix = heat(1.2, size=(400, 300))
    assert error(fuselet.align([overlay(GREY), overlay(other)], 0), [np.eye(3), matrix]) < 1
    matrices = [movement(2 * k, 0, 1.01**k) for k in range(-3, 4)]
    assert error(fuselet.align(map(overlay, map(seen, sweep(7), matrices))), matrices) < 0.5


def test_a_wild_value_does_not_hide_the_picture():
    moved = seen(GREY, matrix := movement(7, 3)).astype(np.float32)
    moved[50, 60] = 1e9
    assert error(fuselet.align([GREY, moved], 0), [np.eye(3), matrix]) < 0.1


def test_a_gap_beside_a_clipped_frame_goes_on_from_its_own_rim():
    light = np.full((300, 400, 3), (2.0, 2.3, 2.9)) * np.linspace(0.8, 1.2, 300)[:, None, None]
    light[:, :250] = (SCENE[:, :250] / 255) ** 2.2
    pair = [np.uint8(255 * np.clip(gain * light, 0, 1) ** (1 / 2.2)) for gain in (1, 0.25)]
    rig = Alignment(0, [Registration("", (300, 400)), Registration("", (300, 400), movement(15))])
    held = fuselet.fuse([pair[0], shifted(pair[1], 15, 0)], preset="exposure", align=rig)
    assert difference(held, fuselet.fuse(pair, preset="exposure"))[:, -20:].max() < 5


def test_a_patch_that_ends_within_rounding_of_the_last_pixel_is_not_read():
    level = thumbnail_of(as_image(GREY, "grey").normalised(), 2).levels[0]
    corners = np.array([np.subtract(level.values.shape[::-1], patches.SIDE + 1), (40, 40)])
    assert len(patches.match(level, level, corners, lambda points, _: points - 1e-12)) == 1
