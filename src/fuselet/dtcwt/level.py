"""One level of the transform, for a stack of planes, over any window of its grid of cells.

A cell is one coefficient of each subband and 2×2 low-pass samples. Inputs are patches, mirrored at their
own edges: to get the whole image's values, a patch must reach the bank's margin or the image's edge.
A patch of subbands is (planes, 6, h, w), as wide as the window that it is used for, and may be taller.
"""

import numpy as np

from fuselet.dtcwt.analysis import analyse
from fuselet.dtcwt.banks import Bank
from fuselet.dtcwt.synthesis import synthesise
from fuselet.image.windows import Patch, Window
from fuselet.runtime.memory import empty, flat
from fuselet.runtime.types import Array


def analyse_into(
    bank: Bank, planes: Patch, cells: Window, lowpass: Array | None = None, bands: Patch | None = None,
    magnitudes: Array | None = None, activity: Array | None = None,
) -> None:  # fmt: skip
    """Fill any of: (2h, 2w) low-pass images, subbands, their (6, h, w) magnitudes and their (h, w) activity."""
    like, origin = planes.values, (cells.top * bank.step - planes.top, cells.left * bank.step - planes.left)
    subbands = (_flat(bands.values, like), cells.top - bands.top) if bands else (_flat(None, like), 0)
    outputs = _flat(lowpass, like), *subbands, _flat(magnitudes, like), _flat(activity, like)
    analyse(bank.analysis, bank.step, bank.margin, like, origin, cells.shape, *outputs)


def synthesise_into(bank: Bank, lowpass: Patch, bands: Patch | None, used: Window, cells: Window, out: Array) -> None:
    """Fill the images that `cells` stand for, from the `used` cells. Their subbands are given, or else zero."""
    matrix, like = bank.synthesis if bands else bank.expansion, lowpass.values
    subbands = (_flat(bands.values, like), used.top - bands.top) if bands else (_flat(None, like), 0)
    inputs = like, (2 * used.top - lowpass.top, 2 * used.left - lowpass.left), *subbands, used.shape
    origin = cells.top - used.top, cells.left - used.left
    synthesise(matrix, bank.step, bank.margin, *inputs, origin, cells.shape, _flat(out, like))


def image_of(bank: Bank, lowpass: Patch, bands: Array | None, used: Window, cells: Window) -> Patch:
    images = Patch.blank(len(lowpass.values), cells.finer(bank.step), lowpass.values.dtype)
    own = None if bands is None else Patch(bands, used.top, used.left)
    synthesise_into(bank, lowpass, own, used, cells, images.values)
    return images


def lowpass_of(bank: Bank, planes: Patch, cells: Window, magnitudes: Array | None, activity: Array | None) -> Patch:
    """Also fills `magnitudes` and `activity`, where they are given."""
    lowpass = Patch.blank(len(planes.values), cells.finer(2))
    analyse_into(bank, planes, cells, lowpass.values, None, magnitudes, activity)
    return lowpass


def bands_of(bank: Bank, planes: Patch, cells: Window) -> Array:
    bands = empty((len(planes.values), 6, *cells.shape), np.complex64)
    analyse_into(bank, planes, cells, bands=Patch(bands, cells.top, cells.left))
    return bands


def magnitudes_of(bank: Bank, planes: Patch, cells: Window) -> Array:
    """Of the subbands, which are never stored."""
    magnitudes = empty((len(planes.values), 6, *cells.shape))
    analyse_into(bank, planes, cells, magnitudes=magnitudes)
    return magnitudes


def _flat(planes: Array | None, like: Array) -> Array:
    """A row of real numbers for each plane."""
    return (
        np.empty((len(like), 0), like.dtype) if planes is None else flat(planes).reshape(len(like), -1).view(like.dtype)
    )
