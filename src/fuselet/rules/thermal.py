"""Infrared with visible light, keeping warm things plain to see."""

from dataclasses import dataclass, replace

import numpy as np

from fuselet.rules.activities import FAINT
from fuselet.rules.arithmetic import ramp
from fuselet.rules.joint import Joint, favouring
from fuselet.rules.maps import blurred, pooled, quantile, resized, window_max
from fuselet.rules.parameters import Count, Number, parameter
from fuselet.rules.rule import Plan, Survey
from fuselet.runtime.types import Array

HOTTEST = 0.995  # the quantile of local contrast that thresholds are relative to
LEAST_CONTRAST = 0.02  # below this nothing stands out, and the hottest spots are only noise
BRIGHT = 0.68
GAINS = (1.3, 3.5)  # limits of the gain on a target's contrast


@dataclass(frozen=True)
class Thermal(Joint):
    """`joint`, with what is warmer than its surroundings drawn over the result."""

    infrared: int = parameter(0, Count(0, 1000))
    """Which source it is."""
    threshold: float = parameter(0.85, Number(0.01, 10))
    """The contrast that marks a target, relative to the scene's hottest half percent."""
    contrast: float = parameter(0.35, Number(0, 1))
    """How much brighter than their surroundings targets are drawn."""

    def plan(self, survey: Survey) -> Plan:
        plan, heat = super().plan(survey), survey.picture(survey.grid)[self.infrared]
        assert plan.weights and plan.lowpass is not None
        spots, warmth = (heat - blurred(heat, survey.cells(sigma)) for sigma in (10, 20))
        spot_scale, scale = (
            survey.history.number(name, max(quantile(values, HOTTEST), LEAST_CONTRAST))
            for name, values in (("spots", spots), ("warmth", warmth))
        )
        # A face or an engine marks a target, and the cooler body around it belongs to it.
        cores = ramp(
            survey.history.map("spots", spots), self.threshold * spot_scale, (self.threshold + 0.3) * spot_scale
        )
        near = blurred(window_max(cores, 2 * round(survey.cells(9)) + 1), survey.cells(4.5))
        hot = ramp(survey.history.map("warmth", warmth), 0.3 * scale, 0.7 * scale) * np.minimum(1.5 * near, 1)
        drawn = warmth * float(np.clip(self.contrast / scale, *GAINS))

        def retouch(base: Array, change: Array) -> None:
            gain, cool = 2.0 ** (survey.grid - 1), 1 + FAINT - hot
            fused = pooled(base, 1) + pooled(change[0], 1)
            surroundings = blurred(fused * cool, survey.cells(12)) / blurred(cool, survey.cells(12))
            # White on white would not show, so bright ground is shaded a little around a target.
            shade = blurred(
                window_max(hot * np.maximum(surroundings - gain * BRIGHT, 0), 2 * round(survey.cells(20)) + 1),
                survey.cells(16),
            )
            change[0] += resized(hot * (surroundings + gain * drawn - fused) - shade, base.shape)

        # Glare and snow are toned down, without a dip, to leave room for something brighter.
        glare = 0.35 * ramp(blurred(np.delete(survey.base, self.infrared, axis=0).max(axis=0, initial=0), 1.5), 0.4, 1)
        fine = {survey.grid: favouring(plan.weights[survey.grid], self.infrared, hot)}
        lowpass = favouring(plan.lowpass, self.infrared, glare)
        return replace(plan, lowpass=lowpass, weights={**plan.weights, **fine}, overshoot=None, retouch=retouch)
