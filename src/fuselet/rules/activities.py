"""The base of rules that decide on whole maps, with one weight for all orientations."""

from dataclasses import dataclass

import numpy as np

from fuselet.dtcwt.banks import Filters
from fuselet.rules.history import History
from fuselet.rules.noise import Noise
from fuselet.rules.parameters import BuiltIn
from fuselet.rules.rule import Level, Survey
from fuselet.runtime.types import Array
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

    @property
    def needs_activity(self) -> bool:
        return True

    def activities(self, survey: Survey) -> tuple[ByLevel, Noise]:
        found = {level: survey.history.map(f"activity {level}", own) for level, own in survey.activities.items()}
        # Averaging over time narrows the spread that the estimate allows for, so it takes this frame alone.
        noise = Noise.estimate(survey.activities, survey.lowpasses[survey.grid], 2.0 ** (survey.grid - 1), self.filters)
        for source, sigma in enumerate(noise.sigma):
            sigma[:] = survey.history.number(f"noise {source}", sigma.item())
        return found, noise


def normalised(detail: ByLevel, found: ByLevel, history: History) -> ByLevel:
    """In units of each level's mean activity, so that every level has an equal say."""
    return {
        level: values / (history.number(f"mean {level}", float(found[level].mean())) + FAINT)
        for level, values in detail.items()
    }
