import gc
import weakref

import cv2
import numpy as np
import pytest
import tifffile
from scenes import blur, difference, focus_pair, load, noisy, psnr, real, save, slanted, texture

import fuselet
from fuselet import InputError, files
from fuselet.formats.reading import open_images
from fuselet.fusion.methods.focus import Selection
from fuselet.stacking import heights, job, merge, survey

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


def test_is_sharp_everywhere_without_overshoot_and_knows_the_depth(frames, truth):
    result = fuselet.stack_in_full(frames, align=False)
    assert psnr(result.image, truth) > 43
    assert (np.min(frames, axis=0) <= result.image).all() and (result.image <= np.max(frames, axis=0)).all()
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
    monkeypatch.setattr(job, "HELD_BYTES", 0)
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


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_painting_on_the_depth_map_picks_the_frame(cli, folder, frames, tmp_path, suffix):
    done = cli("stack", "beetle", "-o", "first.png", "--depth-map", f"depth.{suffix}", "--confidence", "sure.png")
    assert done.returncode == 0 and "measuring" in done.stderr and load(tmp_path / "sure.png").mean() > 240
    painted, place = load(tmp_path / f"depth.{suffix}"), np.s_[30:80, 20:60]
    painted[place] = 5 if suffix == "tif" else heights.coloured(np.array(5.0), COUNT)
    save(tmp_path / f"painted.{suffix}", painted)
    expected = load(tmp_path / "first.png")
    expected[place] = frames[5][place]
    np.testing.assert_array_equal(
        load(files.stack(folder, tmp_path / "second.png", retouch=tmp_path / f"painted.{suffix}")), expected
    )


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


def test_tiles_that_one_frame_has_to_itself_come_out_as_they_would_if_mixed(monkeypatch):
    frames, mixed, deviation = focus_pair((300, 2600))[:2], [], merge.Merge._deviation
    monkeypatch.setattr(merge.Merge, "_deviation", lambda *given: mixed.append(1) or deviation(*given))
    quick, count = fuselet.stack(frames, align=False), len(mixed)
    monkeypatch.setattr(Selection, "whole_weight", 2)
    assert np.array_equal(fuselet.stack(frames, align=False), quick)
    assert len(mixed) > 2 * count > 0
