from itertools import permutations

import numpy as np
import pytest
from scenes import blur, difference, focus_pair, luminance, noisy, psnr, real, texture

import fuselet
from fuselet import metrics, rules


@pytest.mark.parametrize(("folder", "target"), [("vifb", 0.655), ("tno42", 0.595), ("lytro", 0.762)])
def test_beats_the_published_scores(shared, folder, target):
    assert np.mean([metrics.qabf(pair, fuselet.fuse(pair)) for pair in real(shared, folder)]) >= target


def test_is_sharper_than_its_parents_and_does_not_ring():
    *sources, truth = focus_pair((200, 260), channels=1)
    fused = fuselet.fuse(sources)
    assert psnr(fused, truth) > psnr(fuselet.fuse(sources, "max"), truth)
    assert (np.minimum(*sources) <= fused).all() and (fused <= np.maximum(*sources)).all()


def test_the_order_of_the_sources_does_not_matter():
    sources = [texture(seed=0), texture(seed=1), texture(channels=1, seed=2)]
    first, *others = (fuselet.fuse(order) for order in permutations(sources))
    for other in others:
        np.testing.assert_array_equal(first, other)


def test_depth_follows_the_size():
    shapes = [(1, 1), (256, 256), (480, 640), (1080, 1920), (4000, 6000), (8, 90000)]
    assert [rules.Joint().levels(shape) for shape in shapes] == [2, 4, 5, 6, 8, 3]


def test_glare_has_no_dark_ring():
    radius = np.hypot(*np.mgrid[-230:230, -300:300])
    visible = noisy(np.minimum(15 + 420 * np.exp(-((radius / 130) ** 2)), 300), 2)
    fused = fuselet.fuse([100 + texture(radius.shape, 1) // 12, visible])
    rings = np.array([fused[(radius >= r) & (radius < r + 10)].mean() for r in range(0, 120, 10)])
    assert (np.maximum.accumulate(rings[::-1])[::-1] - rings).max() < 15


@pytest.mark.parametrize("channels", [1, 3])
def test_noise_is_not_taken_for_detail(channels):
    left, right, _ = focus_pair((200, 260), channels)
    joint, plain = (
        psnr(fuselet.fuse([noisy(left, 10), right], rule), fuselet.fuse([left, right], rule))
        for rule in ("joint", "max")
    )
    assert joint > plain + 3


def test_noise_is_not_taken_for_detail_in_real_pictures(shared):
    gains = []
    for pair in real(shared, "lytro")[::2] + real(shared, "vifb")[::2]:
        for k in range(2):
            spoiled = [noisy(image, 10) if index == k else image for index, image in enumerate(pair)]
            gains.append(
                np.subtract(*(psnr(fuselet.fuse(spoiled, rule), fuselet.fuse(pair, rule)) for rule in ("joint", "max")))
            )
    assert np.mean(gains) > 3


def test_fine_texture_is_not_taken_for_noise():
    sharp = (
        np.rint(128 + 60 * blur(np.random.default_rng(0).normal(size=(200, 200)), 0.7)).clip(0, 255).astype(np.uint8)
    )
    assert psnr(fuselet.fuse([blur(sharp, 3), sharp]), sharp) > 40


def test_any_salience_can_be_made_coherent():
    class Loudest(rules.Rule):
        reach = 0

        def salience(self, level):
            return level.magnitudes

    left, right, truth = focus_pair()
    sources = [noisy(left, 8, 1), noisy(right, 8, 2)]
    for coherent, parent in [(rules.Coherent(Loudest()), "max"), ("cauchy-bp", "cauchy"), ("burt-bp", "burt")]:
        results = [fuselet.fuse_in_full(sources, rule) for rule in (coherent, parent)]
        switches = [np.count_nonzero(np.diff(result.maps.decision(1))) for result in results]
        assert switches[0] < switches[1]
        assert psnr(luminance(results[0].image), luminance(truth)) > 32


def test_equal_noise_is_left_alone():
    image = noisy(texture(), 10)
    assert difference(fuselet.fuse([image, image]), image).max() == 0


def test_a_skyline_gets_no_halo():
    visible, infrared = texture((300, 400), 1) // 3 + 20, texture((300, 400), 1, seed=1) // 2 + 110
    visible[:130], infrared[:130] = 220, 20
    assert np.ptp(fuselet.fuse([infrared, visible])[:120].mean(axis=1)) < 10
