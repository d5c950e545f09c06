"""Fuse pictures that are equals."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from fuselet.jobs.render import Fusion, render
from fuselet.jobs.sources import Picture, checked, in_common_units
from fuselet.rules.catalogue import find_rule
from fuselet.rules.protocol import Rule
from fuselet.runtime.kernel import Array

DEFAULT_RULE = "joint"


def fuse(
    sources: Iterable[ArrayLike | Picture],
    rule: str | Rule = DEFAULT_RULE,
    *,
    levels: int | None = None,
    workers: int | None = None,
    depth: int | None = None,
) -> Array:
    """Fuse registered pictures of one scene.

    Args:
        sources: Arrays of one size, each (H, W) or (H, W, C). Three channels are RGB.
        rule: A name in `fuselet.rules.RULES`, or a rule such as `BeliefPropagation(sigma=0.2)`.
        levels: The transform's depth. By default the rule chooses.
        workers: Threads; by default one per core. They never change the result.
        depth: 8, 16 or 32 (float) bits per sample, in place of the sources' type.

    Returns:
        A new array in the sources' type and units, in colour if any source is.
    """
    return fuse_in_full(sources, rule, levels=levels, workers=workers, depth=depth, maps=False).image


def fuse_in_full(
    sources: Iterable[ArrayLike | Picture],
    rule: str | Rule = DEFAULT_RULE,
    *,
    levels: int | None = None,
    workers: int | None = None,
    depth: int | None = None,
    maps: bool = True,
) -> Fusion:
    """As `fuse`, returning the weight maps too."""
    pictures = checked(sources)
    scaled, target = in_common_units(pictures)
    return render(pictures, scaled, target.at_depth(depth), find_rule(rule), levels, workers, maps)
