"""Whether a result fits the output's format, decided before the work starts."""

import logging
from pathlib import Path

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.frame import Metadata
from fuselet.formats.writing import FORMATS, TIFF, Format
from fuselet.jobs.sources import DEPTHS, Target
from fuselet.runtime.samples import full_scale

logger = logging.getLogger(__name__)


def fitting_depth(
    output: Path,
    kind: Format,
    shape: tuple[int, ...],
    target: Target,
    has_gaps: bool,
    metadata: Metadata,
    depth: int | None,
) -> int | None:
    """The depth to ask of a job whose (H, W, C) result would otherwise be `target`."""

    def refusal(
        what: str, instead: str = "a TIFF (.tif)" if kind in FORMATS.values() else "an .mkv, or a folder of frames"
    ) -> InputError:
        return InputError(f"{output}: {kind.name} cannot hold {what}; write {instead}")

    if kind.channels and shape[2] not in kind.channels:
        raise refusal(f"{shape[2]} bands")
    if max(shape[:2]) > kind.longest_side:
        raise refusal(f"a side of more than {kind.longest_side} pixels")
    if has_gaps and not kind.alpha:
        raise refusal("the transparency where no source has anything", "a PNG or a TIFF")
    wanted = DEPTHS.get(depth or 0, target.dtype)
    if kind.dtypes and wanted.name not in kind.dtypes:
        if depth:
            raise refusal(f"{wanted.name} values")
        # Counts that fill a corner of their type would come out nearly black.
        if not (target.units.white > full_scale(wanted) / 4 if wanted.kind == "u" else target.in_unit_range):
            raise refusal(f"{wanted.name} values from {target.units.black:g} to {target.units.white:g}")
        depth = 8 * np.dtype(kind.dtypes[-1]).itemsize
    if metadata.geo and kind is not TIFF:
        logger.warning("%s cannot hold the georeferencing; a TIFF would", kind.name)
    return depth
