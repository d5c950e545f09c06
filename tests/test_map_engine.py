"""The engine that `joint` and the presets use, beside its slow twin."""

import numpy as np
import pytest
import twins
from scenes import blur, difference, noisy, texture

import fuselet
from fuselet import rules
from fuselet.engine import layout
from fuselet.engine.method import Method
from fuselet.rules.parameters import unit_sum


@unit_sum
class Unfinished(rules.Joint):
    finish = Method.finish


def spied(method, sources, **options):
    """The result, with the survey and the plan that made it."""
    seen = []

    class Spy(method):
        def plan(self, survey):
            seen.extend([survey, dict(survey.activities), super().plan(survey)])
            return seen[-1]

        finish = Method.finish

    return fuselet.fuse(sources, Spy(), **options), *seen


def sources_of(shape, count, noise=0):
    """Floats that span exactly 0…1, the first with noise."""
    images = np.array([noisy(texture(shape, 1, seed), noise * (seed == 0)) for seed in range(count)], float)
    return list((images - images.min()) / np.ptp(images))


@pytest.mark.parametrize(("shape", "count", "levels"), [((96, 128), 2, None), ((75, 91), 3, 4), ((40, 33), 2, 2)])
@pytest.mark.parametrize("noise", [0, 12])
def test_joint_is_its_plan_applied_to_whole_pyramids(monkeypatch, shape, count, levels, noise):
    monkeypatch.setattr(layout, "TILE_CELLS", (5, 7))
    sources = sources_of(shape, count, noise)
    general, survey, _, plan = spied(rules.Joint, sources, levels=levels)
    expected = twins.blend_by_maps(sources, plan, rules.Joint().filters, survey.grid).clip(0, 1)
    # A subclass makes no promise that its weights sum to 1, so the two take different paths.
    for fused in (general, fuselet.fuse(sources, Unfinished(), levels=levels)):
        assert difference(fused, expected).max() < 1e-5
    assert not noise or shape[0] < 90 or plan.gains


def test_any_maps_and_gains_are_applied():
    class Arbitrary(rules.Joint):
        def plan(self, survey):
            rng, plan = np.random.default_rng(0), super().plan(survey)
            weights, gains = ({k: rng.random(own.shape, "f4") for k, own in plan.weights.items()} for _ in range(2))
            return rules.Plan(blur(plan.lowpass, 1) * 0.7, {}, weights, gains)

    sources = sources_of((70, 90), 2)
    fused, survey, _, plan = spied(Arbitrary, sources, levels=4)
    expected = twins.blend_by_maps(sources, plan, rules.Joint().filters, survey.grid)
    assert difference(fused, expected.clip(0, 1)).max() < 1e-5


def test_the_survey_holds_each_levels_activity():
    sources = sources_of((64, 96), 2)
    _, survey, activities, _ = spied(rules.Joint, sources, levels=4)
    for level, found in activities.items():
        expected = np.array([twins.activity(source, level, rules.Joint().filters) for source in sources])
        block = 2 ** max(survey.grid - level, 0)
        pooled = expected.reshape(2, found.shape[1], block, -1, block).mean(axis=(2, 4))
        assert difference(found, pooled).max() < 1e-5
