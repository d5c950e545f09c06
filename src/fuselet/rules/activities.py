"""The base of rules that decide on whole maps, with one weight for all orientations."""

from dataclasses import dataclass

import numpy as np

from fuselet.dtcwt.banks import Filters
from fuselet.rules.arithmetic import activity
from fuselet.rules.history import History
from fuselet.rules.maps import pooled
from fuselet.rules.noise import Noise
from fuselet.rules.parameters import BuiltIn
from fuselet.rules.protocol import Level, Measures, Survey
from fuselet.runtime.kernel import Array
from fuselet.runtime.windows import Shape

FAINT = 1e-4  # of the range: activity this low is rounding error, and must not be normalised up to a vote

ByLevel = dict[int, Array]


@dataclass(frozen=True)
class Activities(BuiltIn):
    @property
    def reach(self) -> int:
        return 0

    @property
    def filters(self) -> Filters:
        return "legall", "qshift_06"

    def depth(self, shape: Shape) -> int:
        """Leaves about 16 cells across."""
        return int(np.clip(min(round(np.log2(shape[0] * shape[1]) / 2) - 4, np.log2(min(shape))), 2, 8))

    def weigh(self, level: Level) -> Array:
        raise NotImplementedError("the plan holds the weights")

    def measure(self, level: Level) -> Measures:
        return {"activity": pooled(activity(level.coefficients), level.grid - level.number)}

    def activities(self, survey: Survey) -> tuple[ByLevel, Noise]:
        found = {
            level: survey.history.map(f"activity {level}", survey.measures[level]["activity"])
            for level in range(1, survey.levels + 1)
        }
        # Averaging over time narrows the spread that the estimate allows for, so it takes this frame alone.
        fresh = {level: own["activity"] for level, own in survey.measures.items()}
        noise = Noise.estimate(fresh, survey.lowpasses[survey.grid], 2.0 ** (survey.grid - 1), self.filters)
        for source, sigma in enumerate(noise.sigma):
            sigma[:] = survey.history.number(f"noise {source}", sigma.item())
        return found, noise


def normalised(detail: ByLevel, found: ByLevel, history: History) -> ByLevel:
    """In units of each level's mean activity, so that every level has an equal say."""
    return {
        level: values / (history.number(f"mean {level}", float(found[level].mean())) + FAINT)
        for level, values in detail.items()
    }
