"""A night picture in the context of a day picture, fit for surveillance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from fuselet.engine.method import Align, Method
from fuselet.errors import InputError
from fuselet.fusion.methods.activities import steadied_activities
from fuselet.fusion.methods.background import with_background
from fuselet.fusion.methods.tone import lift_towards, lifted
from fuselet.image import Array, Image
from fuselet.image.filters import blurred, inpainted, pooled, resized, window_max, window_min
from fuselet.image.lazy import mapped
from fuselet.rules import Plan, Survey
from fuselet.rules.arithmetic import ramp
from fuselet.rules.history import History
from fuselet.rules.parameters import Checked, Number, parameter

DARK = 0.02  # added to light levels, so that their ratio is steady near black
CLEAR_DIFFERENCE = 0.012  # beyond what noise explains
NOISY = (0.02, 0.05)  # deviations between which the foreground's unlit parts come to count as noise alone
CRISP = 1.4  # the finest detail of the background is dimmed less than its light is
GAP = 40  # pixels: something dark and up to this wide, on lit ground, is itself plain to see


@dataclass(frozen=True)
class Context(Checked, Method):
    """The foreground in full, plus as much of the background as makes up for its missing light.

    Where the foreground is lit well enough to speak for itself, the background's detail is left out unless both
    show the same thing, and only a smooth share of its light is added.
    """

    daylight: float = parameter(0.65, Number(0, 1))
    """The share of the missing light that the background supplies."""
    lit: float = parameter(0.1, Number(1e-3, 1))
    """The brightness from which the foreground can show that something is absent, once it has been lifted."""

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        (night, day), blank = with_background(images, align, history)
        night = lifted(night, history.number("lift", lift_towards(night, day)))
        if night.is_grey and not day.is_grey:  # a say in the colour makes it the base of the result
            colour = mapped(lambda own: own[..., :1].repeat(day.channels, axis=2), night.pixels)
            night = replace(night, pixels=colour).with_meaning(luminance=day.meaning.luminance)
        is_fixed = history.is_video and day.mask is None
        return [night, day.with_meaning(role="background") if is_fixed else day], blank

    def plan(self, survey: Survey) -> Plan:
        if len(survey.base) != 2:
            raise InputError("the rule context takes a foreground and a background; use enhance")
        found, noise = steadied_activities(survey, self.filters)
        pictures, sigma = survey.history.map("light", survey.picture(survey.grid)), float(noise.sigma[0, 0, 0])
        exclusive, differ, seen = self._foreground_masks(survey, pictures, sigma)
        kept = 1 - float(ramp(np.array(sigma), *NOISY)) * (1 - seen)
        # What is only in the background must not change the light that is added around it either.
        light = blurred(np.stack([pictures[0], inpainted(pictures[1], 1 - exclusive * differ)]), survey.cells(8))
        added = self.daylight * np.clip(1 - kept * light[0] / (light[1] + 1e-6), 0, 1)
        coarse = np.stack([kept, added])
        weights = {survey.grid: np.stack([kept, CRISP * added * (1 - exclusive)])}
        lowpass = resized(coarse, survey.base.shape[1:])
        for level in range(survey.grid + 1, survey.levels + 1):
            lowpass, coarse = blurred(coarse, 1), pooled(blurred(coarse, 0.8), 1)
            weights[level] = coarse

        notes = {"exclusive": exclusive, "night": pictures[0]}
        return Plan(lowpass, notes, weights, noise.excess().gains(found, survey.grid))

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        exclusive = plan.notes["exclusive"]
        smooth = inpainted(pooled(change, 1), window_min(1 - exclusive, 3) ** 2)
        smooth *= ramp(blurred(plan.notes["night"], survey.cells(6)), 0.75, 0.2)  # lamps need no more light
        share = resized(exclusive, base.shape)
        for plane, own in zip(change, smooth, strict=True):
            step = resized(own, base.shape)
            step -= plane
            cv2.accumulateProduct(share, step, plane)

    def _foreground_masks(self, survey: Survey, pictures: Array, sigma: float) -> tuple[Array, Array, Array]:
        """Where the foreground alone must be shown, where the two differ, and where it shows more than noise."""
        cells = survey.cells
        surroundings = blurred(pictures, cells(16))
        night, day = pictures - surroundings
        day = day * np.clip((surroundings[0] - 1.5 * sigma) / (surroundings[1] + DARK), 0, 2)  # as it would look now
        night_power, day_power, product = blurred(np.stack([night * night, day * day, night * day]), cells(4))
        floor = CLEAR_DIFFERENCE + 0.45 * sigma
        likeness = product / np.sqrt((night_power + floor**2 / 4) * (day_power + floor**2 / 4))
        agree = window_min(ramp(likeness, 0.55, 0.8), 3)
        differ = ramp(np.sqrt(np.maximum(night_power + day_power - 2 * product, 0)), floor, 2 * floor)
        gap = 2 * round(cells(GAP) / 2) + 1
        # The least light nearby, so that a lamp does not count as lighting the dark around it.
        light = window_min(window_max(window_min(pictures[0], 2 * round(cells(8)) + 1), gap + 2), gap)
        dim, bright = (
            ramp(light - 2 * sigma, self.lit, 1.6 * self.lit),
            ramp(light - 7 * sigma, 2 * self.lit, 3 * self.lit),
        )
        exclusive = np.maximum(dim * differ, bright) * (1 - agree)
        exclusive = ramp(blurred(window_max(exclusive, 3), cells(3)), 0, 0.8)
        return exclusive, window_max(differ, 3), np.maximum(exclusive, ramp(np.sqrt(night_power), floor, 2 * floor))
