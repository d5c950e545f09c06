"""Fuse pictures that are equals."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from fuselet.jobs.render import Fusion, render
from fuselet.jobs.sources import Picture, checked, in_common_units
from fuselet.rules.catalogue import find_rule
from fuselet.rules.protocol import Rule
from fuselet.runtime.kernel import Array


def fuse(
    sources: Iterable[ArrayLike | Picture], rule: str | Rule = "bp", *, levels: int | None = None, workers: int | None = None
) -> Array:
    return fuse_in_full(sources, rule, levels=levels, workers=workers, maps=False).image


def fuse_in_full(
    sources: Iterable[ArrayLike | Picture], rule: str | Rule = "bp", *, levels: int | None = None,
    workers: int | None = None, maps: bool = True,
) -> Fusion:  # fmt: skip
    pictures = checked(sources)
    return render(pictures, *in_common_units(pictures), find_rule(rule), levels, workers, maps)
