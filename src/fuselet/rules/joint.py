"""Belief propagation linked across orientation and scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fuselet.dtcwt.banks import Filters
from fuselet.propagation import propagate
from fuselet.rules.arithmetic import activity, shares, softmax
from fuselet.rules.maps import blurred, pooled, resized
from fuselet.rules.noise import Noise
from fuselet.rules.parameters import BuiltIn, Count, Number, parameter
from fuselet.rules.protocol import Level, Measures, Plan, Survey
from fuselet.runtime.kernel import Array
from fuselet.runtime.windows import Shape

FAINT = 1e-4  # of the range: activity this low is rounding error, and must not be normalised up to a vote
SURROUND = 8  # low-pass samples

ByLevel = dict[int, Array]


@dataclass(frozen=True)
class Linked(BuiltIn):
    """The base of rules that decide on whole maps of activity, with one label field for each level."""

    penalty: float = parameter(0.4, Number(0, 100))
    """The price of a change of source between neighbours, in units of the level's mean activity."""
    from_finer: float = parameter(0.8, Number(0, 10))
    """The share of the finer level's evidence that a level adds to its own."""
    from_coarser: float = parameter(0.25, Number(0, 10))
    """The share of the coarser level's belief that it adds."""
    softness: float = parameter(0.6, Number(1e-3, 100))
    iterations: int = parameter(5, Count(0, 1000))

    @property
    def reach(self) -> int:
        return 0

    @property
    def filters(self) -> Filters:
        return "near_sym_a", "qshift_06"

    def depth(self, shape: Shape) -> int:
        """Leaves about 16 cells across."""
        return int(np.clip(min(round(np.log2(shape[0] * shape[1]) / 2) - 4, np.log2(min(shape))), 2, 8))

    def weigh(self, level: Level) -> Array:
        raise NotImplementedError("the plan holds the weights")

    def measure(self, level: Level) -> Measures:
        return {"activity": pooled(activity(level.coefficients), level.grid - level.number)}

    def activities(self, survey: Survey) -> tuple[ByLevel, Noise]:
        found = {level: survey.measures[level]["activity"] for level in range(1, survey.levels + 1)}
        return found, Noise.estimate(found, survey.lowpasses[survey.grid], 2.0 ** (survey.grid - 1), self.filters)

    def decide(self, evidence: Mapping[int, Array], grid: int) -> ByLevel:
        """Evidence gathers from fine to coarse, and beliefs pass back. The levels up to `grid` share a field."""
        gathered = {1: evidence[1]}
        for level in range(2, len(evidence) + 1):
            gathered[level] = evidence[level] + self.from_finer * resized(
                gathered[level - 1], evidence[level].shape[1:]
            )
        weights, belief = {}, None
        for level in range(len(evidence), grid - 1, -1):
            own = gathered[level]
            if belief is not None:
                own = own + resized(self.from_coarser * belief, own.shape[1:])
            belief = propagate(own[:, None], self.penalty, self.iterations)[:, 0]
            weights[level] = softmax(belief, self.softness)
        return weights | dict.fromkeys(range(1, grid), weights[grid])


def normalised(detail: ByLevel, found: ByLevel) -> ByLevel:
    """In units of each level's mean activity, so that every level has an equal say."""
    return {level: values / (float(found[level].mean()) + FAINT) for level, values in detail.items()}


def regional(detail: ByLevel, shape: Shape) -> Array:
    """The activity of all levels, smoothed on the low-pass grid, with a mean of 1."""
    total = detail[1]
    for level in range(2, len(detail) + 1):
        size = max(detail[level].shape[1:], shape)
        total = resized(total, size) + resized(detail[level], size) / 3 ** (level - 1)
    total = blurred(resized(total, shape), 3) + FAINT
    return total / total.mean()


@dataclass(frozen=True)
class Joint(Linked):
    """`joint`, the default: linked labels, a low-pass that follows the evidence, and noise taken for what it is."""

    prominence: float = parameter(0.25, Number(0, 100))
    """The say in the low-pass weights of being brighter than the surroundings, beside that of detail."""

    def plan(self, survey: Survey) -> Plan:
        found, noise = self.activities(survey)
        detail = {level: noise.discounted(values, level) for level, values in found.items()}
        excess = noise.excess()
        return Plan(
            lowpass=self.lowpass(survey, detail),
            weights=self.decide(normalised(detail, found), survey.grid),
            gains=excess.gains(found),
            overshoot=3 * float(excess.sigma.max()),
        )

    def lowpass(self, survey: Survey, detail: ByLevel) -> Array:
        # The inside of a glare has no detail. Without its brightness as evidence, it turns into a dark hole.
        picture = survey.picture(survey.levels)
        bright = blurred(np.maximum(picture - blurred(picture, SURROUND), 0), 1)
        return shares(
            np.square(regional(detail, picture.shape[1:]) + self.prominence / (bright.mean() + FAINT) * bright)
        )
