"""One level of the transform over any window of its grid of cells.

A cell is one coefficient of each subband and 2×2 low-pass samples. Inputs are patches, mirrored at their
own edges: to get the whole image's values, a patch must reach the bank's margin or the image's edge.
"""

from collections.abc import Sequence

import numpy as np

from fuselet.dtcwt import kernels
from fuselet.dtcwt.banks import Bank
from fuselet.runtime.kernel import Array
from fuselet.runtime.windows import Patch, Window


def analyse_into(
    bank: Bank,
    image: Patch,
    cells: Window,
    lowpass: Array | None,
    bands: Array | None,
    rows: Window | None = None,
    activity: Array | None = None,
) -> None:
    """Fill any of a (2h, 2w) low-pass image, (6, h, w) subbands and their (h, w) activity; only `rows` if given."""
    step, real = bank.analysis.step, image.values.dtype
    kernels.analyse(
        image.values.ravel(),
        image.values.shape,
        (cells.top * step - image.top, cells.left * step - image.left),
        cells.shape,
        (rows or Window.whole(cells.shape))[:2],
        np.empty(0, real) if lowpass is None else lowpass.ravel(),
        np.empty(0, real) if bands is None else bands.ravel().view(real),
        np.empty(0, real) if activity is None else activity.ravel(),
        *bank.analysis,
    )


def synthesise_into(
    bank: Bank,
    lowpass: Patch,
    bands: Array | None,
    used: Window,
    cells: Window,
    image: Array,
    rows: Window | None = None,
) -> None:
    """Fill the image that `cells` stand for, from the `used` cells. Their subbands are given, or else zero."""
    lowpass_width = lowpass.values.shape[1]
    kernels.synthesise(
        lowpass.values.ravel(),
        (2 * used.top - lowpass.top) * lowpass_width + 2 * used.left - lowpass.left,
        lowpass_width,
        np.empty(0, image.dtype) if bands is None else bands.ravel().view(image.dtype),
        used.shape,
        (cells.top - used.top, cells.left - used.left),
        cells.shape[1],
        (rows or Window.whole(cells.shape))[:2],
        image.ravel(),
        *(bank.expansion if bands is None else bank.synthesis),
    )


def image_of(bank: Bank, lowpass: Patch, bands: Sequence[Array] | None, used: Window, cells: Window) -> Patch:
    """The same for a stack of float32 planes."""
    samples = cells.finer(bank.synthesis.step)
    images = np.empty((len(lowpass.values), *samples.shape), np.float32)
    for index, out in enumerate(images):
        synthesise_into(bank, lowpass.part(index), None if bands is None else bands[index], used, cells, out)
    return Patch(images, samples.top, samples.left)


def lowpass_of(bank: Bank, planes: Patch, cells: Window, activity: Array | None = None) -> Patch:
    """The low-pass images of a stack of float32 planes. Also fills `activity`, (planes, h, w), if it is given."""
    samples = cells.finer(2)
    lowpass = np.empty((len(planes.values), *samples.shape), np.float32)
    for index, out in enumerate(lowpass):
        analyse_into(bank, planes.part(index), cells, out, None, None, None if activity is None else activity[index])
    return Patch(lowpass, samples.top, samples.left)


def bands_of(bank: Bank, planes: Patch, cells: Window) -> Patch:
    """The (planes, 6, h, w) subbands of a stack of float32 planes."""
    bands = np.empty((len(planes.values), 6, *cells.shape), np.complex64)
    for index, out in enumerate(bands):
        analyse_into(bank, planes.part(index), cells, None, out)
    return Patch(bands, cells.top, cells.left)
