"""Brackets of exposures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuselet.engine.method import Align, Method
from fuselet.fusion.methods.activities import relative_to_mean, steadied_activities
from fuselet.fusion.methods.display import display_scale, uncalibrated
from fuselet.fusion.methods.ghosts import best_exposed, without_ghosts
from fuselet.image import Array, Image, Shape
from fuselet.image.filters import blurred, pooled, resized
from fuselet.image.samples import full_scale
from fuselet.image.units import common_dtype, in_common_units
from fuselet.rules import Plan, Survey, shares
from fuselet.rules.history import History
from fuselet.rules.parameters import Checked, Number, parameter, unit_sum

SHOULDER = (0.8, 0.975)  # highlights start to be compressed at the first, and end at the second
TOE = (0.1, 0.01)


@unit_sum
@dataclass(frozen=True)
class Exposure(Checked, Method):
    """Soft weights by contrast and by good exposure, over a very deep pyramid, which is what prevents halos."""

    selectivity: float = parameter(2.0, Number(0, 10))
    """The power of a source's contrast in its weight."""
    width: float = parameter(0.2, Number(0.05, 10))
    """How far from mid-grey still counts as well exposed."""

    def levels(self, shape: Shape) -> int:
        return super().levels(shape) + 3

    def reference(self, images: Sequence[Image]) -> int:
        units = display_scale(images)
        scale = full_scale(common_dtype(images))
        return best_exposed(
            [image.with_meaning(units=units.times(full_scale(image.dtype) / scale)) for image in images]
        )

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        """The result has the sources' type and units."""
        images = [uncalibrated(image) if image.meaning.bands else image for image in align(images)]
        sources, blank = in_common_units(images, history.units("display", display_scale(images)))
        return without_ghosts(sources), blank

    def plan(self, survey: Survey) -> Plan:
        found, noise = steadied_activities(survey, self.filters)
        evidence = relative_to_mean(
            {level: noise.discounted(values, level, 1) for level, values in found.items()}, found, survey.history
        )
        exposed = lowpass = shares(np.exp(-0.5 * np.square((survey.picture(survey.grid) - 0.5) / self.width)))
        contrast, weights = evidence[1], {}
        for level in range(1, survey.levels + 1):
            contrast = evidence[level] + 0.8 * resized(contrast, evidence[level].shape[1:])
            if level > survey.grid:
                lowpass, exposed = exposed, pooled(blurred(exposed, 1), 1)
            if level >= survey.grid:
                weights[level] = shares((blurred(contrast, 0.7) + 1e-3) ** self.selectivity * (exposed + 1e-3))

        return Plan(resized(blurred(lowpass, 2), survey.base.shape[1:]), weights=weights, overshoot=0)

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        gain, history = 2.0 ** (survey.grid - 1), survey.history
        change[0] = _rolled_off(_rolled_off(base + change[0], gain, *SHOULDER, history), gain, *TOE, history) - base


def _rolled_off(values: Array, gain: float, start: float, end: float, history: History) -> Array:
    """Bend what lies past `start` so that the furthest lands on `end`. A curve, unlike a local fix, has no halo."""
    room = gain * (end - start)
    past = np.maximum((values - gain * start) / room, 0)
    furthest = history.number(f"furthest past {start}", max(float(past.max()), 1))
    return values + room * past * ((1 + past / furthest**2) / (1 + past) - 1)
