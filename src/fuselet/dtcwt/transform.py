"""The whole transform and its inverse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fuselet.dtcwt.banks import DEFAULT_FILTERS, Filters, bank, check_filters
from fuselet.dtcwt.level import analyse_into, image_of, synthesise_into
from fuselet.errors import InputError, require_whole_number
from fuselet.image.windows import Patch, Shape, Window, read_mirrored, strips
from fuselet.runtime.memory import contiguous, empty
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array

MOST_LEVELS = 12
LEAST_CELLS, MOST_CELLS = 1 << 14, 1 << 16  # in a strip: worth a thread, and still in the cache


@dataclass(frozen=True, eq=False)
class Pyramid:
    """An image's coefficients. Change the arrays in place, or use `dataclasses.replace`."""

    lowpass: Array
    """Twice the size of the coarsest subbands, with a gain of 2 ** (levels − 1)."""
    highpasses: Sequence[Array]
    """Finest first, each complex (6, h, w): edges at 15°, 45°, 75°, 105°, 135° and 165°."""
    shape: Shape
    """The image's size before it was mirrored up to a multiple of 2 ** levels."""
    filters: Filters = DEFAULT_FILTERS


def padded_shape(shape: Shape, levels: int) -> Shape:
    multiple = 1 << levels
    return -(-shape[0] // multiple) * multiple, -(-shape[1] // multiple) * multiple


def forward(
    image: ArrayLike, levels: int = 4, filters: Filters = DEFAULT_FILTERS, *, workers: int | None = None
) -> Pyramid:
    """Kingsbury's dual-tree complex wavelet transform of a 2-D image of any size.

    Works in float32 for float32 and for integers of up to 16 bits, and otherwise in float64.
    The result has the same bits for any number of workers.

    >>> forward(np.zeros((100, 60)), levels=2).highpasses[0].shape
    (6, 50, 30)
    """
    image = np.asarray(image)
    if image.ndim != 2 or image.size == 0 or image.dtype.kind not in "buif":
        raise InputError(
            f"the transform takes a real 2-D image with at least one pixel, not {image.dtype} of shape "
            f"{image.shape}; transform a colour image one channel at a time"
        )
    levels, filters = require_whole_number("levels", levels, 1, MOST_LEVELS), check_filters(filters)
    real = _working_type(image)
    height, width = padded_shape(image.shape, levels)
    lowpass = Patch(contiguous(read_mirrored(image, Window(0, height, 0, width)), real)[None])
    highpasses = _blank_subbands((height, width), levels, np.result_type(real, np.complex64))
    with Workers(workers) as pool:
        for stage in _stages(levels):
            cells = highpasses[stage[-1]].window
            finer, lowpass = lowpass, Patch.blank(1, cells.finer(2), real)
            pool.map(partial(_descend, filters, stage, finer, highpasses, lowpass), _shared(cells.shape, pool))
    return Pyramid(lowpass.values[0], tuple(bands.values[0] for bands in highpasses.values()), image.shape, filters)


def inverse(pyramid: Pyramid, *, workers: int | None = None) -> Array:
    """The image that a pyramid stands for, at its original size."""
    levels, filters = len(pyramid.highpasses), check_filters(pyramid.filters)
    height, width = padded_shape(pyramid.shape, levels)
    expected = [(6, height >> level, width >> level) for level in range(1, levels + 1)]
    found = [np.shape(bands) for bands in pyramid.highpasses]
    if not levels or found != expected or np.shape(pyramid.lowpass) != (2 * height >> levels, 2 * width >> levels):
        raise InputError(
            f"subbands of shapes {found} and a low-pass image of shape {np.shape(pyramid.lowpass)} are not "
            f"the pyramid of an image of shape {pyramid.shape}; keep the shapes that `forward` gave"
        )
    real = _working_type(np.asarray(pyramid.lowpass))
    image = Patch(contiguous(pyramid.lowpass, real)[None])
    highpasses = {
        level: Patch(contiguous(bands, np.result_type(real, np.complex64))[None])
        for level, bands in enumerate(pyramid.highpasses, 1)
    }
    with Workers(workers) as pool:
        for stage in reversed(_stages(levels)):
            finest = highpasses[stage[0]].window.finer(bank(filters, stage[0]).step)
            coarser, image = image, Patch.blank(1, finest, real)
            ascend = partial(_ascend, filters, stage, coarser, highpasses, image)
            pool.map(ascend, _shared(highpasses[stage[-1]].window.shape, pool))
    return image.values[0, : pyramid.shape[0], : pyramid.shape[1]]


def _blank_subbands(shape: Shape, levels: int, dtype: np.dtype[Any]) -> dict[int, Patch]:
    """By level, in one block, which takes fewer page faults than several."""
    sizes = [6 * shape[0] * shape[1] >> 2 * level for level in range(1, levels + 1)]
    pieces = np.split(empty((sum(sizes),), dtype), np.cumsum(sizes[:-1], dtype=int))
    return {level: Patch(piece.reshape(1, 6, shape[0] >> level, -1)) for level, piece in enumerate(pieces, 1)}


def _stages(levels: int) -> list[range]:
    """Levels go two at a time, so that the image between them, the largest that is not kept, stays in the cache."""
    return [range(level, min(level + 1, levels) + 1) for level in range(1, levels + 1, 2)]


def _shared(shape: Shape, workers: Workers) -> list[Window]:
    """Strips of cells, as many for one worker as for another."""
    count = workers.count * math.ceil(math.prod(shape) / (workers.count * MOST_CELLS))
    return strips(shape, max(math.ceil(shape[0] / count) * shape[1], LEAST_CELLS))


def _descend(
    filters: Filters, stage: range, image: Patch, highpasses: dict[int, Patch], lowpass: Patch, strip: Window
) -> None:
    first, last = bank(filters, stage[0]), bank(filters, stage[-1])
    if len(stage) == 2:
        own, needed = strip.finer(2), strip.grown(last.margin, highpasses[stage[1]].window.shape).finer(2)
        between = Patch.blank(1, needed.finer(2), image.values.dtype)
        above, below = needed._replace(bottom=own.top), needed._replace(top=own.bottom)
        for cells, bands in ((above, None), (own, highpasses[stage[0]]), (below, None)):
            if cells.top < cells.bottom:
                analyse_into(first, image, cells, between.crop(cells.finer(2)), bands)
        image = between
    analyse_into(last, image, strip, lowpass.crop(strip.finer(2)), highpasses[stage[-1]])


def _ascend(
    filters: Filters, stage: range, lowpass: Patch, highpasses: dict[int, Patch], image: Patch, strip: Window
) -> None:
    first, last = bank(filters, stage[0]), bank(filters, stage[-1])
    cells, used = strip, highpasses[stage[-1]].window
    if len(stage) == 2:
        cells = strip.finer(2)
        needed = cells.grown(first.margin, highpasses[stage[0]].window.shape).coarser(2)
        lowpass, used = image_of(last, lowpass, highpasses[stage[1]].values, used, needed), needed.finer(2)
    synthesise_into(first, lowpass, highpasses[stage[0]], used, cells, image.crop(cells.finer(first.step)))


def _working_type(image: Array) -> type:
    return np.float32 if np.can_cast(image.dtype, np.float32) else np.float64
