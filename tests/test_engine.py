from dataclasses import dataclass

import numpy as np
import pytest
import twins
from scenes import difference, focus_pair, luminance, psnr, texture

import fuselet
from fuselet.engine import layout
from fuselet.rules import RULES, Max, Rule, winners


@pytest.fixture
def small_tiles(monkeypatch):
    return lambda: monkeypatch.setattr(layout, "TILE_CELLS", (9, 13))


@pytest.mark.parametrize("rule", RULES)
def test_tiles_leave_no_seams_and_workers_change_no_bit(rule, small_tiles):
    sources = [texture((270, 301), 3, seed).astype(np.float32) for seed in range(2)]
    whole = fuselet.fuse(sources, rule)
    small_tiles()
    tiled = fuselet.fuse(sources, rule, workers=1)
    assert psnr(tiled, whole) > 70
    np.testing.assert_array_equal(tiled, fuselet.fuse(sources, rule, workers=3))


def test_huge_images_tile_more_levels_to_the_same_effect(monkeypatch, small_tiles):
    sources = [texture((500, 301), 3, seed) for seed in range(2)]
    whole = fuselet.fuse(sources, "cauchy", levels=5)
    small_tiles()
    monkeypatch.setattr(layout, "MOST_WHOLE_CELLS", 1000)
    assert difference(fuselet.fuse(sources, "cauchy", levels=5), whole).max() <= 1


@pytest.mark.parametrize("levels", [1, 2, 3, 6])
def test_any_depth_matches_whole_pyramids(levels):
    sources = [texture((50, 37), 5, seed) for seed in range(2)]
    expected = twins.fuse(sources, twins.max_weights, levels)
    assert psnr(fuselet.fuse(sources, "max", levels=levels), np.clip(np.rint(expected), 0, 255)) > 70


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("value", [0, 77, 255])
def test_flat_pictures_stay_flat(rule, value):
    flat = np.full((40, 50), value, np.float32)
    np.testing.assert_array_equal(fuselet.fuse([flat, flat], rule), flat)
    assert np.ptp(fuselet.fuse([flat, flat + 20], rule)) < 0.01
    assert np.isfinite(fuselet.enhance(flat, flat + 20, rule)).all()


@pytest.mark.parametrize("stored_as_rgb", [False, True])
def test_a_grey_source_gives_luminance_and_leaves_the_colour(stored_as_rgb):
    colour, grey = texture(seed=1) // 2 + 64, texture(channels=1, seed=2) // 2 + 64
    stored = np.dstack([grey] * 3) if stored_as_rgb else grey
    fused = fuselet.fuse([stored, colour], "bp")
    np.testing.assert_array_equal(fused, fuselet.fuse([colour, stored], "bp"))
    assert difference(np.diff(fused.astype(int)), np.diff(colour.astype(int))).max() <= 1
    assert psnr(luminance(fused), twins.fuse([grey, luminance(colour)], twins.bp_weights)) > 55


def test_two_colour_sources_share_the_colour_beside_a_grey_one():
    left, right, truth = focus_pair()
    fused = fuselet.fuse([np.full(left.shape[:2], 128, np.uint8), left, right], "bp")
    assert psnr(np.diff(fused.astype(int)), np.diff(truth.astype(int))) > 45


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int32, np.float16, np.float32, np.float64])
def test_type_and_units_are_kept(dtype):
    *sources, _ = focus_pair()
    offset = 0 if dtype == np.uint16 else -400
    fused = fuselet.fuse([source.astype(dtype) * 4 + offset for source in sources], "bp")
    assert fused.dtype == dtype
    assert difference((fused.astype(float) - offset) / 4, fuselet.fuse(sources, "bp")).mean() < 0.3


def test_unsigned_types_meet_by_full_scale():
    left, right, _ = focus_pair()
    fused = fuselet.fuse([left, right.astype(np.uint16) * 257])
    assert fused.dtype == np.uint16
    assert difference(fused, fuselet.fuse([left, right], depth=16)).max() <= 1
    assert np.any(fused % 257)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_overshoot_is_clipped_not_wrapped(dtype, white):
    y, x = np.mgrid[:64, :64] // 5 % 2
    expected = twins.fuse([y, x], twins.max_weights)
    assert expected.max() > 1.1 and expected.min() < -0.1
    fused = fuselet.fuse([(y * white).astype(dtype), (x * white).astype(dtype)], "max")
    assert difference(fused / white, np.clip(expected, 0, 1)).mean() < 0.02


def test_maps_show_who_won():
    *sources, _ = focus_pair((90, 130))
    maps = fuselet.fuse_in_full(sources, "bp").maps
    assert [weights.shape for weights in maps.weights] == [(2, 45, 65), (2, 23, 33), (2, 12, 17), (2, 6, 9)]
    assert maps.decision(1)[:, :28].max() == 0 and maps.decision(1)[:, 37:].min() == 1
    np.testing.assert_allclose(maps.weights[2].sum(axis=0), 1, atol=1e-6)


def test_a_users_weights_need_not_sum_to_one():
    @dataclass(frozen=True)
    class Halved(Rule):
        def weigh(self, level):
            return winners(level.magnitudes) / 2

    sources = [texture(seed=seed) for seed in range(2)]
    assert psnr(fuselet.fuse(sources, Halved()), twins.fuse(sources, lambda bands: twins.max_weights(bands) / 2)) > 55


def test_wrongly_shaped_weights_are_explained():
    class Flat(Rule):
        def weigh(self, level):
            return level.magnitudes[0]

    with pytest.raises(fuselet.InputError, match=r"Flat.weigh returned shape"):
        fuselet.fuse(focus_pair()[:2], Flat())


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([], {}, "no sources"),
        (np.zeros((8, 8)), {}, "list of arrays"),
        (["a.png", "b.png"], {}, "fuselet.files"),
        ([np.zeros((8, 8)), np.zeros((8, 9))], {}, "source 2 is 9×8"),
        ([texture(channels=3), texture(channels=4)], {}, "4 channels"),
        ([np.zeros((8, 8), np.int16), np.zeros((8, 8), np.uint8)], {}, "cannot be compared"),
        ([np.zeros((8, 8))] * 2, {"rule": "best"}, "choose from"),
        ([np.zeros((8, 8))] * 2, {"rule": Rule}, "instance"),
        ([np.zeros((8, 8))] * 2, {"levels": 0}, "levels"),
        ([np.zeros((8, 8))] * 2, {"workers": 0}, "workers"),
        ([np.zeros((8, 8))] * 2, {"depth": 12}, "depth"),
    ],
)
def test_bad_arguments_say_what_to_do(sources, options, message):
    with pytest.raises(fuselet.InputError, match=message):
        fuselet.fuse(sources, **options)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_subclass_of_a_built_in_rule_need_not_keep_its_sum(channels):
    class Halved(Max):
        def weigh(self, level):
            return super().weigh(level) / 2

    class FromScratch(Rule):
        def weigh(self, level):
            return winners(level.magnitudes) / 2

    sources = focus_pair(channels=channels)[:2]
    assert np.array_equal(fuselet.fuse(sources, Halved()), fuselet.fuse(sources, FromScratch()))


def test_a_score_of_nan_loses():
    scores = np.array([[np.nan, 1, 2], [1, np.nan, 2], [0, 0, np.nan]], np.float32)
    assert winners(scores).tolist() == [[0, 1, 0.5], [1, 0, 0.5], [0, 0, 0]]


def test_a_users_rule_can_measure_plan_and_choose_its_transform():
    class Loudest(Rule):
        """All of the source that has most energy in the whole picture."""

        reach, filters = 0, ("near_sym_b", "qshift_b")

        def depth(self, shape):
            return 3

        def measure(self, level):
            return {"energy": np.square(level.magnitudes).sum(axis=(1, 2, 3))[:, None, None]}

        def plan(self, survey):
            by_activity = winners(survey.activities[2].sum(axis=(1, 2), keepdims=True))
            return fuselet.rules.Plan(by_activity, {"energy": survey.measures[1]["energy"].sum(axis=(1, 2))})

        def weigh(self, level):
            return np.broadcast_to(winners(level.notes["energy"])[:, None, None, None], level.magnitudes.shape)

    result = fuselet.fuse_in_full([texture() // 4, texture(seed=1)], Loudest())
    assert len(result.maps.weights) == 3 and difference(result.image, texture(seed=1)).max() <= 1
