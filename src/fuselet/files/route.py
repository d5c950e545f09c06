"""The one way from opened sources to a saved file: check the outputs, plan the memory, run the job and save."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from fuselet.engine.job import Job, Result
from fuselet.errors import InputError
from fuselet.files.destination import check_destination
from fuselet.files.listing import files_of
from fuselet.files.options import Options
from fuselet.files.planning import plan_memory
from fuselet.files.saving import save
from fuselet.formats.writing import FORMATS, TIFF, Format, format_of
from fuselet.image import Image
from fuselet.image.lazy import in_memory, pieces
from fuselet.image.units import BITS, at_bits, in_unit_range
from fuselet.runtime.threads import Workers

logger = logging.getLogger(__name__)


def run(
    job: Job, time_points: Sequence[Sequence[Image]], outputs: Sequence[Path], options: Options,
    save_others: Callable[[Sequence[Result], Workers], None] | None = None, other_inputs: Sequence[Path] = (),
) -> None:  # fmt: skip
    """The job runs on each time point's images, into the first output."""
    inputs = [*other_inputs, *files_of(chain(*time_points))]
    options.check_encoding(outputs[0], list(map(format_of, outputs)))
    if not any(image.geometry.place for image in time_points[0]):
        options.refuse("cog", "on pictures that have no place on the map")
    for path in outputs:
        check_destination(path, options.overwrite, inputs)
    plan = plan_memory(job, time_points, outputs[0], options)
    convert = partial(fitted, outputs[0], format_of(outputs[0]), options.depth)
    results = []
    with options.working(plan.threads) as workers, ExitStack() as scratch_files:
        for images in time_points:
            result = job(scratch_files.enter_context(plan.applied(images)), workers, convert)
            if len(time_points) > 1:  # so that its frames can go
                image = replace(result.image, pixels=in_memory(result.image.pixels, workers))
                result = replace(result, image=replace(image, mask=in_memory(image.mask, workers)))
                scratch_files.close()
            results.append(result)
        save(outputs[0], [result.image for result in results], options, workers)
        if save_others:
            save_others(results, workers)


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
        if wanted.kind != "u" and not in_unit_range(blank):
            raise refusal(f"{wanted.name} values from {units.black:g} to {units.white:g}")
        bits = 8 * np.dtype(kind.dtypes[-1]).itemsize
    if blank.geometry.place and kind is not TIFF:
        logger.warning("%s cannot hold the georeferencing; a TIFF would", kind.name)
    blank = at_bits(blank, bits)
    return blank.with_meaning(has_alpha=True) if has_gaps and blank.dtype.kind != "f" else blank
