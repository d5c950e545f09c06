"""The second pass over a stack: each frame's pixels join a running mean, in the tiles where it has weight.

Pixels are mixed, not coefficients, so nothing rings or overshoots. Within a cell, each pixel leans to the frames
that stand furthest from the blurred mean of all, which puts a border on the very edge of a hair.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from fuselet.alignment.warping import warped
from fuselet.jobs.pictures import full_scale
from fuselet.jobs.sources import Target
from fuselet.pipeline.colour import Source, exact_type
from fuselet.rules.focus import Choice
from fuselet.rules.maps import sampled
from fuselet.runtime import progress
from fuselet.runtime.kernel import Array, Real, kernel, plain, unsigned
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Window, tiles

TILE = (256, 512)
DEVIATION_BLUR, MARGIN = 1.3, 4
DEVIATION_UNIT = np.float32(0.015)
LAST_RESORT = np.float32(1e-12)

Loaded = tuple[int, Source, Array | None]


@dataclass(frozen=True, eq=False)
class Merge:
    choice: Choice
    cell: int
    mean: Array
    """The frames' mean luminance on the cells."""
    warps: Sequence[Array | None]
    gains: Array
    """(frames, C), from each frame's values to the result's."""
    target: Target
    window: Window
    """The part of the middle frame that the result covers."""
    fallbacks: Sequence[int]
    """Frames that fill in wherever the chosen ones have nothing."""
    forced: Array | None = None
    """Over the window: the frame that the user wants at each pixel, or −1."""

    def run(self, load: Callable[[int], Loaded], batch: int, workers: Workers) -> tuple[Array, Array | None]:
        """The picture, and the union of the frames' masks if any has one. `batch` frames are held at a time."""
        count, channels = self.gains.shape
        image = np.empty((*self.window.shape, channels), self.target.dtype)
        union = np.zeros((*self.window.shape, 1), np.float32) if self.fallbacks else None
        grid = [tile for row in tiles(self.window.shape, TILE) for tile in row]
        sums: dict[Window, tuple[Array, Array]] = {}

        def merge_tile(frames: list[Loaded], last: bool, tile: Window) -> None:
            if tile not in sums:
                sums[tile] = (
                    np.zeros((*tile.shape, channels), exact_type(self.target.dtype)),
                    np.zeros(tile.shape, np.float32),
                )
            for frame in frames:
                self._add(frame, tile, *sums[tile], None if union is None else union[tile.slices])
            if last:
                mean = np.clip(sums.pop(tile)[0], *self.target.limits)
                image[tile.slices] = mean if self.target.dtype.kind == "f" else np.rint(mean, out=mean)

        frames = []
        for frame in progress.track(workers.stream(load, range(count)), "merging", count):
            frames.append(frame)
            if len(frames) == batch or frame[0] == count - 1:
                workers.map(partial(merge_tile, frames, frame[0] == count - 1), grid)
                frames = []
            del frame
        return image, union

    def _add(self, frame: Loaded, tile: Window, mean: Array, total: Array, union: Array | None) -> None:
        index, source, mask = frame
        top, left = self.window.top, self.window.left
        place = Window(tile.top + top, tile.bottom + top, tile.left + left, tile.right + left)
        weights, forced = self.choice.weights, None if self.forced is None else self.forced[tile.slices]
        cells = place.coarser(self.cell).grown(1, self.mean.shape)
        if not (
            weights[index][cells.slices].any()
            or index in self.fallbacks
            or (forced is not None and (forced == index).any())
        ):
            return
        wide = place.grown(MARGIN, source.pixels.shape[:2])
        pixels = warped(source.pixels, self.warps[index], wide)
        pixels = plain(pixels, pixels.dtype)
        luminance = np.empty(wide.shape, np.float32)
        own = self.gains[index] / self.gains[index].mean()
        Source(pixels, source.units, tuple(own * source.luminance), True).read(Window.whole(wide.shape), luminance)
        luminance -= self._at_pixels(self.mean, wide)
        deviation = cv2.GaussianBlur(np.square(luminance, out=luminance), (2 * MARGIN + 1,) * 2, DEVIATION_BLUR)
        weight = plain(self._at_pixels(weights[index], place))
        inside = place.top - wide.top, place.left - wide.left
        _lean(
            weight,
            deviation,
            inside,
            plain(self._at_pixels(self.choice.crispness, place)),
            LAST_RESORT * (index in self.fallbacks),
        )
        if forced is not None:
            np.copyto(weight, np.where(forced == index, 1, weight * np.float32(1e-28)), where=forced >= 0)
        if mask is not None:
            opacity = warped(mask, self.warps[index], place, cv2.INTER_NEAREST).min(axis=2, keepdims=True)
            opacity = opacity / np.float32(full_scale(mask.dtype))
            weight *= opacity[..., 0]
        if union is not None:
            np.maximum(union, 1 if mask is None else opacity, out=union)
        _mix(
            mean.reshape(len(mean), -1),
            total,
            pixels.reshape(len(pixels), -1),
            inside,
            self.gains[index].astype(mean.dtype),
            weight,
        )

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
def _mix(mean: Array, total: Array, pixels: Array, at: tuple[int, int], gains: Array, weight: Array) -> None:
    """A running mean, unlike a ratio of sums, gives a lone frame's values back exactly."""
    channels, width = len(gains), total.shape[1]
    share = np.empty(width, np.float32)
    for y in range(len(total)):
        row = pixels[at[0] + y, at[1] * channels :]
        for x in range(width):
            total[y, x] += weight[y, x]
            share[x] = weight[y, x] / total[y, x] if total[y, x] > 0 else np.float32(0)
        if channels == 3:  # a fixed stride vectorises
            fixed = gains[0], gains[1], gains[2]
            for x in range(width):
                for c in range(3):
                    mean[y, 3 * x + c] = (
                        mean[y, 3 * x + c] - share[x] * mean[y, 3 * x + c] + share[x] * (fixed[c] * row[3 * x + c])
                    )
        else:
            for c in range(channels):
                for x in range(unsigned(width)):
                    place = unsigned(channels) * x + unsigned(c)
                    mean[y, place] = mean[y, place] - share[x] * mean[y, place] + share[x] * (gains[c] * row[place])
