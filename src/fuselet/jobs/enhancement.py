"""Put a foreground, such as a night picture, in the context of a background."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fuselet.errors import InputError
from fuselet.jobs.render import Fusion, render
from fuselet.jobs.sources import Picture, as_picture, checked, in_common_units
from fuselet.rules.catalogue import find_rule
from fuselet.rules.importance import WithImportance
from fuselet.rules.protocol import Rule
from fuselet.runtime.kernel import Array

DEFAULT_RULE = "cauchy"

Backgrounds = ArrayLike | Picture | Sequence[ArrayLike | Picture]


def enhance(
    foreground: ArrayLike | Picture,
    background: Backgrounds,
    rule: str | Rule | None = None,
    *,
    levels: int | None = None,
    workers: int | None = None,
    depth: int | None = None,
) -> Array:
    """Show a foreground in the context of a background picture of the same view, or a list of them.

    The other arguments are as in `fuselet.fuse`.
    """
    return enhance_in_full(foreground, background, rule, levels=levels, workers=workers, depth=depth, maps=False).image


def enhance_in_full(
    foreground: ArrayLike | Picture,
    background: Backgrounds,
    rule: str | Rule | None = None,
    *,
    levels: int | None = None,
    workers: int | None = None,
    depth: int | None = None,
    maps: bool = True,
) -> Fusion:
    """As `enhance`, returning the maps too. `maps.lowpass[0]` is the importance map."""
    pictures = checked([as_picture(foreground, "the foreground"), combined_background(background)])
    scaled, target = in_common_units(pictures)
    chosen = WithImportance(find_rule(rule or DEFAULT_RULE))
    return render(pictures, scaled, target.at_depth(depth), chosen, levels, workers, maps)


def combined_background(background: Backgrounds) -> Picture:
    """The median of the backgrounds, from which passers-by are missing."""
    given: Any = background if isinstance(background, list | tuple) else [background]
    first, *others = checked([as_picture(image, f"background {number}") for number, image in enumerate(given, 1)])
    for picture in others:
        if (picture.pixels.shape, picture.pixels.dtype) != (first.pixels.shape, first.pixels.dtype):
            raise InputError(f"{picture.name} and {first.name} differ in channels or depth; backgrounds must match")
    if not others:
        return first
    ordered = np.sort([picture.pixels for picture in (first, *others)], axis=0)
    return replace(first, pixels=ordered[len(ordered) // 2])
