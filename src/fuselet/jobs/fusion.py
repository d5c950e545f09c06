"""Fuse pictures that are equals."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fuselet.jobs.dask_arrays import any_dask, lazily
from fuselet.jobs.pictures import Image, Masks, Picture, checked
from fuselet.jobs.presets import check_preset, prepare
from fuselet.jobs.render import Fusion, Recipe, develop, render
from fuselet.rules.catalogue import find_rule
from fuselet.rules.history import STILL, History
from fuselet.rules.rule import Rule
from fuselet.rules.thermal import Thermal
from fuselet.runtime.types import Array

DEFAULT_RULE = "joint"


def fuse(
    sources: Iterable[Image],
    rule: str | Rule | None = DEFAULT_RULE,
    preset: str | None = None,
    levels: int | None = None,
    workers: int | None = None,
    *,
    align: bool = False,
    masks: Masks = None,
    depth: int | None = None,
) -> Array:
    """Fuse registered pictures of one scene.

    Args:
        sources: Arrays of one size, each (H, W) or (H, W, C). Three channels are RGB.
        rule: A name in `fuselet.rules.RULES`, or a rule such as `BeliefPropagation(sigma=0.2)`.
            With a preset, "joint" means the preset's own form of it.
        preset: "thermal", "medical" or "exposure", which also scale each source for display.
        levels: The transform's depth. By default the rule chooses.
        workers: Threads; by default one per core. They never change the result.
        align: Bring the sources into register with the first, or for "thermal" with the visible one.
        masks: For each source, None or booleans that are False where it has nothing. So does NaN.
        depth: 8, 16 or 32 (float) bits per sample, in place of the sources' type.

    Returns:
        A new array in the sources' type and units, in colour if any source is.
        A list with Dask arrays in it gives a Dask array.
    """
    if isinstance(sources, list | tuple) and any_dask(sources):
        return lazily(
            lambda own, pool: develop(recipe(own, rule, preset, align), levels, pool, depth, False).image,
            sources,
            masks,
            workers,
        )
    return fuse_in_full(sources, rule, preset, levels, workers, align=align, masks=masks, depth=depth, maps=False).image


def fuse_in_full(
    sources: Iterable[Image],
    rule: str | Rule | None = DEFAULT_RULE,
    preset: str | None = None,
    levels: int | None = None,
    workers: int | None = None,
    *,
    align: bool = False,
    masks: Masks = None,
    depth: int | None = None,
    maps: bool = True,
) -> Fusion:
    """As `fuse`, returning the weight maps too."""
    return render(recipe(checked(sources, masks), rule, preset, align), levels, workers, depth, maps)


def recipe(
    pictures: Sequence[Picture],
    rule: str | Rule | None,
    preset: str | None,
    align: bool = False,
    history: History = STILL,
) -> Recipe:
    chosen = find_rule(check_preset(preset) or DEFAULT_RULE if rule is None or rule == DEFAULT_RULE else rule)
    prepared = prepare(pictures, preset, align, history)
    return Recipe(
        prepared, replace(chosen, infrared=prepared.infrared) if isinstance(chosen, Thermal) else chosen, history
    )
