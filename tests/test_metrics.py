import json

import numpy as np
import pytest
import scenes
import twins
from scenes import blur, focus_pair, noisy, texture
from scipy import stats

from fuselet import InputError, metrics
from fuselet.metrics import strips


def test_every_metric_matches_the_public_programs(shared):
    folder = shared / "reference/metrics"
    for case, expected in json.loads((folder / "expected.json").read_text()).items():
        *sources, fused = (scenes.load(folder / case / f"{name}.png") for name in ("a", "b", "fused"))
        for name, value in expected.items():
            if value is not None:
                found = getattr(metrics, name)(sources, fused)
                assert found == pytest.approx(value, rel=0, abs=1e-5 if name == "viff" else 1e-7), (case, name)


@pytest.mark.parametrize("shape", [(1, 9), (2, 2), (61, 47)])
def test_qabf_matches_its_definition(shape):
    *sources, fused = np.random.default_rng(0).integers(0, 4, (4, *shape), np.uint8)
    assert metrics.qabf(sources, fused) == pytest.approx(twins.qabf(sources, fused), abs=1e-9)


def test_strips_and_workers_do_not_matter(monkeypatch):
    *sources, truth = focus_pair((200, 70))
    whole = metrics.score(sources, noisy(truth, 3), truth=truth, infrared=sources[0], workers=1)
    monkeypatch.setattr(strips, "STRIP_PIXELS", 100)
    assert set(whole) == set(metrics.METRICS)
    assert metrics.score(sources, noisy(truth, 3), truth=truth, infrared=sources[0]) == pytest.approx(whole, abs=1e-9)


def test_a_copy_scores_perfectly():
    image = texture()
    found = metrics.score([image, image], image, truth=image, infrared=image)
    perfect = dict.fromkeys(["piella_q", "piella_qw", "piella_qe", "qy", "qcb", "viff", "mef_ssim", "ssim"], 1)
    perfect |= {
        "qabf": 0.974794,
        "qcv": 0,
        "nmi": 2,
        "ssim_sum": 2,
        "scd": 0,
        "psnr": np.inf,
        "hot_target_retention": 1,
    }
    assert {name: found[name] for name in perfect} == pytest.approx(perfect, abs=1e-5)


def test_each_metric_prefers_the_sharp_picture_in_its_stated_direction():
    *sources, truth = focus_pair()
    sharp, soft = (metrics.score(sources, image, truth=truth, infrared=truth) for image in (truth, blur(truth, 3)))
    for name in set(sharp) - {"petrovic_artefacts", "petrovic_artefacts_2005"}:
        assert (sharp[name] > soft[name]) == (metrics.METRICS[name].better == "higher"), name
    assert metrics.petrovic_artefacts(sources, noisy(truth, 10)) > 5 * sharp["petrovic_artefacts"]
    assert sharp["petrovic_q"] + sharp["petrovic_loss"] + sharp["petrovic_artefacts"] == pytest.approx(1)


def test_plain_statistics_match_scipy():
    first, second, fused = (texture(channels=1, seed=seed) for seed in range(3))
    found = metrics.score([first, second], fused, truth=first)
    assert found["entropy"] == pytest.approx(stats.entropy(np.bincount(fused.ravel()), base=2))
    assert found["psnr"] == pytest.approx(scenes.psnr(first, fused))
    pairs = [(fused - other.astype(float), own) for own, other in ((first, second), (second, first))]
    assert found["scd"] == pytest.approx(sum(stats.pearsonr(a.ravel(), b.ravel()).statistic for a, b in pairs))


def test_hot_target_retention_is_the_share_of_contrast_kept():
    infrared = np.full((100, 100), 40.0)
    infrared[45:55, 47:53] = 200
    assert metrics.hot_target_retention(infrared, infrared * 0.6 + 30) == pytest.approx(0.6)
    assert metrics.hot_target_retention(infrared, 255 - infrared) == 0


def test_depth_and_scale_do_not_change_a_score():
    images = focus_pair()
    expected = metrics.piella_q(images[:2], images[2])
    for convert in (lambda x: x.astype(np.uint16) * 257, lambda x: x / 255, lambda x: x.astype(float)):
        assert metrics.piella_q(list(map(convert, images[:2])), convert(images[2])) == pytest.approx(expected)


def test_scoring_by_channel_lets_a_grey_source_serve_all():
    colour, plain, fused = texture(), texture(channels=1, seed=1), texture(seed=2)
    expected = np.mean([metrics.qabf([colour[..., c], plain], fused[..., c]) for c in range(3)])
    assert metrics.qabf([colour, plain], fused, per_channel=True) == pytest.approx(expected)


def test_what_cannot_be_scored_is_explained():
    small = texture((20, 20))
    assert "viff" not in metrics.score([small, small], small)
    for call, message in [
        (lambda: metrics.viff([small, small], small), "41×41"),
        (lambda: metrics.scd([small] * 3, small), "two sources"),
        (lambda: metrics.qabf([small], small[1:]), "one size"),
        (lambda: metrics.score([small], small, ["psnr"]), "truth"),
        (lambda: metrics.score([small], small, ["beauty"]), "choose from"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
