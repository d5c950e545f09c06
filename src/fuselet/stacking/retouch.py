"""Paint frames into a finished stack, a tile at a time."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import cv2
import numpy as np

from fuselet.image import Array, Image, Window
from fuselet.image.lazy import in_memory
from fuselet.image.samples import as_type, exact_type
from fuselet.image.warping import covered
from fuselet.image.windows import covering
from fuselet.runtime.threads import Workers
from fuselet.stacking.aligned import AlignedStack
from fuselet.stacking.merge import Frame
from fuselet.stacking.strokes import Strokes

BRIGHTNESS_EDGE = 6  # pixels: the blur of a stroke's edge for the brightness, which fades in more slowly than detail
SPLIT = 3  # the blur that parts the two
MARGIN = 3 * (BRIGHTNESS_EDGE + SPLIT)
TILE = (256, 256)
KEPT_FRAMES, KEPT_PIECES = 2, 1000


class Retoucher:
    """Keeps the pieces of frames that were painted with, so that painting there again reads no file."""

    def __init__(self, stacked: Image, stack: AlignedStack) -> None:
        self.stacked, self._crop = stacked, stack.window
        self.tiles = covering(Window.whole(stacked.shape), TILE, stacked.shape)
        self._rows = np.abs(np.subtract.outer(range(stack.count), stack.kept)).argmin(axis=1).tolist()
        self._load, self._lock = lru_cache(KEPT_FRAMES)(partial(stack.load, stacked)), threading.Lock()
        self._pieces: dict[Window, dict[int, tuple[Array, Array, Array]]] = {tile: {} for tile in self.tiles}

    def frame(self, index: int) -> Frame:
        """For one that was left out, the nearest serves."""
        with self._lock:
            return self._load(self._rows[index])

    def near(self, changed: Array) -> list[Window]:
        """The tiles that a change at these pixels bears on."""
        return [tile for tile in self.tiles if changed[self._wide(tile).slices].any()]

    def repaint(self, out: Array, strokes: Strokes, tiles: Sequence[Window], workers: Workers) -> None:
        """Each frame is read once, and only if a piece of it is new."""
        found = workers.map(lambda tile: np.bincount(strokes.numbers[self._wide(tile).slices].ravel())[1:], tiles)
        used = {tile: np.flatnonzero(counts).tolist() for tile, counts in zip(tiles, found, strict=True)}
        if sum(map(len, self._pieces.values())) > KEPT_PIECES:
            for tile, indices in used.items():
                self._pieces[tile] = {index: own for index, own in self._pieces[tile].items() if index in indices}
        for index in sorted({index for indices in used.values() for index in indices}):
            if new := [tile for tile in tiles if index in used[tile] and index not in self._pieces[tile]]:
                workers.map(partial(self._cut, index, self.frame(index)), new)
        workers.map(lambda tile: self._paint(out, strokes, tile, used[tile]), tiles)

    def _wide(self, tile: Window) -> Window:
        return tile.grown(MARGIN, self.stacked.shape)

    def _cut(self, index: int, frame: Frame, tile: Window) -> None:
        place = self._wide(tile).shifted(*self._crop.corner)
        is_there = covered(frame.place.matrix, frame.image.shape, place)[..., None] & (frame.opacity(place) > 0.5)
        self._pieces[tile][index] = frame[place.slices].copy(), frame.gains, is_there

    def _paint(self, out: Array, strokes: Strokes, tile: Window, indices: list[int]) -> None:
        wide, real = self._wide(tile), exact_type(self.stacked.dtype)
        before = self.stacked.pixels[wide.slices]
        change, least, most = np.zeros((3, *before.shape), real)
        for index in indices:
            pixels, gains, is_there = self._pieces[tile][index]
            cover = (strokes.opacity[wide.slices] * (strokes.numbers[wide.slices] == index + 1)) / real(255)
            gap = np.nan_to_num(pixels * gains.astype(real) - before) * is_there
            smooth, wider = _blurred(gap, SPLIT), _blurred(cover, BRIGHTNESS_EDGE)
            change += _blurred(cover, strokes.edge) * (gap - smooth) + wider * smooth
            gap *= wider > 0
            least, most = np.minimum(least, gap), np.maximum(most, gap)
        values = as_type(before + np.clip(change, least, most), before.dtype) if indices else before
        out[tile.slices] = values[tile.inside(wide).slices]


def retouched(image: Image, strokes: Strokes, stack: AlignedStack) -> Image:
    stacked = replace(image, pixels=in_memory(image.pixels, stack.workers))
    retoucher, out = Retoucher(stacked, stack), stacked.pixels.copy()
    retoucher.repaint(out, strokes, retoucher.near(strokes.numbers), stack.workers)
    return replace(image, pixels=out)


def _blurred(pixels: Array, sigma: int) -> Array:
    return np.atleast_3d(cv2.GaussianBlur(pixels, (6 * sigma + 1,) * 2, sigma))
