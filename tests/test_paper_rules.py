from functools import partial

import numpy as np
import pytest
import scenes
import twins
from scenes import focus_pair, psnr, texture

import fuselet
from fuselet.rules import BeliefPropagation
from fuselet.rules.wan import cost_gradient

TWINS = {"max": twins.max_weights, "bp": twins.bp_weights, "cauchy": twins.cauchy_weights}


def rounded(image):
    return np.clip(np.rint(image), 0, 255)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("rule", TWINS)
def test_gives_the_picture_of_the_literal_method(rule, count):
    sources = [texture((75, 90), 3, seed) for seed in range(count)]
    expected = rounded(twins.fuse(sources, TWINS[rule]))
    assert psnr(fuselet.fuse(sources, rule), expected) > (50 if rule == "cauchy" else 70)


@pytest.mark.parametrize("scene", ["lytro/01/[ab].jpg", "vifb/fight/*.jpg", "daynight/spa/*.jpg"])
def test_fast_cauchy_matches_the_papers_iteration_on_real_pictures(shared, scene):
    sources = [scenes.load(path)[100:292, 100:356, 1] for path in sorted((shared / "data").glob(scene))]
    assert psnr(fuselet.fuse(sources, "cauchy"), rounded(twins.fuse(sources, twins.cauchy_weights))) > 50


def test_every_parameter_of_bp_takes_effect():
    sources = [texture((64, 80), 1, seed) for seed in range(2)]
    parameters = {"sigma": 0.3, "rho": 0.8, "rho_vertical": 0.1, "damping": 0.6, "iterations": 4}
    fused = fuselet.fuse(sources, BeliefPropagation(**parameters))
    assert psnr(fused, rounded(twins.fuse(sources, partial(twins.bp_weights, **parameters)))) > 70
    for name in parameters:
        others = {key: value for key, value in parameters.items() if key != name}
        assert psnr(fused, fuselet.fuse(sources, BeliefPropagation(**others))) < 60


@pytest.mark.parametrize("parameters", [{"sigma": 0}, {"rho": 2}, {"iterations": 1.5}, {"damping": "much"}])
def test_bad_parameters_are_named(parameters):
    with pytest.raises(fuselet.InputError, match=next(iter(parameters))):
        BeliefPropagation(**parameters)


def test_cauchy_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    x, gamma, weights = rng.normal(size=3) + 1j * rng.normal(size=3), rng.uniform(0.2, 2, 3), rng.dirichlet([1, 1, 1])

    def cost(w):
        return np.log(abs(w @ x) ** 2 + (w @ gamma) ** 2) - np.log(w @ gamma)

    for k, nudge in enumerate(1e-6 * np.eye(3)):
        slope = cost_gradient(
            (x[k].real, x[k].imag, gamma[k]), ((weights @ x).real, (weights @ x).imag, weights @ gamma)
        )
        assert slope == pytest.approx((cost(weights + nudge) - cost(weights - nudge)) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("rule", TWINS)
def test_a_focus_pair_comes_out_sharp(rule):
    *sources, truth = focus_pair()
    assert psnr(fuselet.fuse(sources, rule), truth) > psnr(sources[0], truth) + 10


def test_importance_follows_the_foregrounds_detail():
    day, night = texture((128, 256), 3, 1), np.full((128, 256, 3), 5, np.uint8)
    night[:, :64] = texture((128, 64), 3, 2)
    result = fuselet.enhance_in_full(night, day, "cauchy")
    importance = result.maps.lowpass[0]
    assert importance[:, :6].min() > 0.7 and importance[:, 24:].max() < 0.02
    assert psnr(result.image[:, 192:], day[:, 192:]) > 40
    assert abs(result.image[:, :48].mean() - night[:, :48].mean()) < 5


@pytest.mark.parametrize(
    ("folder", "prototype"), [("lytro", 0.755), ("mffw", 0.711), ("greyfocus", 0.683), ("vifb", 0.604)]
)
def test_bp_beats_max_on_real_pictures(shared, folder, prototype):
    pairs = [list(map(scenes.load, sorted(scene.iterdir()))) for scene in (shared / "data" / folder).iterdir()]
    bp, plain = (
        np.mean([fuselet.metrics.qabf(pair, fuselet.fuse(pair, rule)) for pair in pairs]) for rule in ("bp", "max")
    )
    assert bp > max(plain, prototype - 0.003)
