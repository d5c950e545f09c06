from types import SimpleNamespace

import numpy as np
import pytest
import twins
from scenes import focus_pair, psnr, texture
from scipy import optimize, special, stats

import fuselet
from fuselet import dtcwt, rules
from fuselet.image.windows import Window
from fuselet.rules.likelihood import stable_score

REFERENCES = {
    "choose_max": (rules.Max(), 0),
    "li_3": (rules.Majority(), 2),
    "burt_7": (rules.Burt(), 0),
    "burt_magnitude_3": (rules.Burt(window=3, per_part=False), 1),
    "flom_7": (rules.Flom(), 6),
    "flom_cauchy_7": (rules.Flom(cauchy=True), 3),
    "loza_laplace": (rules.Loza(law="laplace", bivariate=False), 1),
    "loza_ggd": (rules.Loza(bivariate=False), 1),
    "loza_ggd_bivariate": (rules.Loza(), 1),
    "loza_stable": (rules.Loza(law="stable"), 1),
    "cauchy_conv_7": (rules.CauchyWindow(), 0),
}


def weights_of(rule, bands, parents=None):
    """Run a rule on one subband of each source, outside the pipeline."""
    window = Window.whole(bands.shape)
    given = SimpleNamespace(
        coefficients=lambda number, _: (bands if number == 1 else parents)[:, None],
        magnitudes=lambda *_: np.abs(bands)[:, None],
    )
    pieces = 1, 1, window, window, given
    measures = rule.measure(rules.Level(*pieces))
    plan = rule.plan(rules.Survey(window.shape, {1: measures}, {1: None}))
    return rule.weigh(rules.Level(*pieces, measures, plan.notes))[:, 0]


def subbands(count, shape=(20, 24)):
    return np.array([dtcwt.forward(texture(shape, 1, seed) / 255).highpasses[0][1] for seed in range(count)])


@pytest.mark.parametrize("key", REFERENCES)
def test_matches_the_authors_programs(shared, key):
    reference, (rule, margin) = np.load(shared / "reference/metrics/subband_rules.npz"), REFERENCES[key]
    bands = np.array([reference["x1"], reference["x2"]])
    weights = weights_of(rule, bands, np.array([reference["parent1"], reference["parent2"]]))
    imaginary = weights.imag if np.iscomplexobj(weights) else weights
    fused = (weights.real * bands.real + 1j * imaginary * bands.imag).sum(axis=0)
    inside = np.s_[margin : -margin or None, margin : -margin or None]
    np.testing.assert_allclose(fused[inside], reference[key][inside], rtol=0, atol=1e-9)


def literal_ascent(values, y, x, slope, size):
    padded = np.pad(values, ((0, 0), (size // 2,) * 2, (size // 2,) * 2), mode="symmetric")
    samples, weights = (
        padded[:, y : y + size, x : x + size].reshape(len(values), -1),
        np.full(len(values), 1 / len(values)),
    )
    for step in range(size * size):
        new = np.abs(weights + 0.05 * slope(weights, samples, step))
        weights, old = new / new.sum(), weights
        if np.linalg.norm(weights - old) <= 0.001:
            break
    return weights


def cauchy_prior_slope(weights, samples, step):
    u = weights @ samples
    return 2 * u[step] / (u[step] ** 2 + stats.gmean(np.abs(u)) ** 2) * samples[:, step]


def ggd_prior_slope(weights, samples, step):
    u = weights @ samples
    logs = np.log(np.abs(u))
    variance = np.clip(logs.var(ddof=1), 1.23371, 10.5)
    beta = optimize.brentq(lambda b: special.polygamma(1, 1 / b) / b**2 - variance, 0.1, 2)
    scale = np.exp(logs.mean() - special.digamma(1 / beta) / beta)
    return beta * np.sign(u[step]) * (abs(u[step]) + scale / 100) ** (beta - 1) / scale**beta * samples[:, step]


def stable_slope(weights, samples, step, alpha=1.5):
    """By finite differences of the cost, with SciPy's density."""
    scales = np.exp(np.log(np.abs(samples)).mean(axis=1) + np.euler_gamma * (1 - 1 / alpha))
    nudged = weights + 1e-3 * np.array([np.eye(len(weights)), -np.eye(len(weights))])
    scale = (np.abs(nudged * scales) ** alpha).sum(axis=2) ** (1 / alpha)
    cost = np.log(scale / stats.levy_stable.pdf(nudged @ (samples[:, step] - samples.mean(axis=1)) / scale, alpha, 0))
    return (cost[0] - cost[1]) / 2e-3


@pytest.mark.parametrize(
    ("rule", "slope", "places"),
    [
        (rules.CauchyPrior(), cauchy_prior_slope, 10),
        (rules.GgdPrior(window=3), ggd_prior_slope, 10),  # chaotic over 49 steps
        (rules.Stable(alpha=1.5), stable_slope, 3),
    ],
)
def test_the_ascent_matches_its_literal_form(rule, slope, places):
    bands = subbands(3)
    weights = weights_of(rule, bands).real
    errors = [
        np.abs(weights[:, i, i] - literal_ascent(bands.real, i, i, slope, rule.window)).max() for i in range(places)
    ]
    assert np.median(errors) < 1e-3


@pytest.mark.parametrize("alpha", [0.7, 1, 1.3, 1.9])
def test_the_stable_score_matches_scipy(alpha):
    table, z = stable_score(alpha)[0], np.array([0.3, 1.5, 4, 20])
    expected = np.subtract(*stats.levy_stable.logpdf([z - 1e-3, z + 1e-3], alpha, 0)) / 2e-3
    found = np.interp(z / (1 + z), np.linspace(0, 1, len(table)), table) * z / (1 + z * z)
    np.testing.assert_allclose(found, expected, rtol=2e-3)


def test_stable_becomes_cauchy_window_at_alpha_one():
    sources = [texture(seed=seed) for seed in range(2)]
    expected = fuselet.fuse(sources, "cauchy-window")
    np.testing.assert_array_equal(fuselet.fuse(sources, rules.Stable(alpha=1)), expected)
    near, far = (psnr(fuselet.fuse(sources, rules.Stable(alpha=alpha)), expected) for alpha in (1.0001, 1.6))
    assert near > 55 > far


def test_burt_matches_its_formula_through_the_pipeline():
    def weigh(bands):
        size = np.abs(bands)
        energy = twins.window_mean(size**2, 3)
        match = 2 * twins.window_mean(size[0] * size[1], 3) / energy.sum(axis=0)
        minor = np.where(match > 0.75, 0.5 - 0.5 * (1 - match) / 0.25, 0)
        return np.where(twins.one_hot(energy), 1 - minor, minor)

    sources = [texture(seed=seed) for seed in range(2)]
    assert psnr(fuselet.fuse(sources, rules.Burt(window=3, per_part=False)), twins.fuse(sources, weigh)) > 55


def test_a_majority_removes_a_lone_choice():
    bands = np.array([np.ones((7, 7)), np.full((7, 7), 0.5), np.zeros((7, 7))], complex)
    bands[2, 3, 3] = 9
    assert weights_of(rules.Majority(local_maximum=False), bands)[0].all()
    assert weights_of(rules.Majority(), bands)[2, 3, 3] == 1


@pytest.mark.parametrize("rule", rules.RULES)
@pytest.mark.parametrize("count", [1, 2, 4])
def test_every_rule_takes_any_number_of_sources(rule, count):
    left, right, truth = focus_pair()
    sources = [truth] if count == 1 else [left, right] * (count // 2)
    assert psnr(fuselet.fuse(sources, rule), truth) > psnr(left, truth) + 5
