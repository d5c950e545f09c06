"""The second pass over a stack: each frame's pixels join a running mean, in the tiles where it has weight.

Pixels are mixed, not coefficients, so nothing rings or overshoots. Within a cell, each pixel leans to the frames
that stand furthest from the blurred mean of all, which puts a border on the very edge of a hair.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import cv2
import numpy as np

from fuselet.alignment.record import Registration
from fuselet.fusion.methods.focus import Selection
from fuselet.image import Image, Lazy, Window
from fuselet.image.filters import sampled
from fuselet.image.luminance import read_planes
from fuselet.image.samples import exact_type, opacity_of
from fuselet.image.warping import warped
from fuselet.image.windows import tiles
from fuselet.runtime import progress
from fuselet.runtime.kernel import kernel, unsigned
from fuselet.runtime.memory import contiguous, flat_rows
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array, Real

TILE = (256, 512)
DEVIATION_BLUR, MARGIN = 1.3, 4
DEVIATION_UNIT = np.float32(0.015)
LAST_RESORT = np.float32(1e-12)

Loaded = tuple[int, Image]


@dataclass(frozen=True, eq=False)
class Merge:
    selection: Selection
    cell: int
    mean: Array
    """The frames' mean luminance on the cells."""
    places: Sequence[Registration]
    gains: Array
    """(frames, C), from each frame's values to the result's."""
    blank: Image
    window: Window
    """The part of the reference frame that the result covers."""
    fallbacks: Sequence[int]
    """Frames that fill in wherever the chosen ones have nothing."""
    forced: Array | None = None
    """Over the window: the frame that the user wants at each pixel, or −1."""

    def at_once(self, frames: Sequence[Loaded]) -> Image:
        """The picture with the union of the masks, from frames that are all at hand."""

        def pixels(tile: Window) -> Array:
            sums = self._sums(tile)
            for frame in frames:
                self._add(frame, tile, *sums)
            return self._finished(*sums)

        def union(tile: Window) -> Array:
            return reduce(np.maximum, (self._opacity(frame, tile) for frame in frames))

        mask = Lazy((*self.window.shape, 1), np.dtype(np.float32), union) if self.fallbacks else None
        return replace(self.blank, pixels=Lazy(self.blank.pixels.shape, self.blank.dtype, pixels, TILE), mask=mask)

    def in_turn(self, load: Callable[[int], Loaded], workers: Workers) -> Image:
        """The same, holding one frame while the next is decoded."""
        grid = tiles(self.window.shape, TILE)
        sums: dict[Window, tuple[Array, Array]] = {}  # small blocks reuse the memory that the survey freed
        union = np.zeros((*self.window.shape, 1), np.float32) if self.fallbacks else None

        def add(frame: Loaded, tile: Window) -> None:
            if tile not in sums:
                sums[tile] = self._sums(tile)
            self._add(frame, tile, *sums[tile])
            if union is not None:
                np.maximum(union[tile.slices], self._opacity(frame, tile), out=union[tile.slices])

        for frame in progress.track(workers.stream(load, range(len(self.gains))), "merging", len(self.gains)):
            workers.map(partial(add, frame), grid)
            del frame
        image = np.empty(self.blank.pixels.shape, self.blank.dtype)
        workers.map(lambda tile: np.copyto(image[tile.slices], self._finished(*sums.pop(tile))), grid)
        return replace(self.blank, pixels=image, mask=union)

    def _sums(self, tile: Window) -> tuple[Array, Array]:
        """A running mean, and the weight in it."""
        return np.zeros((*tile.shape, self.blank.channels), exact_type(self.blank.dtype)), np.zeros(
            tile.shape, np.float32
        )

    def _finished(self, mean: Array, total: Array) -> Array:
        values = np.clip(mean, *self.blank.meaning.limits, out=mean)
        if self.blank.dtype.kind == "f":
            values[total == 0] = np.nan
        return (values if self.blank.dtype.kind == "f" else np.rint(values, out=values)).astype(self.blank.dtype)

    def _opacity(self, frame: Loaded, tile: Window) -> Array:
        index, mask = frame[0], frame[1].mask
        if mask is None:
            return np.ones((*tile.shape, 1), np.float32)
        own = self.places[index]
        moved = warped(mask, own.matrix, tile.shifted(*self.window.corner), cv2.INTER_NEAREST, own.bend)
        return opacity_of(moved.min(axis=2, keepdims=True))

    def _add(self, frame: Loaded, tile: Window, mean: Array, total: Array) -> None:
        index, source = frame
        place, weights = tile.shifted(self.window.top, self.window.left), self.selection.weights[index]
        forced = None if self.forced is None else self.forced[tile.slices]
        nearby = weights[place.coarser(self.cell).grown(1, weights.shape).slices]
        if not (nearby.any() or index in self.fallbacks or (forced is not None and (forced == index).any())):
            return
        wide = place.grown(MARGIN, source.shape)
        own = self.places[index]
        pixels, inside = warped(source.pixels, own.matrix, wide, bend=own.bend), place.inside(wide)
        if nearby.min() >= self.selection.whole_weight and forced is None and not self.fallbacks:
            weight = np.ones(tile.shape, np.float32)  # there is no other frame to lean towards
        else:
            weight, crispness = (
                contiguous(self._at_pixels(cells, place)) for cells in (weights, self.selection.crispness)
            )
            deviation = self._deviation(index, replace(source, pixels=pixels), wide)
            _lean(weight, deviation, inside.corner, crispness, LAST_RESORT * (index in self.fallbacks))
        if forced is not None:
            np.copyto(weight, np.where(forced == index, 1, weight * np.float32(1e-28)), where=forced >= 0)
        if source.mask is not None:
            weight *= self._opacity(frame, tile)[..., 0]
        gains = self.gains[index].astype(mean.dtype)
        _mix(mean.reshape(len(mean), -1), total, *flat_rows(pixels[inside.slices]), gains, weight)

    def _deviation(self, index: int, piece: Image, window: Window) -> Array:
        """How far a piece of a frame stands from the mean of all, squared."""
        luminance, gains = np.empty(window.shape, np.float32), self.gains[index]
        shares = tuple(gains / gains.mean() * piece.meaning.luminance)
        read_planes(piece.with_meaning(luminance=shares), Window.whole(window.shape), luminance)
        luminance -= self._at_pixels(self.mean, window)
        return cv2.GaussianBlur(np.square(luminance, out=luminance), (2 * MARGIN + 1,) * 2, DEVIATION_BLUR)

    def _at_pixels(self, cells: Array, window: Window) -> Array:
        return sampled(cells, (cells.shape[0] * self.cell, cells.shape[1] * self.cell), window).crop(window)


@kernel
def _lean(weight: Array, deviation: Array, at: tuple[int, int], crispness: Array, floor: Real) -> None:
    for y in range(len(weight)):
        row = deviation[at[0] + y, at[1] :]
        for x in range(weight.shape[1]):
            factor = np.float32(1) + crispness[y, x] * min(np.sqrt(row[x]), np.float32(1)) / DEVIATION_UNIT
            for _ in range(3):  # the eighth power
                factor *= factor
            weight[y, x] = weight[y, x] * factor + floor


@kernel
def _mix(means: Array, totals: Array, pixels: Array, pitch: int, gains: Array, weight: Array) -> None:
    """A running mean, unlike a ratio of sums, gives a lone frame's values back exactly."""
    channels, (height, width) = len(gains), weight.shape
    share = np.empty(width, np.float32)
    for y in range(height):
        mean, total = means[y], totals[y]
        row = pixels[y * pitch :]
        for x in range(width):
            total[x] += weight[y, x]
            share[x] = weight[y, x] / total[x] if total[x] > 0 else np.float32(0)
        if channels == 3:  # a fixed stride vectorises
            fixed = gains[0], gains[1], gains[2]
            for x in range(width):
                for c in range(3):
                    mean[3 * x + c] += share[x] * (fixed[c] * row[3 * x + c] - mean[3 * x + c])
        else:
            for c in range(channels):
                for x in range(unsigned(width)):
                    place = unsigned(channels) * x + unsigned(c)
                    mean[place] += share[x] * (gains[c] * row[place] - mean[place])
