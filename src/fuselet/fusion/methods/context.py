"""A night picture in the context of a day picture, fit for surveillance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fuselet.engine.method import Align, Method
from fuselet.errors import InputError
from fuselet.fusion.methods.activities import FAINT, steadied_activities
from fuselet.fusion.methods.background import with_background
from fuselet.fusion.methods.halos import coarsened, integrated, slopes_of
from fuselet.image import Array, Image
from fuselet.image.filters import blurred, pooled, resized, window_max, window_min
from fuselet.image.lazy import mapped
from fuselet.image.samples import as_type
from fuselet.rules import Plan, Survey
from fuselet.rules.arithmetic import ramp
from fuselet.rules.history import History
from fuselet.rules.parameters import SWITCH, Checked, Number, parameter

GAP = 40  # pixels: something dark and up to this wide, on lit ground, is itself plain to see
LAMP_WIDTH = 28  # anything bright and narrower, such as a lamp or a person, does not make a place lit
LAMP = (0.78, 0.28)  # the foreground's brightness, from where it gets no more light to where it gets all
MUTED = 0.2  # of the background's colour
WIDE = 1 / 8  # of the picture: the blur that gives its light
CRISP = 1.15  # the background's detail is dimmed less than its light is
CONTRAST, VEIL = 0.7, 0.67  # lit places get that share of the missing light as contrast, and that one as brightness


@dataclass(frozen=True)
class Context(Checked, Method):
    """The foreground in full, plus the background's slopes wherever the foreground is too dark to speak for itself."""

    daylight: float = parameter(0.65, Number(0, 1))
    """The share of the missing light that the background supplies."""
    lit: float = parameter(0.1, Number(1e-3, 1))
    """The brightness from which the foreground can show that something is absent."""
    muted: bool = parameter(False, SWITCH)
    """What is borrowed is nearly grey, so that whatever has colour is live."""

    @property
    def aligns_other_sizes(self) -> bool:
        return True

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        (night, day), blank = with_background(images, align, history)
        if night.is_grey and not day.is_grey:  # a say in the colour makes it the base of the result
            colour = mapped(lambda own: own[..., :1].repeat(day.channels, axis=2), night.pixels)
            night = replace(night, pixels=colour).with_meaning(luminance=day.meaning.luminance)
        if self.muted and not day.is_grey:
            day = history.once(
                "muted", lambda: replace(day, pixels=mapped(partial(_muted, day.meaning.luminance), day.pixels))
            )
        is_fixed = history.is_video and day.mask is None
        return [night, day.with_meaning(role="background") if is_fixed else day], blank

    def plan(self, survey: Survey) -> Plan:
        if len(survey.base) != 2:
            raise InputError("the rule context takes a foreground and a background; use enhance")
        found, noise = steadied_activities(survey, self.filters)
        pictures, cells = survey.history.map("light", survey.picture(survey.grid)), survey.cells
        small = coarsened(pictures, pictures.shape[1:])
        night, day = blurred(small, np.sqrt(small[0].size) * WIDE)
        missing = self.daylight * np.clip(1 - night / (day + FAINT), 0, 1)
        # The least light nearby, so that a lamp does not count as lighting the dark around it.
        gap, lamp = (2 * round(cells(width) / 2) + 1 for width in (GAP, LAMP_WIDTH))
        light = window_min(window_max(window_min(pictures[0], lamp), gap + lamp + 1), gap)
        unlit = blurred(ramp(light - 2 * noise.sigma[0], 2 * self.lit, self.lit), cells(2))
        shares = resized(missing, unlit.shape) * np.stack(
            [CONTRAST * (1 - unlit) * ramp(pictures[0], *LAMP), CRISP * unlit]
        )
        weights = {level: np.ones_like(pooled(shares, level - survey.grid)) for level in survey.lowpasses}
        # Where the foreground's finest level holds only noise, some of that gives way to the background's detail.
        is_noise = 1 - np.square(noise.discounted(found[1], 1)[0] / (found[1][0] + FAINT))
        weights[survey.grid] = np.stack([1 - resized(missing, unlit.shape) * is_noise / 4, shares[1]])
        lit = 1 - blurred(coarsened(unlit, unlit.shape), np.sqrt(small[0].size) * WIDE)
        notes = {"shares": shares, "added": missing * (1 - (1 - VEIL) * lit), "night": small[0]}
        gains = {level: own for level, own in noise.excess().gains(found, survey.grid).items() if level == survey.grid}
        return Plan(np.ones_like(survey.base), notes, weights, gains)

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        """The change comes as the background's own low-pass."""
        shares, like = plan.notes["shares"], plan.notes["shares"].shape[1:]
        night, day, (boost, share) = (coarsened(own, like) for own in (base, change, shares))
        wanted = plan.notes["added"] * blurred(day, np.sqrt(share.size) * WIDE)
        errors = share / CRISP * slopes_of(day) - slopes_of(wanted)
        errors[:, 0] += boost * slopes_of(night)
        added = wanted + np.array([integrated(own) for own in errors.swapaxes(0, 1)])
        added[0] = np.maximum(added[0], 0)
        added *= ramp(blurred(plan.notes["night"], 1), *LAMP)
        boost, share = resized(shares, base.shape)
        for plane, own, smooth in zip(change, added, day, strict=True):
            plane -= resized(smooth, base.shape)
            plane *= share
            plane += resized(own, base.shape)
        change[0] += boost * (base - resized(night, base.shape))


def _muted(luminance: tuple[float, ...], pixels: Array) -> Array:
    grey = (pixels * np.array(luminance, np.float32)).sum(axis=2, keepdims=True)
    return as_type(grey + MUTED * (pixels - grey), pixels.dtype)
