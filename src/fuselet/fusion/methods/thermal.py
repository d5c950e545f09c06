"""Infrared with visible light: the visible picture where it is good, `joint` elsewhere, and warm things tinted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from fuselet.engine.method import Align
from fuselet.errors import InputError
from fuselet.fusion.methods.activities import FAINT
from fuselet.fusion.methods.display import display_blank, display_units
from fuselet.fusion.methods.halos import coarsened
from fuselet.fusion.methods.infrared import continued, infrared_among, reading_of, resized_to, stretched, without_margin
from fuselet.fusion.methods.joint import Joint, favouring
from fuselet.fusion.methods.warmth import excess_heat
from fuselet.image import Array, Image, Patch, Units, Window
from fuselet.image.filters import blurred, pooled, quantile, resized, window_max
from fuselet.image.lazy import mapped, subsampled
from fuselet.image.samples import RGB
from fuselet.image.units import in_units
from fuselet.rules import Plan, Survey, shares
from fuselet.rules.arithmetic import ramp
from fuselet.rules.history import History
from fuselet.rules.parameters import SWITCH, Count, Number, parameter, unit_sum

INFRARED_SPAN = 0.8  # of the display's range, so that the scenery does not outweigh the visible picture's
PLAIN = 2.5  # times the least excess of heat that counts
GRADES = (-4, 9)  # likewise: the tint is then half as deep as it can be, and hotter things get the rest
DARK = (0.25, 0.12)  # from well enough lit to too dark
DUSK = (0.35, 0.24)  # the same for the median of the whole picture
BLIND = (1, 2.5)  # the infrared's detail over the visible's
ORANGE = (0.32, -0.36)  # red and blue, less the luminance
VIVID = (0.35, 0.8)  # the luminances that can hold that colour
BRIGHT = 0.68  # ground on which, untinted, nothing brighter can be seen
GLARE = (0.7, 0.95)  # the brightness over which a blind visible picture goes from haze to glare
REGION = 1 / 30  # of the picture's size: the blur under which light and detail are judged
LIFT = 0.8  # of the way to the infrared's brightness, so that some of a tinted thing's own shading stays
SURROUNDINGS = 12  # pixels: the blur that gives the ground around a warm thing
SHADED = 80  # pixels: how far the shade on such ground reaches


@unit_sum
@dataclass(frozen=True)
class Thermal(Joint):
    infrared: int | None = parameter(None, Count(0, 1000))
    """Which source it is, from 0. By default it is told by its name and looks, and failing that is the first."""
    black_hot: bool = parameter(False, SWITCH)
    tint: bool = parameter(True, SWITCH)
    """Warm things are orange, if the visible picture has three channels. Otherwise they are bright."""
    warmth: float = parameter(0.135, Number(0.01, 10))
    """By how much a thing must be warmer than the ground and than most of the scene, as a share of its spread."""
    contrast: float = parameter(0.35, Number(0, 1))
    """How much brighter than their surroundings untinted things are drawn."""

    def reference(self, images: Sequence[Image]) -> int:
        return int(len(images) > 1 and self._infrared(images) == 0)

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        """The result has the visible picture's size, and is 8-bit if that is, and otherwise 16-bit."""
        index, reading = self._recognised(images, history.once("infrared", list))
        visible = [k for k in range(len(images)) if k != index] or [index]
        if reading:
            readable = replace(images[index], pixels=mapped(reading, images[index].pixels), statistics=None)
        infrared, units = stretched(readable if reading else without_margin(images[index]))
        units = history.units("infrared", units)
        ends = units.black - (margin := units.span * (1 / INFRARED_SPAN - 1) / 2), units.white + margin
        scales = [history.units(f"visible {k}", display_units(images[k])) for k in visible if k != index]
        scales.insert(index, Units(*ends[:: -1 if self.black_hot else 1]))
        placed = list(align([*images[:index], infrared, *images[index + 1 :]]))
        placed[index] = resized_to(placed[index], placed[visible[0]])
        view = placed[index].mask
        if images[index].mask is None and view is not None:
            placed[index] = continued(placed[index])
        sources, model = in_units(placed, scales), placed[visible[0]]
        sources[index] = replace(sources[index], mask=view)
        if self.tint and model.channels == 3 and model.meaning.rgb:  # even if it is grey, as by night
            sources[visible[0]] = sources[visible[0]].with_meaning(luminance=RGB)
        return sources, display_blank(placed, [images[k] for k in visible])

    def plan(self, survey: Survey) -> Plan:
        infrared = survey.roles.index("infrared") if "infrared" in survey.roles else self._named(len(survey.roles)) or 0
        plan, pictures = super().plan(survey), survey.picture(survey.grid)
        assert plan.weights and plan.lowpass is not None
        if len(pictures) == 1:
            return plan
        heat = survey.history.map("heat", pictures[infrared])
        excess, (dark, blind, glare) = (
            excess_heat(survey, heat, infrared, self.warmth),
            _failings(survey, pictures, infrared),
        )
        warm = ramp(excess, 1, PLAIN)

        def limited(weights: Array, need: Array) -> Array:
            share, others = (
                weights[infrared] * resized(need, weights.shape[1:]),
                shares(np.delete(weights, infrared, 0)),
            )
            return favouring(np.insert(others, infrared, 0, axis=0), infrared, share)

        weights = {level: limited(own, np.maximum(dark, blind)) for level, own in plan.weights.items()}
        # Where the infrared's finest detail is only noise, which stretching has raised, the visible's serves.
        signal = np.square(plan.notes["signal"][infrared] / (plan.notes["finest"][infrared] + FAINT))
        weights[survey.grid] = limited(favouring(weights[survey.grid], infrared, warm / 2), signal)
        lowpass = favouring(limited(plan.lowpass, dark), infrared, resized(glare, plan.lowpass.shape[1:]))
        notes = {"warm": warm, "heat": heat, "excess": excess}
        return replace(
            plan,
            lowpass=lowpass,
            notes=notes,
            weights=weights,
            overshoot=None,
            recolours=self.tint and bool(warm.any()),
        )

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        super().finish(survey, plan, base, change)
        if not np.any(plan.notes.get("warm")):
            return
        is_tinted, gain = self.tint and len(change) == 3, 2.0 ** (survey.grid - 1)
        left, top, width, height = cv2.boundingRect((plan.notes["warm"] > 0).view(np.uint8))
        cells = Window(top, top + height, left, left + width)
        cells = cells.grown(1 if is_tinted else round(survey.cells(SHADED)), plan.notes["warm"].shape)
        warm, heat, excess = (plan.notes[name][cells.slices] for name in ("warm", "heat", "excess"))
        planes = Patch(change).crop(cells.finer(2))
        fused = (pooled(base[cells.finer(2).slices], 1) + pooled(planes[0], 1)) / gain
        steps = _tinted(warm, heat, excess, fused) if is_tinted else [self._brightened(survey, warm, heat, fused)]
        for plane, step in zip(planes, steps, strict=False):
            plane += resized(step * np.float32(gain), plane.shape)

    def _brightened(self, survey: Survey, warm: Array, heat: Array, fused: Array) -> Array:
        cool = 1 + FAINT - warm
        ground, usual = blurred(np.stack([fused, heat]) * cool, survey.cells(SURROUNDINGS)) / blurred(
            cool, survey.cells(SURROUNDINGS)
        )
        # White on white would not show, so bright ground is shaded a little around a warm thing.
        shade = window_max(warm * np.maximum(ground - BRIGHT, 0), 2 * round(survey.cells(SHADED / 4)) + 1)
        return warm * (ground + np.maximum(heat - usual, self.contrast) - fused) - blurred(
            shade, survey.cells(SHADED / 5)
        )

    def _recognised(self, images: Sequence[Image], known: list[Any]) -> tuple[int, Callable[[Array], Array] | None]:
        """A video keeps to what its first frames showed, but blank ones show nothing."""
        if known:
            return known[0]
        found = (index := self._infrared(images)), reading_of(images[index])
        if all(np.ptp(subsampled(image.pixels, 1 + max(image.shape) // 48)) != 0 for image in images):
            known.append(found)
        return found

    def _infrared(self, images: Sequence[Image]) -> int:
        named = self._named(len(images))
        return infrared_among(images) if named is None else named

    def _named(self, count: int) -> int | None:
        if self.infrared is not None and self.infrared >= count:  # in words that suit counting from 0 or 1
            raise InputError(f"the infrared source is past the last of the {count} pictures")
        return self.infrared


def _tinted(warm: Array, heat: Array, excess: Array, fused: Array) -> list[Array]:
    """The change of the luminance and of each chroma plane."""
    graded = warm * ramp(excess, *GRADES)
    lift = LIFT * graded * (np.minimum(np.maximum(heat, fused), VIVID[1]) - fused)
    strength = np.minimum(graded, (fused + lift) / VIVID[0] * warm)
    return [lift, *(strength * own for own in ORANGE)]


def _failings(survey: Survey, pictures: Array, infrared: int) -> Array:
    """From 0 to 1: where the visible picture is dark; lacks the infrared's detail, as in smoke; and glares too."""
    like, activity = pictures.shape[1:], survey.activities[min(2, survey.levels)]
    maps = np.stack(
        [np.delete(pictures, infrared, 0).max(axis=0), np.delete(activity, infrared, 0).max(axis=0), activity[infrared]]
    )
    maps = survey.history.map("failings", coarsened(maps, like))
    found = quantile(maps[0], 0.5), float(maps[2].mean())
    middle, usual = map(survey.history.number, ("median light", "infrared detail"), found)
    # One strong edge, such as the skyline, does not make a region detailed.
    light, seen, felt = blurred(
        np.minimum(maps, np.array([[[1]], [[1]], [[3 * usual]]], np.float32)), np.sqrt(maps[0].size) * REGION
    )
    blind = ramp(felt / (seen + usual / 3 + FAINT), *BLIND)
    return np.stack(
        [np.maximum(ramp(light, *DARK), ramp(np.array(middle), *DUSK)), blind, blind * ramp(light, *GLARE) / 3]
    ).astype(np.float32)
