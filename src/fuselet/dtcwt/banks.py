"""Both kinds of level as one kind of matrix, so that one pair of kernels runs them all.

Along an axis, a cell stands for `step` samples. It holds four values, in this order: two low-pass and two
high-pass, one of each for either tree. A matrix's columns run over a cell and `margin` cells on either side.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fuselet.dtcwt.taps import FIRST_LEVEL, QSHIFT, Taps
from fuselet.errors import InputError
from fuselet.runtime.types import Array
from fuselet.runtime.vectors import Matrix

Filters = tuple[str, str]
Filter = dict[int, float]  # taps, by their sample's distance from the cell's first

DEFAULT_FILTERS: Filters = ("antonini", "qshift_06")


class Bank(NamedTuple):
    step: int
    margin: int
    analysis: Matrix
    """From samples to a cell's four values."""
    synthesis: Matrix
    """From cells' values to a cell's samples."""
    expansion: Matrix
    """The same, if the high-pass values are zero."""


def check_filters(filters: object) -> Filters:
    match filters:
        case [str(first), str(later)] if first in FIRST_LEVEL and later in QSHIFT:
            return first, later
    raise InputError(
        f"filters must be a pair: one of {', '.join(FIRST_LEVEL)}, then one of {', '.join(QSHIFT)}; not {filters!r}"
    )


@cache
def bank(filters: Filters, level: int) -> Bank:
    """The matrices for a level, counted from 1."""
    return _first_level(*FIRST_LEVEL[filters[0]]) if level == 1 else _qshift(QSHIFT[filters[1]])


def _first_level(analysis_low: Taps, synthesis_low: Taps) -> Bank:
    def centred(low: Taps, high: Taps) -> list[Filter]:
        return [
            {tree + len(taps) // 2 - k: tap * sign ** (len(taps) // 2 - k) for k, tap in enumerate(taps)}
            for taps, sign in ((low, 1), (high, -1))
            for tree in (0, 1)
        ]

    return _bank(2, centred(analysis_low, synthesis_low), centred(synthesis_low, analysis_low))


def _qshift(a: Taps) -> Bank:
    def spaced(taps: Taps, tree: int) -> Filter:
        return {len(taps) + tree - 2 * k: tap for k, tap in enumerate(taps)}

    b = a[::-1]
    c = tuple(tap * (-1) ** k for k, tap in enumerate(b))
    filters = [spaced(b, 0), spaced(a, 1), spaced(c, 1), spaced(c[::-1], 0)]
    return _bank(4, filters, filters)  # the level is orthonormal


def _bank(step: int, analysis: list[Filter], duals: list[Filter]) -> Bank:
    """Each of a cell's values is taken by its filter, and given back to the samples by its dual."""
    margin = max(abs(offset // step) for taps in analysis + duals for offset, tap in taps.items() if tap)

    def dense(filters: list[Filter]) -> Array:
        return np.array([[taps.get(k, 0) for k in range(-margin * step, (margin + 1) * step)] for taps in filters])

    # As (sample, cell, value). A cell's right neighbour reaches it through the left part of a filter.
    synthesis = dense(duals).reshape(4, -1, step)[:, ::-1].T
    expansion = synthesis * (1, 1, 0, 0)
    return Bank(
        step, margin, Matrix(dense(analysis)), *(Matrix(own.reshape(step, -1)) for own in (synthesis, expansion))
    )
