"""The two orders in which a stack can be merged: tile by tile if its frames are at hand, and else frame by frame."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fuselet.engine.contest import CELL
from fuselet.image import Array, Image, Lazy, Window
from fuselet.image.windows import tiles
from fuselet.runtime import progress
from fuselet.runtime.threads import Workers
from fuselet.stacking.merge import Frame, Merge, Sums

TILE = (512, 1024)


def by_tile(merges: Sequence[Merge], frames: Sequence[Frame], blank: Image, crop: Window) -> Image:
    """The picture, with the union of the masks. Both are made when they are read."""

    def pixels(tile: Window) -> Array:
        place = tile.shifted(*crop.corner)
        return _joined([merge.at_once([frame.part(merge.part) for frame in frames], place) for merge in merges])

    def union(tile: Window) -> Array:
        return reduce(np.maximum, (frame.opacity(tile.shifted(*crop.corner)) for frame in frames))

    mask = Lazy((*crop.shape, 1), np.dtype(np.float32), union) if merges[0].has_gaps else None
    return replace(blank, pixels=Lazy(blank.pixels.shape, blank.dtype, pixels, TILE), mask=mask)


def by_frame(
    merges: Sequence[Merge], load: Callable[[int], Frame], blank: Image, crop: Window, workers: Workers
) -> Image:
    """The same, holding one frame while the next is decoded."""
    cells, count = merges[0].around(crop, 2), len(merges[0].selection.mix)
    sums = [Sums(merge, cells, cells) for merge in merges]
    grid = [own.shifted(*cells.corner) for own in tiles(cells.shape, (TILE[0] // CELL, TILE[1] // CELL))]
    union = np.zeros((*crop.shape, 1), np.float32) if merges[0].has_gaps else None

    def add(frame: Frame, tile: Window) -> None:
        for own in sums:
            own.add(frame.part(own.merge.part), tile)

    for frame in progress.track(workers.stream(load, range(count)), "merging", count):
        workers.map(partial(add, frame), grid)
        if union is not None:
            np.maximum(union, frame.opacity(crop), out=union)
        del frame
    image = np.empty(blank.pixels.shape, blank.dtype)

    def finish(tile: Window) -> None:
        image[tile.slices] = _joined([own.finished(tile.shifted(*crop.corner)) for own in sums])

    workers.map(finish, tiles(crop.shape, TILE))
    return replace(blank, pixels=image, mask=union)


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.dstack(parts)
