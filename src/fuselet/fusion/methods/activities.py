"""The evidence that methods share: each level's activity, whatever its orientation."""

from fuselet.dtcwt.banks import Filters
from fuselet.fusion.methods.noise import Noise
from fuselet.rules import Survey
from fuselet.rules.history import History
from fuselet.runtime.types import Array

FAINT = 1e-4  # of the range: activity this low is rounding error, and must not be scaled up to a vote

ByLevel = dict[int, Array]


def steadied_activities(survey: Survey, filters: Filters) -> tuple[ByLevel, Noise]:
    found = {level: survey.history.map(f"activity {level}", own) for level, own in survey.activities.items()}
    # Averaging over time narrows the spread that the estimate allows for, so it takes this frame alone.
    noise = Noise.estimate(survey.activities, survey.lowpasses[survey.grid], 2.0 ** (survey.grid - 1), filters)
    for source, sigma in enumerate(noise.sigma):
        sigma[:] = survey.history.number(f"noise {source}", sigma.item())
    return found, noise


def relative_to_mean(detail: ByLevel, found: ByLevel, history: History) -> ByLevel:
    """In units of each level's mean activity, so that every level has an equal say."""
    return {
        level: values / (history.number(f"mean {level}", float(found[level].mean())) + FAINT)
        for level, values in detail.items()
    }
