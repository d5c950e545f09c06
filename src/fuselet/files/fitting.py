"""Whether a result fits the output's format, decided before the work starts."""

import logging
from pathlib import Path

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.writing import FORMATS, TIFF, Format
from fuselet.image.image import Image
from fuselet.image.lazy import pieces
from fuselet.image.samples import full_scale
from fuselet.image.units import BITS, at_bits, in_unit_range

logger = logging.getLogger(__name__)


def fitted(output: Path, kind: Format, bits: int | None, blank: Image) -> Image:
    """The blank result in a type that the format holds, and with alpha if it needs that."""

    def refusal(
        what: str, instead: str = "a TIFF (.tif)" if kind in FORMATS.values() else "an .mkv, or a folder of frames"
    ) -> InputError:
        return InputError(f"{output}: {kind.name} cannot hold {what}; write {instead}")

    has_gaps = blank.mask is not None and any(piece.min() < 1 for piece in pieces(blank.mask))
    if kind.channels and blank.channels not in kind.channels:
        raise refusal(f"{blank.channels} bands")
    if max(blank.shape) > kind.longest_side:
        raise refusal(f"a side of more than {kind.longest_side} pixels")
    if has_gaps and not kind.alpha:
        raise refusal("the transparency where no source has anything", "a PNG or a TIFF")
    wanted, units = BITS.get(bits or 0, blank.dtype), blank.meaning.units
    if kind.dtypes and wanted.name not in kind.dtypes:
        if bits:
            raise refusal(f"{wanted.name} values")
        # Counts that fill a corner of their type would come out nearly black.
        if not (units.white > full_scale(wanted) / 4 if wanted.kind == "u" else in_unit_range(blank)):
            raise refusal(f"{wanted.name} values from {units.black:g} to {units.white:g}")
        bits = 8 * np.dtype(kind.dtypes[-1]).itemsize
    if blank.geometry.place and kind is not TIFF:
        logger.warning("%s cannot hold the georeferencing; a TIFF would", kind.name)
    blank = at_bits(blank, bits)
    return blank.with_meaning(has_alpha=True) if has_gaps and blank.dtype.kind != "f" else blank
