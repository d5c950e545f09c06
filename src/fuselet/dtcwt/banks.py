"""Both kinds of level as one kind of table, so that one pair of kernels runs them all.

Along an axis, cell n of a level takes `step` input samples to two low-pass and two high-pass samples,
one of each for either tree.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fuselet.dtcwt.taps import FIRST_LEVEL, QSHIFT, Taps
from fuselet.errors import InputError
from fuselet.runtime.kernel import Array

Filters = tuple[str, str]
Table = tuple[tuple[Any, ...], ...]  # tuples, because Numba unrolls and vectorises over their fixed length
Term = tuple[int, int, float]  # band (0 low, 1 high), offset, tap

DEFAULT_FILTERS: Filters = ("antonini", "qshift_06")


class Analysis(NamedTuple):
    """Tree t gives L[2n + t] = Σ low[t][k] x[step·n + offsets[t][k]], and H[2n + (t ^ swap)] likewise."""

    step: int
    margin: int  # cells read on either side
    swap: int
    offsets: Array
    low: Table
    high: Table


class Synthesis(NamedTuple):
    """x[step·n + r] = Σ taps[r][k] y[2n + offsets[r][k]], where y is L or H as bands[r][k] is 0 or 1."""

    step: int
    margin: int
    bands: Array
    offsets: Array
    taps: Table


class Bank(NamedTuple):
    analysis: Analysis
    synthesis: Synthesis
    expansion: Synthesis
    """The synthesis of the low-pass image alone."""


def check_filters(filters: object) -> Filters:
    match filters:
        case [str(first), str(later)] if first in FIRST_LEVEL and later in QSHIFT:
            return first, later
    raise InputError(
        f"filters must be a pair: one of {', '.join(FIRST_LEVEL)}, then one of {', '.join(QSHIFT)}; not {filters!r}"
    )


@cache
def bank(filters: Filters, level: int, dtype: type = np.float32) -> Bank:
    """The tables for a level, counted from 1."""
    return _first_level(*FIRST_LEVEL[filters[0]], dtype) if level == 1 else _qshift(QSHIFT[filters[1]], dtype)


def _first_level(analysis_low: Taps, synthesis_low: Taps, dtype: type) -> Bank:
    def centred(taps: Taps, sign: int, tree: int) -> dict[int, float]:
        half = len(taps) // 2
        return {tree + half - k: tap * sign ** (half - k) for k, tap in enumerate(taps)}

    trees = [(centred(analysis_low, 1, tree), centred(synthesis_low, -1, tree)) for tree in (0, 1)]
    phases = [
        [(0, *term) for term in centred(synthesis_low, 1, phase).items()]
        + [(1, *term) for term in centred(analysis_low, -1, phase).items()]
        for phase in (0, 1)
    ]
    return Bank(_analysis(2, 0, trees, dtype), *_syntheses(phases, dtype))


def _qshift(a: Taps, dtype: type) -> Bank:
    def spaced(taps: Taps, tree: int) -> dict[int, float]:
        return {len(taps) + tree - 2 * k: tap for k, tap in enumerate(taps)}

    b = a[::-1]
    c = tuple(tap * (-1) ** k for k, tap in enumerate(b))
    trees = [(spaced(b, 0), spaced(c[::-1], 0)), (spaced(a, 1), spaced(c, 1))]
    # The level is orthonormal, so its inverse is its transpose.
    phases: list[list[Term]] = [[], [], [], []]
    for tree, filters in enumerate(trees):
        for band, taps in enumerate(filters):
            for offset, tap in taps.items():
                phases[offset % 4].append((band, (tree ^ band) - 2 * (offset // 4), tap))
    return Bank(_analysis(4, 1, trees, dtype), *_syntheses(phases, dtype))


def _analysis(step: int, swap: int, trees: list[tuple[dict[int, float], dict[int, float]]], dtype: type) -> Analysis:
    offsets = [sorted(o for o in low | high if low.get(o) or high.get(o)) for low, high in trees]
    low, high = (
        tuple(tuple(dtype(trees[tree][band].get(o, 0)) for o in offsets[tree]) for tree in (0, 1)) for band in (0, 1)
    )
    return Analysis(step, max(abs(o // step) for row in offsets for o in row), swap, np.array(offsets), low, high)


def _syntheses(phases: list[list[Term]], dtype: type) -> tuple[Synthesis, Synthesis]:
    whole = _synthesis(phases, dtype)
    return whole, _synthesis([[term for term in terms if term[0] == 0] for terms in phases], dtype)._replace(
        margin=whole.margin
    )


def _synthesis(phases: list[list[Term]], dtype: type) -> Synthesis:
    phases = [[term for term in terms if term[2]] for terms in phases]
    longest = max(map(len, phases))
    phases = [terms + [(0, 0, 0.0)] * (longest - len(terms)) for terms in phases]
    return Synthesis(
        step=len(phases),
        margin=max(abs(offset // 2) for terms in phases for _, offset, _ in terms),
        bands=np.array([[band for band, _, _ in terms] for terms in phases]),
        offsets=np.array([[offset for _, offset, _ in terms] for terms in phases]),
        taps=tuple(tuple(dtype(tap) for _, _, tap in terms) for terms in phases),
    )
