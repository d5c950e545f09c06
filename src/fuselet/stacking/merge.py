"""The second pass over a stack. Frames come one at a time, and join running sums in the tiles where they have weight.

The result is the mixed pixels, with two corrections. The luminance's fine subbands are replaced by those that won
their contest, and the coarse scales by their own blend.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from fuselet.alignment.record import Registration
from fuselet.engine.contest import CELL, LAST, Contest, reach_of
from fuselet.engine.layout import Layout
from fuselet.engine.planes import Planes
from fuselet.fusion.methods.focus.method import Selection
from fuselet.image import Image, Patch, Window
from fuselet.image.filters import sampled
from fuselet.image.luminance import read_planes, with_change
from fuselet.image.samples import as_type, exact_type, opacity_of
from fuselet.image.warping import warped
from fuselet.image.windows import read_mirrored
from fuselet.runtime.kernel import kernel
from fuselet.runtime.memory import contiguous, flat_rows
from fuselet.runtime.types import Array, Real
from fuselet.stacking.survey import channels_of
from fuselet.stacking.wild_values import without_wild_values

LAST_RESORT = np.float32(1e-12)
MOST_FOR_FINEST = 8_000_000  # pixels. In larger pictures level 1 holds little but noise, and stays as it was mixed.


@dataclass(frozen=True, eq=False)
class Frame:
    """As the merge takes it. Indexed by window, it gives its pixels on the reference's grid."""

    index: int
    image: Image
    """Without gaps, in units that match the result's."""
    place: Registration
    gains: Array
    """For each channel, from its values to the result's."""
    usual: tuple[float, float] | None
    """If it has wild values, the range of the rest."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.pixels.shape

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        window = Window(*key[0].indices(self.shape[0])[:2], *key[1].indices(self.shape[1])[:2])
        return warped(self.image.pixels, self.place.matrix, window, bend=self.place.bend)

    def part(self, channels: slice) -> "Frame":
        return replace(self, image=channels_of(self.image, channels), gains=self.gains[channels])

    def opacity(self, window: Window) -> Array:
        mask, own = self.image.mask, self.place
        if mask is None:
            return np.ones((*window.shape, 1), np.float32)
        inside = window.overlap(Window.whole(self.shape[:2]))
        moved = opacity_of(warped(mask, own.matrix, inside, cv2.INTER_NEAREST, own.bend).min(axis=2, keepdims=True))
        return read_mirrored(moved, window.inside(inside))


@dataclass(frozen=True, eq=False)
class Merge:
    """How one part of a stack, which is some of its channels, is put together."""

    part: slice
    selection: Selection
    correction: Array
    """(planes, h, w) on the cells: luminance, then chroma."""
    layout: Layout
    blank: Image
    """Of the whole reference frame, in the units in which the selection was made."""
    fixed_point: float | None
    """If the pixels are mixed in 16 bits, to halve the memory: the steps in one of the result's."""
    has_gaps: bool
    has_wild_values: bool
    is_confined: bool
    """Whether each value must stay within the frames' range at its pixel."""

    @cached_property
    def reach(self) -> int:
        return reach_of(self.layout)

    def around(self, window: Window, reaches: int = 0) -> Window:
        """The contest's cells under a window."""
        return self.layout.around(window.coarser(CELL), reaches * self.reach, LAST)

    def at_once(self, frames: Sequence[Frame], window: Window) -> Array:
        """A window of the result, from frames that are all at hand."""
        near = self.around(window, 1)
        is_contested = self.under(self.selection.priors, near).any()
        spill, cells = (self.reach, near) if is_contested else (0, self.around(window))
        sums = Sums(self, self.layout.around(cells, spill, LAST), cells)
        for frame in frames:
            sums.add(frame, cells, spill)
        return sums.finished(window)

    def under(self, maps: Array, cells: Window) -> Array:
        """The entries of the selection that bear on some of the contest's cells."""
        side = self.layout.padded[0] // maps.shape[-2]
        return Patch(maps).crop(cells.finer(CELL).coarser(side).grown(1, maps.shape[-2:]))

    def at_pixels(self, maps: Array, window: Window) -> Array:
        return sampled(maps, self.layout.padded, window).crop(window)


class Sums:
    """The running sums under some of the contest's cells. Tiles of them may be worked on at once."""

    def __init__(self, merge: Merge, mixed: Window, contested: Window) -> None:
        self.merge, self.window, blank = merge, mixed.finer(CELL), merge.blank
        shape, first = (*self.window.shape, blank.channels), 1 + (blank.shape[0] * blank.shape[1] > MOST_FOR_FINEST)
        self.mix = np.zeros(shape, np.uint16 if merge.fixed_point else exact_type(blank.dtype))
        self.total = np.zeros((*shape[:2], 1), np.float32) if merge.has_gaps else None
        self.contest = Contest(merge.layout, first, contested, merge.selection.floor)
        ends = as_type(np.array(blank.meaning.limits[::-1]), blank.dtype)
        self.range = [np.full(shape, end, blank.dtype) for end in ends] if merge.is_confined else []

    def add(self, frame: Frame, cells: Window, spill: int = 0) -> None:
        """`spill` is how many cells further the pixels are mixed."""
        merge, layout = self.merge, self.merge.layout
        mixed, weights = layout.around(cells, spill, LAST), merge.selection.mix[frame.index]
        prior = merge.selection.priors[frame.index]
        is_mixed, competes = merge.has_gaps or merge.under(weights, mixed).any(), merge.under(prior, cells).any()
        if not (is_mixed or competes or self.range):
            return
        wide = (layout.around(cells, merge.reach + 1, LAST) if competes else mixed).finer(CELL)
        block, window = read_mirrored(frame, wide), mixed.finer(CELL)
        pixels, own = block[window.inside(wide).slices], window.inside(self.window).slices
        opacity = frame.opacity(window) if frame.image.mask is not None else None
        if is_mixed:
            weight = contiguous(merge.at_pixels(weights, window))
            if self.total is not None:
                weight = (weight + LAST_RESORT) * (np.float32(1) if opacity is None else opacity[..., 0])
                self.total[own][..., 0] += weight
            real = exact_type(self.mix.dtype)
            gains, rounding = (frame.gains * (merge.fixed_point or 1)).astype(real), real(0.5 * bool(merge.fixed_point))
            _mix(*flat_rows(self.mix[own]), *flat_rows(pixels), gains, rounding, weight)
        if self.range:
            values = as_type(pixels if (frame.gains == 1).all() else pixels * frame.gains, merge.blank.dtype)
            for end, further in zip(self.range, (np.minimum, np.maximum), strict=True):
                further(end[own], values, out=end[own], where=True if opacity is None else opacity > 0)
        if competes:
            piece = replace(frame.image, pixels=without_wild_values(frame.usual, block) if frame.usual else block)
            shares = tuple(frame.gains / frame.gains.mean() * piece.meaning.luminance)
            self.contest.add(_luminance(layout, piece.with_meaning(luminance=shares), wide), prior, cells)

    def finished(self, window: Window) -> Array:
        merge, blank, cells = self.merge, self.merge.blank, self.merge.around(window)
        is_contested = merge.under(merge.selection.priors, merge.around(window, 1)).any()
        wide, made = merge.around(window, 2 if is_contested else 0).finer(CELL), cells.finer(CELL)
        mix = self.mix[wide.inside(self.window).slices]
        if self.total is not None:
            mix = mix / (self.total[wide.inside(self.window).slices] + LAST_RESORT**3)
        units = blank.meaning.units.times(merge.fixed_point or 1)
        mixed = replace(blank, pixels=mix).with_meaning(units=units)
        change = contiguous(merge.at_pixels(merge.correction, window))
        if is_contested:
            usual = (
                replace(mixed, pixels=without_wild_values((units.black, units.white), mix))
                if merge.has_wild_values
                else mixed
            )
            fine = self.contest.change(_luminance(merge.layout, usual, wide), cells)
            change[0] += Patch(fine[0], *made.corner).crop(window)
        pixels, own = with_change(mixed, window.inside(wide), change, blank), window.inside(self.window).slices
        if self.range:
            np.minimum(np.maximum(pixels, self.range[0][own], out=pixels), self.range[1][own], out=pixels)
        if self.total is not None:
            np.copyto(pixels, np.nan if blank.dtype.kind == "f" else 0, where=self.total[own] == 0)
        return pixels


def _luminance(layout: Layout, piece: Image, window: Window) -> Planes:
    """Of a piece that covers this window."""
    return Planes(layout, 1, lambda own, out: read_planes(piece, own.inside(window), out))


@kernel
def _mix(sums: Array, sums_pitch: int, pixels: Array, pitch: int, gains: Array, rounding: Real, weight: Array) -> None:
    channels, (height, width) = len(gains), weight.shape
    for y in range(height):
        total, row, share = sums[y * sums_pitch :], pixels[y * pitch :], weight[y]
        if channels == 3:  # a fixed stride vectorises
            fixed = gains[0], gains[1], gains[2]
            for x in range(width):
                for c in range(3):
                    total[3 * x + c] += share[x] * fixed[c] * row[3 * x + c] + rounding
        else:
            for x in range(width):
                total[x] += share[x] * gains[0] * row[x] + rounding
