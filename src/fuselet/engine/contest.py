"""Weighted means of subbands, for sources that come one at a time and cannot all be held.

A coefficient weighs prior · (1 + power / floor) ** exponent, with its power smoothed over its neighbours. So each
scale and orientation goes to the source that is strongest in it, and what is under the floor is averaged.
"""

import numpy as np

from fuselet.dtcwt.level import image_of
from fuselet.engine.layout import Layout
from fuselet.engine.planes import Planes
from fuselet.image import Array, Patch, Window
from fuselet.image.filters import pooled, sampled
from fuselet.runtime.kernel import kernel, scratch
from fuselet.runtime.memory import contiguous, flat
from fuselet.runtime.vectors import LANES, load, load_deinterleaved, minimum, repeated, store, store_interleaved

SQUARINGS = {1: 1, 2: 2, 3: 2}  # by level: the exponent is 2 or 4
LAST = max(SQUARINGS)
STAGE = range(1, LAST + 1)
CELL = 1 << LAST
STRONGEST = 1e7  # times the floor, so that weights cannot overflow


def reach_of(layout: Layout) -> int:
    """In cells of the last level: how far analysis looks, and synthesis too."""
    return -(-sum(layout.bank(level).margin << level for level in STAGE) // CELL)


class Contest:
    """Holds the sums for a window of the last level's cells. Tiles of it may be worked on at once."""

    def __init__(self, layout: Layout, first: int, cells: Window, floor: float) -> None:
        self.layout, self.floor, self.sums, self.totals = layout, floor, dict[int, Patch](), dict[int, Patch]()
        for level in range(first, LAST + 1):
            own = cells.finer(1 << LAST - level)
            self.sums[level] = Patch(np.zeros((6, *own.shape), np.complex64), *own.corner)
            self.totals[level] = Patch(np.zeros((6, *own.shape), np.float32), *own.corner)

    def add(self, luminance: Planes, prior: Array, cells: Window) -> None:
        """One source's part in a tile. Its prior is a map of the whole picture, on any level's cells."""
        layout = self.layout
        tile = luminance.tile(STAGE, layout.around(cells, 1, LAST))
        for level, sums in self.sums.items():
            own = cells.finer(1 << LAST - level)
            wide = layout.around(own, 1, level)
            bands, weights = _parts(tile.coefficients(level, wide)[0]), _on_level(prior, layout, level, own)
            places = own.inside(wide).corner, own.inside(sums.window).corner
            running = _parts(sums.values), self.totals[level].values
            _add(bands, contiguous(weights), *places, 1 / self.floor, SQUARINGS[level], *running)

    def change(self, luminance: Planes, cells: Window) -> Array:
        """(1, h, w): what gives a picture the mean subbands in place of its own, wherever any source had a part."""
        layout = self.layout
        made, used = layout.synthesis_windows(STAGE, cells)
        tile, change = luminance.tile(STAGE, used[LAST]), Patch.blank(1, used[LAST].finer(2))
        change.values[:] = 0
        for level in reversed(STAGE):
            bands = tile.coefficients(level, used[level]) if level in self.sums else None
            if bands is not None:
                sums, totals = self.sums[level], self.totals[level].values
                _subtract_from_means(
                    _parts(bands[0]), used[level].inside(sums.window).corner, _parts(sums.values), totals
                )
            change = image_of(layout.bank(level), change, bands, used[level], made[level])
        return change.values


def _parts(bands: Array) -> Array:
    return flat(bands).view(np.float32).reshape(*bands.shape[:2], -1)


def _on_level(prior: Array, layout: Layout, level: int, cells: Window) -> Array:
    factor = len(prior) // layout.cells(level)[0]
    if factor > 1:
        return pooled(prior[cells.finer(factor).slices], factor.bit_length() - 1)
    return sampled(prior, layout.cells(level), cells).crop(cells)


@kernel
def _add(
    bands: Array, prior: Array, inside: tuple[int, int], corner: tuple[int, int], per_floor: float, squarings: int,
    sums: Array, totals: Array,
) -> None:  # fmt: skip
    (height, width), rows, columns = prior.shape, bands.shape[1], bands.shape[2] // 2
    pitch = columns + 2 * LANES
    power, ring = scratch(pitch, prior), scratch(3 * pitch, prior)
    scale, one, most = repeated(per_floor / 16, prior), repeated(1, prior), repeated(STRONGEST, prior)
    for band in range(6):
        for y in range(-2, height):
            row, slot = bands[band, min(max(inside[0] + y + 1, 0), rows - 1)], (y + 2) % 3 * pitch
            for x in range(0, columns, LANES):
                real, imaginary = load_deinterleaved(row, 2 * x, 2, columns - x)
                store(power, x + 1, real * real + imaginary * imaginary)
            power[0], power[columns + 1] = power[1], power[columns]
            for x in range(0, width, LANES):
                middle = load(power, inside[1] + x + 1)
                store(ring, slot + x, load(power, inside[1] + x) + load(power, inside[1] + x + 2) + (middle + middle))
            if y < 0:
                continue
            row, running, total = bands[band, inside[0] + y], sums[band, corner[0] + y], totals[band, corner[0] + y]
            for x in range(0, width, LANES):
                count, at, middle = width - x, corner[1] + x, load(ring, (y + 1) % 3 * pitch + x)
                smooth = load(ring, y % 3 * pitch + x) + load(ring, slot + x) + (middle + middle)
                weight = minimum(one + scale * smooth, most)
                for _ in range(squarings):
                    weight = weight * weight
                weight = weight * load(prior[y], x, count)
                own, before = (
                    load_deinterleaved(row, 2 * (inside[1] + x), 2, count),
                    load_deinterleaved(running, 2 * at, 2, count),
                )
                store_interleaved(running, 2 * at, (before[0] + weight * own[0], before[1] + weight * own[1]), count)
                store(total, at, load(total, at, count) + weight, count)


@kernel
def _subtract_from_means(bands: Array, corner: tuple[int, int], sums: Array, totals: Array) -> None:
    width, tiny = bands.shape[2] // 2, repeated(1e-30, bands)
    for band in range(6):
        for y in range(bands.shape[1]):
            row, running, total = bands[band, y], sums[band, corner[0] + y], totals[band, corner[0] + y]
            for x in range(0, width, LANES):
                count, at = width - x, corner[1] + x
                own, found = load_deinterleaved(row, 2 * x, 2, count), load_deinterleaved(running, 2 * at, 2, count)
                weight = load(total, at, count)
                share = repeated(1, bands) / (weight + tiny)
                store_interleaved(
                    row, 2 * x, (share * (found[0] - weight * own[0]), share * (found[1] - weight * own[1])), count
                )
