"""The whole transform and its inverse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fuselet.dtcwt.banks import DEFAULT_FILTERS, Filters, bank, check_filters
from fuselet.dtcwt.level import analyse_into, synthesise_into
from fuselet.errors import InputError, require_whole_number
from fuselet.runtime.kernel import Array, plain
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Patch, Shape, Window, read_mirrored, strips

MOST_LEVELS = 12
STRIP_CELLS = 1 << 16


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
    lowpass = plain(read_mirrored(image, Window(0, height, 0, width)), real)
    highpasses = []
    with Workers(workers) as pool:
        for level in range(1, levels + 1):
            cells = Window(0, height >> level, 0, width >> level)
            finer, lowpass = Patch(lowpass), np.empty(cells.finer(2).shape, real)
            highpasses.append(np.empty((6, *cells.shape), np.result_type(real, np.complex64)))
            fill = partial(analyse_into, bank(filters, level, real), finer, cells, lowpass, highpasses[-1])
            pool.map(fill, strips(cells.shape, STRIP_CELLS))
    return Pyramid(lowpass, tuple(highpasses), image.shape, filters)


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
    image = plain(pyramid.lowpass, real)
    with Workers(workers) as pool:
        for level in range(levels, 0, -1):
            tables = bank(filters, level, real)
            bands = Patch(plain(pyramid.highpasses[level - 1], np.result_type(real, np.complex64)))
            lowpass, image = Patch(image), np.empty(bands.window.finer(tables.synthesis.step).shape, real)
            fill = partial(synthesise_into, tables, lowpass, bands.values, bands.window, bands.window, image)
            pool.map(fill, strips(bands.window.shape, STRIP_CELLS))
    return image[: pyramid.shape[0], : pyramid.shape[1]]


def _working_type(image: Array) -> type:
    return np.float32 if np.can_cast(image.dtype, np.float32) else np.float64
