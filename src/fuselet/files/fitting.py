"""Whether a result fits the output's format, decided before the work starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.writing import format_of
from fuselet.jobs.sources import DEPTHS, Picture

DIM_SHARE = 1 / 4  # 16-bit data that stays below this much of full scale is really 14-bit or less


def fitting_depth(
    output: Path, pictures: Sequence[Picture], dtype: np.dtype[Any], depth: int | None, rescaled: bool = False
) -> int | None:
    """The depth to ask of a job whose result would otherwise be of `dtype`."""
    kind = format_of(output)
    channels = max(np.atleast_3d(picture.pixels).shape[2] for picture in pictures)
    if kind.channels and channels not in kind.channels:
        raise InputError(f"{output}: {kind.name} cannot hold {channels} bands; write a TIFF (.tif)")
    if max(pictures[0].pixels.shape[:2]) > kind.longest_side:
        raise InputError(
            f"{output}: {kind.name} cannot hold a side of more than {kind.longest_side} pixels; write a TIFF (.tif)"
        )
    wanted = DEPTHS.get(depth or 0, dtype)
    if kind.dtypes is None or wanted.name in kind.dtypes:
        return depth
    refusal = f"{output}: {kind.name} cannot hold {wanted.name} values"
    if depth:
        raise InputError(f"{refusal}; write a TIFF (.tif)")
    if not rescaled and not _spans_its_scale(pictures):
        raise InputError(f"{refusal}, and these have no plain black and white to convert by; write a TIFF (.tif)")
    return 8 * np.dtype(kind.dtypes[-1]).itemsize


def _spans_its_scale(pictures: Sequence[Picture]) -> bool:
    if all(picture.pixels.dtype.kind == "u" for picture in pictures):
        return any(picture.pixels.max() > DIM_SHARE * np.iinfo(picture.pixels.dtype).max for picture in pictures)
    return all(
        picture.pixels.dtype.kind == "f" and not ((picture.pixels < 0) | (picture.pixels > 1)).any()
        for picture in pictures
    )
