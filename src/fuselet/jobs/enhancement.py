"""Put a foreground, such as a night picture, in the context of a background."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.jobs.aligning import aligned
from fuselet.jobs.dask_arrays import any_dask, lazily
from fuselet.jobs.gaps import union_of
from fuselet.jobs.pictures import Image, Masks, Picture, checked
from fuselet.jobs.presets import display_scale
from fuselet.jobs.render import Fusion, Recipe, develop, render
from fuselet.jobs.sources import in_common_units
from fuselet.jobs.tone import lift_towards, lifted
from fuselet.rules.catalogue import find_rule
from fuselet.rules.context import Context
from fuselet.rules.history import STILL, History
from fuselet.rules.importance import WithImportance
from fuselet.rules.rule import Rule
from fuselet.runtime.lazy import derived
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Window

DEFAULT_RULE = "context"


def enhance(
    foreground: Image,
    background: Image | Sequence[Image],
    rule: str | Rule | None = None,
    *,
    levels: int | None = None,
    workers: int | None = None,
    align: bool = False,
    masks: Masks = None,
    depth: int | None = None,
) -> Array:
    """Show a foreground in the context of a background picture of the same view, or a list of them.

    The default rule keeps all of the foreground and shows nothing that it contradicts. Any other rule, such as
    "cauchy", is used with Wan et al.'s importance map. The other arguments are as in `fuselet.fuse`, with the
    foreground's mask first.
    """
    images = _listed(foreground, background)
    if any_dask(images):
        return lazily(
            lambda own, pool: develop(recipe(own, rule, align), levels, pool, depth, False).image,
            images,
            masks,
            workers,
        )
    return enhance_in_full(
        foreground, background, rule, levels=levels, workers=workers, align=align, masks=masks, depth=depth, maps=False
    ).image


def enhance_in_full(
    foreground: Image,
    background: Image | Sequence[Image],
    rule: str | Rule | None = None,
    *,
    levels: int | None = None,
    workers: int | None = None,
    align: bool = False,
    masks: Masks = None,
    depth: int | None = None,
    maps: bool = True,
) -> Fusion:
    """As `enhance`, returning the maps too. `maps.lowpass[0]` is the importance map."""
    return render(recipe(checked(_listed(foreground, background), masks), rule, align), levels, workers, depth, maps)


def _listed(foreground: Image, background: Image | Sequence[Image]) -> list[Any]:
    return [foreground, *(background if isinstance(background, list | tuple) else [background])]


def recipe(
    pictures: Sequence[Picture], rule: str | Rule | None, align: bool = False, history: History = STILL
) -> Recipe:
    """From the foreground and the backgrounds, which in a video are looked at only with its first frame."""
    chosen = find_rule(rule or DEFAULT_RULE)
    background = history.once("background", lambda: combined((aligned(pictures) if align else pictures)[1:]))
    pair = [pictures[0], background]
    prepared = in_common_units(pair, None if history is STILL else history.once("units", lambda: display_scale(pair)))
    if not isinstance(chosen, Context):
        return Recipe(prepared, WithImportance(chosen), history)
    night, day = prepared.sources
    # Brightened, and with a say in the colour, which makes it the base of the result.
    night = lifted(night, history.number("lift", lift_towards(night, day))).in_colours_of(day)
    return Recipe(
        replace(prepared, sources=[night, day]), chosen, history, history is not STILL and background.mask is None
    )


def combined(backgrounds: Sequence[Picture]) -> Picture:
    """The median of the backgrounds, from which passers-by are missing."""
    if not backgrounds:
        raise InputError("there is no background; give at least one")
    first = backgrounds[0]
    for picture in backgrounds[1:]:
        if (picture.pixels.shape, picture.pixels.dtype) != (first.pixels.shape, first.pixels.dtype):
            raise InputError(
                f"{picture.name} and {first.name} differ in size, channels or depth; backgrounds must match"
            )
    if len(backgrounds) == 1:
        return first
    layers = [source.pixels for source in in_common_units(backgrounds).sources]

    def median(window: Window) -> Array:
        return np.median([layer[window.slices] for layer in layers], axis=0).astype(layers[0].dtype)

    return replace(
        first,
        pixels=derived(median, layers[0].shape, layers[0].dtype, layers),
        mask=union_of([picture.mask for picture in backgrounds]),
    )
