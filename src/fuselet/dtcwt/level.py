"""One level of the transform over any window of its grid of cells.

A cell is one coefficient of each subband and 2×2 low-pass samples. Inputs are patches, mirrored at their
own edges: to get the whole image's values, a patch must reach the bank's margin or the image's edge.
"""

from collections.abc import Sequence

import numpy as np

from fuselet.dtcwt import kernels
from fuselet.dtcwt.banks import Bank
from fuselet.runtime.kernel import Array
from fuselet.runtime.memory import empty
from fuselet.runtime.windows import Patch, Window


def analyse_into(
    bank: Bank,
    image: Patch,
    cells: Window,
    lowpass: Array | None = None,
    bands: Patch | None = None,
    magnitudes: Array | None = None,
    activity: Array | None = None,
) -> None:
    """Fill any of a (2h, 2w) low-pass image, the subbands, their (6, h, w) magnitudes and their (h, w) activity.

    The subbands' patch is as wide as `cells`, and may be taller.
    """
    nothing, (height, width) = np.empty(0, image.values.dtype), cells.shape
    parts = bands.values.ravel()[(cells.top - bands.top) * width :].view(nothing.dtype) if bands else nothing
    kernels.analyse(
        bank.analysis,
        bank.step,
        bank.margin,
        image.values.ravel(),
        image.values.shape,
        (cells.top * bank.step - image.top, cells.left * bank.step - image.left),
        (height, width),
        parts,
        bands.values.size // 6 if bands else 0,
        *(nothing if out is None else out.ravel() for out in (lowpass, magnitudes, activity)),
    )


def synthesise_into(bank: Bank, lowpass: Patch, bands: Patch | None, used: Window, cells: Window, image: Array) -> None:
    """Fill the image that `cells` stand for, from the `used` cells. Their subbands are given, or else zero.

    The subbands' patch is as wide as `used`, and may be taller.
    """
    pitch, nothing = lowpass.values.shape[1], np.empty(0, image.dtype)
    kernels.synthesise(
        bank.synthesis if bands else bank.expansion,
        bank.step,
        bank.margin,
        lowpass.values.ravel()[(2 * used.top - lowpass.top) * pitch + 2 * used.left - lowpass.left :],
        pitch,
        bands.values.ravel()[(used.top - bands.top) * used.shape[1] :].view(image.dtype) if bands else nothing,
        bands.values.size // 6 if bands else 0,
        used.shape,
        (cells.top - used.top, cells.left - used.left),
        cells.shape,
        image.ravel(),
    )


def image_of(bank: Bank, lowpass: Patch, bands: Sequence[Array] | None, used: Window, cells: Window) -> Patch:
    """The same for a stack of float32 planes."""
    images = blank(len(lowpass.values), cells.finer(bank.step))
    for index, out in enumerate(images.values):
        own = None if bands is None else Patch(bands[index], used.top, used.left)
        synthesise_into(bank, lowpass.part(index), own, used, cells, out)
    return images


def lowpass_of(bank: Bank, planes: Patch, cells: Window, activity: Array | None = None) -> Patch:
    """The low-pass images of a stack of float32 planes. Also fills `activity`, (planes, h, w), if it is given."""
    lowpass = blank(len(planes.values), cells.finer(2))
    for index, out in enumerate(lowpass.values):
        analyse_into(bank, planes.part(index), cells, out, activity=None if activity is None else activity[index])
    return lowpass


def bands_of(bank: Bank, planes: Patch, cells: Window) -> Array:
    """The (planes, 6, h, w) subbands of a stack of float32 planes."""
    bands = empty((len(planes.values), 6, *cells.shape), np.complex64)
    for index, out in enumerate(bands):
        analyse_into(bank, planes.part(index), cells, bands=Patch(out, cells.top, cells.left))
    return bands


def magnitudes_of(bank: Bank, planes: Patch, cells: Window) -> Array:
    """Those of the same subbands, which are never stored."""
    magnitudes = empty((len(planes.values), 6, *cells.shape))
    for index, out in enumerate(magnitudes):
        analyse_into(bank, planes.part(index), cells, magnitudes=out)
    return magnitudes


def blank(count: int, window: Window) -> Patch:
    return Patch(empty((count, *window.shape)), window.top, window.left)
