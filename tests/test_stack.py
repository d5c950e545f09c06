import gc
import weakref

import cv2
import numpy as np
import pytest
import tifffile
from scenes import blur, difference, focus_pair, noisy, psnr, real, save, slanted, texture

import fuselet
from fuselet import InputError, files
from fuselet.formats.reading import open_images
from fuselet.stacking import aligned, merge, passes, survey

SHAPE = (240, 320)
COUNT = 7
SLOPE = np.linspace(0, COUNT - 1, SHAPE[1])
INSIDE = np.s_[20:-20, 20:-20]


@pytest.fixture(scope="module")
def truth():
    return texture(SHAPE)


@pytest.fixture(scope="module")
def frames(truth):
    return slanted(truth)


def shaken(frames, tilt=0):
    rng, moved = np.random.default_rng(0), []
    for k, frame in enumerate(frames):
        warp = np.vstack(
            [cv2.getRotationMatrix2D((160, 120), rng.normal(0, 0.3), 1 + 0.006 * (k - 3)), (tilt * (k - 3), 0, 1)]
        )
        warp[:2, 2] += rng.normal(0, 3, 2)
        image = cv2.warpPerspective(frame, warp, SHAPE[::-1], flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
        moved.append(frame if k == COUNT // 2 else np.rint(image * rng.uniform(0.88, 1, 3)).astype(np.uint8))
    return moved


@pytest.mark.parametrize(("folder", "floor"), [("lytro", 0.758), ("mffw", 0.730), ("greyfocus", 0.705)])
def test_real_pairs_keep_their_edges(shared, folder, floor):
    assert (
        np.mean([fuselet.metrics.qabf(pair, fuselet.stack(pair, align=False)) for pair in real(shared, folder)]) > floor
    )


def test_is_sharp_everywhere_and_knows_the_depth(frames, truth):
    result = fuselet.stack_in_full(frames, align=False)
    assert psnr(result.image, truth) > 43
    assert difference(result.depth, SLOPE).mean() < 0.15 and result.confidence.mean() > 0.95


def test_frames_in_register_are_not_resampled(frames):
    np.testing.assert_array_equal(fuselet.stack(frames), fuselet.stack(frames, align=False))


@pytest.mark.parametrize("tilt", [0, 2e-5])
def test_shake_breathing_perspective_and_flicker_are_undone(frames, truth, tilt):
    moved = shaken(frames, tilt)
    whole, cropped = fuselet.stack(moved, crop=False), fuselet.stack_in_full(moved)
    assert psnr(whole[INSIDE], truth[INSIDE]) > 40 and psnr(whole, truth) > 37
    assert cropped.image.shape[0] < SHAPE[0] and psnr(cropped.image, truth[cropped.window.slices]) > 40


def test_shuffled_frames_do_as_well(frames, truth):
    moved = shaken(frames)
    assert psnr(fuselet.stack([moved[k] for k in (5, 0, 6, 3, 1, 4, 2)], crop=False)[INSIDE], truth[INSIDE]) > 39


@pytest.mark.parametrize("place", [1, 3])
@pytest.mark.parametrize("stranger", [texture(SHAPE, seed=9), noisy(np.full((*SHAPE, 3), 128), 60)])
def test_a_frame_that_cannot_be_aligned_is_named(frames, place, stranger):
    with pytest.raises(InputError, match=f"cannot align frame {place + 1} with"):
        fuselet.stack([*frames[:place], stranger, *frames[place + 1 :]])


def test_frames_with_nothing_in_them_are_no_obstacle(frames, truth):
    blank = [noisy(np.full_like(truth, 128), 1, seed) for seed in range(2)]
    assert psnr(fuselet.stack([blank[0], *frames, blank[1]]), truth) > 40


def test_a_frame_whose_flash_failed_is_passed_over(frames, truth):
    assert psnr(fuselet.stack([frames[0] // 30, *frames], align=False), truth) > 40


def test_hot_pixels_leave_no_trail(frames):
    moved = shaken(frames)
    clean = fuselet.stack(moved, crop=False)
    for frame in moved:
        frame[50::40, 50::40, 0] = 255
    assert (fuselet.stack(moved, crop=False).astype(int) - clean)[INSIDE].max() < 20


def test_flat_ground_is_smooth_and_no_noisier_than_a_frame(truth):
    scene = np.full_like(truth, 120)
    scene[80:160] = truth[80:160]
    flickering = [frame + np.uint8(k % 2) for k, frame in enumerate(slanted(scene, noise=3))]
    assert fuselet.stack(flickering, align=False)[:55].std() < 3


def test_highlights_on_black_have_no_glow_or_rings():
    scene = np.zeros(SHAPE, np.float32)
    scene[100:140, 60:120] = texture((40, 60), 1) / 255
    scene[118:122, 228:232] = 1
    discs = [
        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size)).astype(np.float32)
        for size in (25, 17, 9, 1, 9, 17, 25)
    ]
    stacked = [
        noisy(8 + 240 * np.clip(cv2.filter2D(scene, -1, disc / disc.sum()), 0, 1) ** 0.45, 1, k)
        for k, disc in enumerate(discs)
    ]
    glow = fuselet.stack(stacked, align=False)[scene == 0].astype(float) - 8
    assert np.percentile(glow, 99.9) < 5


@pytest.mark.parametrize("entries", [survey.MOST_ENTRIES, 3000])
def test_crossing_hairs_stay_whole_even_on_coarse_cells(monkeypatch, entries):
    monkeypatch.setattr(survey, "MOST_ENTRIES", entries)
    hairs = [
        cv2.line(np.zeros(SHAPE, np.float32), *ends, 1, 2) for ends in (((20, 20), (300, 220)), ((20, 200), (300, 60)))
    ]
    stacked = [noisy(220 * (1 - 0.9 * hairs[k]) * (1 - 0.9 * blur(hairs[1 - k], 5)), 1, k) for k in range(2)]
    assert np.percentile(fuselet.stack(stacked, align=False)[hairs[0] + hairs[1] > 0], 99) < 60


def test_a_lazy_sequence_is_streamed(frames, monkeypatch):
    monkeypatch.setattr(aligned, "HELD_BYTES", 0)
    alive, peaks, reads = weakref.WeakValueDictionary(), [], []

    class Lazy:
        def __len__(self):
            return 3 * COUNT

        def __getitem__(self, index):
            gc.collect(0)
            reads.append(index), peaks.append(len(alive))
            alive[len(reads)] = frame = frames[index // 3].copy()
            return frame

    streamed = fuselet.stack(Lazy(), workers=2)
    assert max(peaks) <= 4 and max(map(reads.count, reads)) == 2
    monkeypatch.undo()
    np.testing.assert_array_equal(streamed, fuselet.stack([frame for frame in frames for _ in range(3)], workers=1))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.float32])
@pytest.mark.parametrize("shape", [(1, 1), (5, 70, 2), (50, 41, 3)])
@pytest.mark.parametrize("count", [1, 3])
def test_one_frame_or_copies_of_it_come_back_unchanged(dtype, shape, count):
    frame = np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)
    np.testing.assert_array_equal(fuselet.stack([frame] * count), frame, strict=True)


def test_gaps_are_covered_by_other_frames(frames, truth):
    gapped = [frame.astype(np.float32) for frame in frames]
    gapped[0][50:90, :40] = np.nan
    for frame in gapped:
        frame[:3, :3] = np.nan
    result = fuselet.stack(gapped)
    assert np.isnan(result).any(axis=2).sum() == 9 and psnr(result[50:90, :40], frames[1][50:90, :40]) > 38


def test_any_rule_can_fuse_the_aligned_frames(frames, truth):
    assert psnr(fuselet.stack(shaken(frames), crop=False, rule="bp")[INSIDE], truth[INSIDE]) > 28
    assert psnr(fuselet.fuse(frames, "focus"), truth) > 40


@pytest.fixture
def folder(tmp_path, frames):
    for k, frame in enumerate(frames):
        save(tmp_path / f"beetle/{5 + k}.png", frame)
    return tmp_path / "beetle"


def test_each_time_point_of_a_hyperstack_is_stacked_by_itself(tmp_path, frames):
    slices = np.array(frames)[..., :2].astype(np.uint16) * 16
    described = {"axes": "TZCYX", "unit": "um", "spacing": 2.5}
    tifffile.imwrite(
        path := tmp_path / "z.tif",
        np.moveaxis([slices, slices[::-1]], 4, 2),
        imagej=True,
        resolution=(2, 2),
        metadata=described,
    )
    output = files.stack(path, tmp_path / "out.tif", depth_map=tmp_path / "height.tif")
    result, found = tifffile.imread(output), tifffile.imread(tmp_path / "height.tif")
    np.testing.assert_array_equal(np.moveaxis(result[0], 0, 2), fuselet.stack(slices))
    assert open_images(output)[0].geometry.pixel_size == (0.5, 0.5)
    assert difference(found, 2.5 * np.array([SLOPE, SLOPE[::-1]])[:, None]).mean() < 0.4


def test_a_damaged_frame_is_named_and_nothing_is_written(folder, tmp_path):
    (folder / "9.png").write_bytes((folder / "9.png").read_bytes()[:9000])
    with pytest.raises(InputError, match=r"9\.png is truncated"):
        files.stack(folder, tmp_path / "out.png")
    assert list(tmp_path.iterdir()) == [folder]


def test_a_batch_goes_on_past_a_bad_stack_and_skips_what_is_unchanged(cli, tmp_path):
    for seed, name in enumerate(["a", "bad", "c"]):
        for k, frame in enumerate(focus_pair(seed=seed)[:2]):
            save(tmp_path / f"stacks/{name}/{k}.png", frame)
    (tmp_path / "stacks/bad/1.png").write_text("x")

    def run(*options):
        done = cli("stack", "stacks", "--each", "-o", "out", "--overwrite", *options)
        assert done.returncode == 2 and "1.png is not an image" in done.stderr
        return {path.name: path.stat().st_mtime_ns for path in (tmp_path / "out").glob("[!.]*")}

    first = run()
    save(tmp_path / "stacks/c/2.png", focus_pair(seed=2)[2])
    second, third = run(), run("--no-align")
    assert set(first) == {"a.png", "c.png"} and first["a.png"] == second["a.png"] != third["a.png"]
    assert first["c.png"] != second["c.png"]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_tiles_and_the_order_of_the_merge_change_nothing(monkeypatch, frames, dtype):
    given = [frame.astype(dtype) for frame in frames]
    whole = fuselet.stack(given, align=False)
    monkeypatch.setattr(passes, "TILE", (40, 72))
    np.testing.assert_allclose(fuselet.stack(given, align=False), whole, atol=1e-3)
    monkeypatch.setattr(aligned, "HELD_BYTES", 0)
    np.testing.assert_allclose(fuselet.stack(given, align=False), whole, atol=1e-3)


def test_a_frame_is_not_read_for_tiles_where_it_has_no_weight(monkeypatch):
    frames, reads, read = focus_pair((300, 4000))[:2], [], merge.Frame.__getitem__
    monkeypatch.setattr(merge.Frame, "__getitem__", lambda *given: reads.append(given[0].index) or read(*given))
    fuselet.stack(frames, align=False)
    assert sorted(reads) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 1), (np.uint16, 3), (np.float32, 3), (np.int16, 2)])
def test_measured_values_stay_within_the_frames_range_at_each_pixel(frames, dtype, channels):
    given = np.array(frames)[..., :channels].astype(dtype)
    result = fuselet.stack(given, align=False)
    assert (given.min(axis=0) <= result).all() and (result <= given.max(axis=0)).all()


def test_the_scale_and_offset_of_measured_values_do_not_matter(frames):
    given = np.array(frames, np.float64)[..., 0]
    assert difference((fuselet.stack(1e-9 * given + 1e-3, False) - 1e-3) * 1e9, fuselet.stack(given, False)).max() < 0.1


@pytest.mark.parametrize("wild", [1e4, -1e9, 3e38])
@pytest.mark.parametrize("where", [2, slice(None)])
def test_one_wild_value_changes_nothing_elsewhere(frames, wild, where):
    given = np.array(frames, np.float32) / 255
    before, given[where, 100, 100] = fuselet.stack(given, align=False), wild
    change = 255 * difference(fuselet.stack(given, align=False), before)
    change[100, 100] = 0
    assert change.mean() < 0.01 and change.max() < 8


def test_each_channel_that_is_not_rgb_has_its_own_focus_and_beads_keep_their_peaks():
    rng, places = np.random.default_rng(0), np.mgrid[15:150:24, 15:200:24].reshape(2, -1).T
    depths, ground = rng.integers(0, 15, len(places)), 4.0 * texture((160, 208), 1)
    light = np.full((15, 160, 208, 2), 30.0)
    for z, own in enumerate(light):
        own[..., 0] += blur(ground, 0.3 + 0.7 * abs(z - 3))
        for (y, x), depth in zip(places, depths, strict=True):
            bead = np.zeros(ground.shape)
            bead[y, x] = 2000 + 100 * x
            own[..., 1] += blur(bead, np.hypot(1, 0.6 * (z - depth)))
    counts = rng.poisson(light).astype(np.uint16)
    result = fuselet.stack(counts, align=False)
    assert (result[*places.T, 1] > 0.9 * counts[depths, *places.T, 1]).all()
    assert psnr(result[..., 0], light[3, ..., 0]) > psnr(counts[3, ..., 0], light[3, ..., 0])


@pytest.mark.parametrize("count", [2, 9, 60])
def test_where_nothing_is_sharp_confidence_is_nil_and_noise_falls(count):
    lit = np.broadcast_to(np.linspace(20, 900, 192), (count, 128, 192))
    frames = np.random.default_rng(0).poisson(lit).astype(np.uint16)
    result = fuselet.stack_in_full(frames, align=False)
    assert result.confidence.mean() < 0.02
    assert (result.image - lit[0]).std() < (frames - lit).std() * (1.02 if count == 2 else 0.6)


def test_a_long_stack_is_as_sharp_as_a_short_one(truth):
    frames = [noisy(blur(truth, 0.01 + 0.1 * abs(k - 40)), 2, k) for k in range(120)]
    assert psnr(fuselet.stack(frames, align=False), truth) > psnr(frames[40], truth) + 1


def test_smooth_ground_gets_no_blotches_from_uneven_light(truth):
    scene, rng = np.full_like(truth, 120), np.random.default_rng(0)
    scene[100:140] = truth[100:140]
    uneven = [
        noisy(frame + 4 * rng.normal() * np.linspace(-1, 1, 320)[:, None], 3, k)
        for k, frame in enumerate(slanted(scene, 0))
    ]
    ground = fuselet.stack(uneven, align=False)[:80, :, 1].astype(np.float32)
    assert (blur(ground, 2) - blur(ground, 12)).std() < 0.5


@pytest.mark.parametrize("size", [1, 4])
def test_dust_on_the_sensor_leaves_no_trail(truth, size):
    scene, shade = np.full_like(truth, 170), np.ones(np.multiply(SHAPE, size), np.float32)
    scene[60:180, 80:240] = truth[60:180, 80:240]
    for place in ((30, 30), (290, 120), (150, 215)):
        cv2.circle(shade, np.multiply(place, size), size * 3 // 2, 0.7, -1)
    frames = [cv2.resize(frame, shade.shape[::-1]) for frame in shaken(slanted(scene))]
    dusty = [noisy(frame * blur(shade, size)[..., None], 0) for frame in frames]
    assert difference(*(fuselet.stack(own, crop=False) for own in (frames, dusty)))[INSIDE].max() < 12


def test_specks_in_the_scene_are_not_taken_for_dust(frames):
    specked = [
        cv2.circle(cv2.circle(frame.copy(), (160, 120), 20, (170,) * 3, -1), (160, 120), 2, (90,) * 3, -1)
        for frame in frames
    ]
    zoomed = [
        cv2.warpAffine(own, cv2.getRotationMatrix2D((160, 120), 0, 1 + 0.01 * k), SHAPE[::-1])
        for k, own in enumerate(specked)
    ]
    assert fuselet.stack(zoomed, crop=False)[120, 160].max() < 100
