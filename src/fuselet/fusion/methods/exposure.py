"""Brackets of exposures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuselet.engine.method import Align, Method
from fuselet.fusion.methods.activities import FAINT, relative_to_mean, steadied_activities
from fuselet.fusion.methods.display import display_scale, uncalibrated
from fuselet.fusion.methods.ghosts import best_exposed, without_ghosts
from fuselet.fusion.methods.halos import coarsened, integrated, remove_halos, size_of, slopes_of
from fuselet.fusion.methods.joint import Linked
from fuselet.image import Array, Image, Shape
from fuselet.image.filters import blurred, by_rows, pooled, resized
from fuselet.image.samples import full_scale
from fuselet.image.units import common_dtype, in_common_units
from fuselet.rules import Plan, Survey, shares
from fuselet.rules.history import History
from fuselet.rules.parameters import SWITCH, Checked, Number, parameter, unit_sum

SHOULDER = (0.8, 0.975)  # highlights start to be compressed at the first, and end at the second
TOE = (0.1, 0.01)
STEEP, EASED = 0.03, 0.2  # a slope over the first, per cell, is divided by that power of its excess
REACH = 0.2  # of the picture's size: beyond it, brightness is as the pyramid blended it
TEXTURE = 0.15  # of the range: steps below this are not compressed with the highlights
LEAST_WEIGHT = 1e-3  # so that flat or clipped places are shared, and not decided by noise
SATURATED = 1.5  # how much more saturated a colour may become by being darkened


@unit_sum
@dataclass(frozen=True)
class Exposure(Checked, Method):
    """Soft weights by contrast and good exposure. The coarse scales are rebuilt from slopes, which leaves no halo."""

    selectivity: float = parameter(2.0, Number(0, 10))
    """The power of a source's contrast in its weight."""
    width: float = parameter(0.2, Number(0.05, 10))
    """How far from mid-grey still counts as well exposed."""
    deghost: bool = parameter(True, SWITCH)
    """Leave out what moved against the best exposed frame."""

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
        is_whole = all(own.mask is None for own in images) and len({(own.channels, own.is_grey) for own in images}) == 1
        units = history.units("display", display_scale(images))
        images = [uncalibrated(image) if image.meaning.bands else image for image in align(images)]
        # What aligning leaves at the border is harmless, and `without_ghosts` replaces it.
        sources, blank = in_common_units([replace(own, mask=None) for own in images] if is_whole else images, units)
        sources = [replace(source, mask=own.mask) for source, own in zip(sources, images, strict=True)]
        return without_ghosts(sources, self.deghost), blank

    def plan(self, survey: Survey) -> Plan:
        found, noise = steadied_activities(survey, self.filters)
        evidence = relative_to_mean(
            {level: noise.discounted(values, level, 1) for level, values in found.items()}, found, survey.history
        )
        exposed = lowpass = shares(self._well_exposed(survey.history.map("light", survey.picture(survey.grid))))
        colours = blurred(shares(np.square(exposed)), 0.5)
        contrast, weights = evidence[1], {}
        for level in range(1, survey.levels + 1):
            contrast = evidence[level] + Linked.from_finer * resized(contrast, evidence[level].shape[1:])
            if level > survey.grid:
                lowpass, exposed = exposed, pooled(blurred(exposed, 1), 1)
            if level >= survey.grid:
                weights[level] = shares(
                    (blurred(contrast, 0.7) + LEAST_WEIGHT) ** self.selectivity * (exposed + LEAST_WEIGHT)
                )

        return Plan(resized(blurred(lowpass, 2), survey.base.shape[1:]), weights=weights, overshoot=0, colours=colours)

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        gain, history, pictures = 2.0 ** (survey.grid - 1), survey.history, survey.picture(survey.grid)
        like = pictures.shape[1:]
        sources, now = coarsened(pictures, like), coarsened(base + change[0], like) / gain
        slopes = slopes_of(sources)
        steepness = history.map("steepness", blurred(size_of(slopes), 0.7)) + FAINT
        wanted = (slopes * shares(steepness**self.selectivity * (self._well_exposed(sources) + LEAST_WEIGHT))).sum(
            axis=1
        )
        # The step from a room to its window is eased, so that both keep their own contrast.
        wanted *= np.minimum(STEEP / (size_of(wanted) + FAINT), 1) ** EASED
        change[0] += resized(gain * integrated(wanted - slopes_of(now), REACH), base.shape)
        ground = _without_texture(base + change[0], gain * TEXTURE)
        change[0] += _rolled_off(_rolled_off(ground, gain, *SHOULDER, history), gain, *TOE, history) - ground
        remove_halos(survey.lowpasses[survey.grid], base, change[0])
        assert plan.colours is not None
        darkening = (np.maximum(pooled(base + change[0], 1) / gain, 0) + TOE[1]) / (np.maximum(pictures, 0) + TOE[1])
        plan.colours[:] *= np.minimum(SATURATED * darkening, 1)

    def _well_exposed(self, light: Array) -> Array:
        return np.exp(-0.5 * np.square((light - 0.5) / self.width))


def _without_texture(values: Array, step: float) -> Array:
    """He, Sun and Tang's guided filter, which keeps edges higher than the step."""
    small = coarsened(values, (values.shape[0] // 2, values.shape[1] // 2))
    mean, square = blurred(np.stack([small, small * small]), sigma := float(np.sqrt(small.size)) / 30)
    kept = 1 - step**2 / (np.maximum(square - mean * mean, 0) + step**2)
    slope, offset = resized(blurred(np.stack([kept, mean * (1 - kept)]), sigma), values.shape)
    return slope * values + offset


def _rolled_off(values: Array, gain: float, start: float, end: float, history: History) -> Array:
    """Bend what lies past `start` so that the furthest lands on `end`. A curve, unlike a local fix, has no halo."""
    room = gain * (end - start)
    furthest = (float(values.max() if room > 0 else values.min()) - gain * start) / room
    furthest = history.number(f"furthest past {start}", max(furthest, 1))

    def bent(own: Array) -> Array:
        past = np.maximum((own - gain * start) / room, 0)
        return own + room * (furthest**-2 - 1) * np.square(past) / (1 + past)

    return by_rows(bent, values)
