"""Infrared with visible light, keeping warm things plain to see."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import cv2
import numpy as np

from fuselet.engine.method import Align
from fuselet.errors import InputError, require_whole_number
from fuselet.fusion.methods.activities import FAINT
from fuselet.fusion.methods.display import display_blank, display_units, with_neutral_gaps
from fuselet.fusion.methods.joint import Joint, favouring
from fuselet.image import Array, Image, Units, Window
from fuselet.image.filters import blurred, inpainted, pooled, quantile, resized, window_max
from fuselet.image.lazy import derived, mapped, subsampled
from fuselet.image.luminance import read_planes
from fuselet.image.samples import as_type, luminance_shares, opacity_of
from fuselet.image.units import in_units
from fuselet.image.warping import stretching, warped
from fuselet.image.windows import strips
from fuselet.rules import Plan, Survey
from fuselet.rules.arithmetic import ramp
from fuselet.rules.history import History
from fuselet.rules.parameters import Count, Number, parameter, unit_sum

INFRARED_WORDS = frozenset(["ir", "infrared", "inf", "thermal", "lwir", "mwir", "tir"])
INFRARED_SPAN = 0.8  # of the display's range, so that the scenery does not outweigh the visible picture's
ASPECT_TOLERANCE = 0.08  # lets 5:4 and 4:3 sensors share a field of view
HOTTEST = 0.995  # the quantile of local contrast that thresholds are relative to
LEAST_CONTRAST = 0.02  # below this nothing stands out, and the hottest spots are only noise
BRIGHT = 0.68
GAINS = (1.3, 3.5)  # limits of the gain on a target's contrast


@unit_sum
@dataclass(frozen=True)
class Thermal(Joint):
    """`joint`, with what is warmer than its surroundings drawn over the result."""

    infrared: int = parameter(0, Count(0, 1000))
    """Which source it is, from 0. At 0 it is told by its name and looks, and failing that is the first."""
    threshold: float = parameter(0.85, Number(0.01, 10))
    """The contrast that marks a target, relative to the scene's hottest half percent."""
    contrast: float = parameter(0.35, Number(0, 1))
    """How much brighter than their surroundings targets are drawn."""

    def reference(self, images: Sequence[Image]) -> int:
        return int(len(images) > 1 and self._infrared(images) == 0)

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        """The result has the visible picture's size, and is 8-bit if that is, and otherwise 16-bit."""
        index = history.once("infrared", lambda: self._infrared(images))
        visible = [k for k in range(len(images)) if k != index] or [index]
        infrared, units = _stretched(images[index])
        units = history.units("infrared", units)
        margin = units.span * (1 / INFRARED_SPAN - 1) / 2
        scales = [history.units(f"visible {k}", display_units(images[k])) for k in visible if k != index]
        scales.insert(index, Units(units.black - margin, units.white + margin))
        placed = list(align([*images[:index], infrared, *images[index + 1 :]]))
        placed[index] = _resized_to(placed[index], placed[visible[0]])
        if infrared.mask is None and placed[index].mask is not None:
            placed[index] = _continued(placed[index])
        return in_units(placed, scales), display_blank(placed, [images[k] for k in visible])

    def plan(self, survey: Survey) -> Plan:
        infrared = survey.roles.index("infrared") if "infrared" in survey.roles else self._named(len(survey.roles))
        plan, heat = super().plan(survey), survey.picture(survey.grid)[infrared]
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

        # Glare and snow are toned down, without a dip, to leave room for something brighter.
        glare = 0.35 * ramp(blurred(np.delete(survey.base, infrared, axis=0).max(axis=0, initial=0), 1.5), 0.4, 1)
        fine = {survey.grid: favouring(plan.weights[survey.grid], infrared, hot)}
        lowpass = favouring(plan.lowpass, infrared, glare)
        notes = {"hot": hot, "drawn": drawn}
        return replace(plan, lowpass=lowpass, notes=notes, weights={**plan.weights, **fine}, overshoot=None)

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        hot, drawn = plan.notes["hot"], plan.notes["drawn"]
        gain, cool = 2.0 ** (survey.grid - 1), 1 + FAINT - hot
        fused = pooled(base, 1) + pooled(change[0], 1)
        surroundings = blurred(fused * cool, survey.cells(12)) / blurred(cool, survey.cells(12))
        # White on white would not show, so bright ground is shaded a little around a target.
        shade = blurred(
            window_max(hot * np.maximum(surroundings - gain * BRIGHT, 0), 2 * round(survey.cells(20)) + 1),
            survey.cells(16),
        )
        change[0] += resized(hot * (surroundings + gain * drawn - fused) - shade, base.shape)

    def _infrared(self, images: Sequence[Image]) -> int:
        return self._named(len(images)) or _infrared_among(images)

    def _named(self, count: int) -> int:
        return require_whole_number("infrared", self.infrared, 0, count - 1)


def _infrared_among(images: Sequence[Image]) -> int:
    """Named so, or else grey, of fewer pixels, of more bits, or the first: the earliest clue that tells them apart."""

    def clues(k: int) -> tuple[bool, bool, int, int]:
        image, path = images[k], PurePath(images[k].name.lower())
        is_named = bool({*re.findall("[a-z]+", path.stem), path.parent.name} & INFRARED_WORDS)
        return is_named, image.is_grey, -math.prod(image.shape), image.dtype.itemsize

    return max(range(len(images)), key=clues)


def _stretched(image: Image) -> tuple[Image, Units]:
    """An infrared picture in one channel, and its range, both without dead and hot pixels."""

    def in_grey(pixels: Array) -> Array:
        if image.is_grey:
            return pixels[..., :1].astype(
                np.uint8 if pixels.dtype == np.uint8 else np.float32, "C", copy=pixels.dtype != np.uint8
            )
        grey = np.empty(pixels.shape[:2], np.float32)
        colour = Image(pixels).with_meaning(luminance=luminance_shares(image.channels)).normalised(Units(0, 1))
        read_planes(colour, Window.whole(grey.shape), grey)
        return grey[..., None]

    grey = with_neutral_gaps(image, in_grey)
    ends = [cv2.minMaxLoc(cv2.medianBlur(grey[strip.slices], 3))[:2] for strip in strips(image.shape, 1 << 22)]
    low, high = float(np.min(ends)), float(np.max(ends))
    if grey.dtype != np.uint8:  # and therefore a copy
        grey = mapped(lambda own: np.clip(own, low - (high - low) / 8, high + (high - low) / 8, out=own), grey)
    mask = None if image.mask is None else mapped(lambda own: (own > 0).all(axis=2, keepdims=True), image.mask)
    units = Units(low, high) if high > low else Units(low - 1, high + 1)
    return replace(image, pixels=grey, mask=mask).with_meaning(role="infrared"), units


def _continued(image: Image) -> Image:
    """Smoothly, beyond its view. Filled from the visible picture, as gaps are, it would show bright things as warm."""
    step = max(max(image.shape) // 192, 1)
    values, known = (subsampled(own, step)[..., 0].astype(np.float32) for own in (image.pixels, image.mask))
    known = (known > 0).astype(np.float32)
    smooth = blurred(inpainted(values, known), 3)[..., None]
    warp, mask = stretching(image.shape, known.shape), image.mask
    assert mask is not None

    def read(window: Window) -> Array:
        beyond = warped(smooth, warp, window, cv2.INTER_LINEAR)
        return as_type(beyond + opacity_of(mask[window.slices]) * (image.pixels[window.slices] - beyond), image.dtype)

    return replace(image, pixels=derived(read, image.pixels.shape, image.dtype, [image.pixels]), mask=None)


def _resized_to(image: Image, model: Image) -> Image:
    (height, width), (own_height, own_width) = model.shape, image.shape
    if abs(np.log(own_width * height / (own_height * width))) > ASPECT_TOLERANCE:
        raise InputError(
            f"{image.name} is {own_width}×{own_height} pixels and {model.name} {width}×{height}, so they cannot "
            "have the same field of view; crop them to one shape, or align them"
        )
    return image if image.shape == model.shape else image.resized(model.shape)
