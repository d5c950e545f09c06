"""Belief propagation linked across orientation and scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fuselet.engine.method import Method
from fuselet.fusion.methods.activities import FAINT, ByLevel, relative_to_mean, steadied_activities
from fuselet.fusion.methods.halos import remove_halos
from fuselet.image import Array, Shape
from fuselet.image.filters import blurred, resized
from fuselet.propagation import propagate
from fuselet.rules import Plan, Survey, shares
from fuselet.rules.arithmetic import softmax
from fuselet.rules.history import History
from fuselet.rules.parameters import Checked, Count, Number, parameter, unit_sum

SURROUND = 8  # low-pass samples


@dataclass(frozen=True)
class Linked(Checked, Method):
    """The base of methods with one label field for each level."""

    penalty: float = parameter(0.4, Number(0, 100))
    """The price of a change of source between neighbours, in units of the level's mean activity."""
    from_finer: float = parameter(0.8, Number(0, 10))
    """The share of the finer level's evidence that a level adds to its own."""
    from_coarser: float = parameter(0.25, Number(0, 10))
    """The share of the coarser level's belief that it adds."""
    from_last_frame: float = parameter(0.1, Number(0, 100))
    """In a video, the price of a change of source where nothing has moved."""
    softness: float = parameter(0.6, Number(1e-3, 100))
    iterations: int = parameter(5, Count(0, 1000))

    def decide(self, evidence: Mapping[int, Array], survey: Survey) -> ByLevel:
        """Evidence gathers from fine to coarse, and beliefs pass back, and on to the next frame."""
        gathered = {1: evidence[1]}
        for level in range(2, len(evidence) + 1):
            gathered[level] = evidence[level] + self.from_finer * resized(
                gathered[level - 1], evidence[level].shape[1:]
            )
        weights, belief = {}, None
        for level in range(len(evidence), survey.grid - 1, -1):
            own = gathered[level] + survey.history.message(f"belief {level}", self.from_last_frame)
            if belief is not None:
                own = own + resized(self.from_coarser * belief, own.shape[1:])
            belief = propagate(own[:, None], self.penalty, self.iterations)[:, 0]
            survey.history.keep(f"belief {level}", belief)
            weights[level] = softmax(belief, self.softness)
        return weights


def regional(detail: ByLevel, shape: Shape, history: History) -> Array:
    """The activity of all levels, smoothed on the low-pass grid, with a mean of 1."""
    total = detail[1]
    for level in range(2, len(detail) + 1):
        size = max(detail[level].shape[1:], shape)
        total = resized(total, size) + resized(detail[level], size) / 3 ** (level - 1)
    total = blurred(resized(total, shape), 3) + FAINT
    return total / history.number("regional", float(total.mean()))


@unit_sum
@dataclass(frozen=True)
class Joint(Linked):
    """`joint`, the default: linked labels, a low-pass that follows the evidence, and noise taken for what it is."""

    prominence: float = parameter(0.25, Number(0, 100))
    """The say in the low-pass weights of being brighter than the surroundings, beside that of detail."""

    def plan(self, survey: Survey) -> Plan:
        found, noise = steadied_activities(survey, self.filters)
        detail = {level: noise.discounted(values, level) for level, values in found.items()}
        excess, lowpass = noise.excess(), self.lowpass(survey, detail)
        weights = self.decide(relative_to_mean(detail, found, survey.history), survey)
        return Plan(
            lowpass,
            {"finest": found[1], "signal": detail[1]},
            weights,
            excess.gains(found, survey.grid),
            3 * float(excess.sigma.max()),
        )

    def lowpass(self, survey: Survey, detail: ByLevel) -> Array:
        # The inside of a glare has no detail. Without its brightness as evidence, it turns into a dark hole.
        picture = survey.base
        bright = blurred(np.maximum(picture - blurred(picture, SURROUND), 0), 1)
        usual = survey.history.number("prominence", float(bright.mean())) + FAINT
        evidence = regional(detail, picture.shape[1:], survey.history) + self.prominence / usual * bright
        return blurred(shares(np.square(evidence)), 3)

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        remove_halos(survey.lowpasses[survey.grid], base, change[0])


def favouring(weights: Array, source: int, share: Array) -> Array:
    """Weights with a share of the whole handed to one source."""
    weights = weights * (1 - share)
    weights[source] += share
    return weights
