import cv2
import numpy as np
import pytest
from scenes import blur, difference, load, save, slanted, texture

import fuselet
from fuselet import files
from fuselet.stacking.heights import coloured
from fuselet.stacking.strokes import strokes_in

COUNT = 7
FRAMES = slanted(texture((240, 320)))
SLOPE = np.tile(np.linspace(0, COUNT - 1, 320, dtype=np.float32), (240, 1))
STROKE, CORE, NEAR = np.s_[30:110, 20:100], np.s_[50:90, 40:80], np.s_[10:130, 0:120]


def painted(heights, frame, cover):
    return np.rint(
        coloured(heights, COUNT) * (1 - cover[..., None]) + cover[..., None] * coloured(np.array(frame), COUNT)
    ).astype(np.uint8)


def box(place=STROKE):
    cover = np.zeros(SLOPE.shape, np.float32)
    cover[place] = 1
    return cover


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_painting_on_the_depth_map_picks_the_frame(cli, tmp_path, suffix):
    paths = [save(tmp_path / f"beetle/{5 + k}.png", frame) for k, frame in enumerate(FRAMES)]
    done = cli("stack", "beetle", "-o", "first.png", "--depth-map", f"depth.{suffix}", "--confidence", "sure.png")
    assert done.returncode == 0 and "measuring" in done.stderr and load(tmp_path / "sure.png").mean() > 240
    depth = load(tmp_path / f"depth.{suffix}")
    depth[STROKE] = 5 if suffix == "tif" else coloured(np.array(5.0), COUNT)
    result = load(files.stack(paths, tmp_path / "second.png", retouch=save(tmp_path / f"painted.{suffix}", depth)))
    np.testing.assert_array_equal(result[CORE], FRAMES[5][CORE])
    assert not difference(result, load(tmp_path / "first.png"))[box(NEAR) == 0].any()


def test_a_stroke_has_no_razor_edge():
    frames = [frame[..., 0] // 8 + np.uint8(100 + 8 * k) for k, frame in enumerate(FRAMES)]
    plain = fuselet.stack_in_full(frames, align=False)
    result = fuselet.stack(frames, align=False, retouch=painted(plain.depth, 6, box()))
    change = (result - plain.image.astype(float))[CORE[0]].mean(axis=0)
    assert change.max() > 20 and np.abs(np.diff(change)).max() < 4


@pytest.mark.parametrize("cover", [blur(box(), 12), 0.6 * blur(box(), 3), blur(box(), 25)])
@pytest.mark.parametrize("frame", [3, 6])
def test_a_soft_brush_calls_up_only_its_own_frame(cover, frame):
    strokes = strokes_in(painted(SLOPE, frame, cover), SLOPE, COUNT, "map")
    wrong = strokes.opacity * (np.abs((strokes.numbers - 1) - SLOPE) > 1) * ((strokes.numbers - 1) != frame)
    assert wrong.mean() < 0.05
    assert difference(strokes.opacity / 255, cover)[NEAR].mean() < 0.06


def test_two_brushes_are_told_apart():
    both = painted(SLOPE, 6, blur(box(), 5))
    both[120:] = painted(SLOPE, 0, blur(box(np.s_[150:210, 200:280]), 5))[120:]
    strokes = strokes_in(both, SLOPE, COUNT, "map")
    assert set(np.unique((strokes.numbers - 1)[strokes.opacity > 20])) == {0, 6}


@pytest.mark.parametrize("in_colour", [False, True])
def test_a_stroke_has_no_hole_where_the_map_had_its_value(in_colour):
    heights, place = np.rint(SLOPE), np.s_[30:110, 90:230]
    given = painted(heights, 3, box(place)) if in_colour else np.where(box(place), np.float32(3), heights)
    np.testing.assert_array_equal(strokes_in(given, heights, COUNT, "map").numbers == 4, box(place) > 0)


@pytest.mark.parametrize("kind", ["png", "jpg", "floats"])
def test_a_stroke_is_found_on_a_map_that_differs_from_todays(kind):
    """As one does that an earlier release wrote, wherever it was unsure, and as any JPEG does."""
    earlier = np.clip(SLOPE + 0.05 + 20 * blur(np.random.default_rng(0).normal(size=SLOPE.shape), 10), 0.1, 5.9)
    given = np.where(box(), 5, SLOPE if kind == "jpg" else earlier).astype(np.float32)
    given = given if kind == "floats" else cv2.imdecode(cv2.imencode(f".{kind}", coloured(given, COUNT))[1], 1)
    strokes = strokes_in(given, SLOPE, COUNT, "map")
    assert ((strokes.numbers - 1)[CORE] == 5).all() and ((strokes.numbers - 1)[STROKE] == 5).mean() > 0.9
    assert (strokes.opacity[box(NEAR) == 0] > 0).mean() < 0.01


def test_a_layer_of_strokes_alone_is_as_opaque_as_its_alpha():
    layer = np.dstack([coloured(np.full_like(SLOPE, 6), COUNT), np.rint(255 * blur(box(), 6)).astype(np.uint8)])
    strokes = strokes_in(layer, SLOPE, COUNT, "map")
    np.testing.assert_array_equal(strokes.opacity, layer[..., 3])
    assert ((strokes.numbers - 1)[layer[..., 3] > 0] == 6).all()


def test_a_map_of_one_value_gives_that_frame():
    np.testing.assert_array_equal(fuselet.stack(FRAMES, False, retouch=np.full(SLOPE.shape, 2.0)), FRAMES[2])


def test_a_stroke_changes_nothing_where_its_frame_does_not_reach():
    frames = [texture((240, 320))[top : top + 200] for top in (12, 20, 28)]
    plain = fuselet.stack_in_full(frames, crop=False)
    strokes = np.full_like(plain.depth, np.nan)
    strokes[:40] = 2
    assert difference(fuselet.stack(frames, crop=False, retouch=strokes), plain.image)[:6].max() == 0


def test_a_map_of_nearly_the_same_crop_is_centred_if_it_has_no_pattern_to_go_by():
    given = np.where(box(), np.float32(5), np.nan)
    np.testing.assert_array_equal(*(fuselet.stack(FRAMES, False, retouch=own) for own in (given, given[:-1])))
