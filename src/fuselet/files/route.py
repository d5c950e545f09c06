"""The one way from opened sources to a saved file: check the outputs, plan the memory, run the job and save."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.engine.job import Convert, Job, Result
from fuselet.errors import InputError, from_extra
from fuselet.files.destination import atomic_store, check_destination
from fuselet.files.listing import files_of
from fuselet.files.options import Options
from fuselet.files.planning import MemoryPlan, plan_memory
from fuselet.files.saving import save
from fuselet.formats import zarr_writing
from fuselet.formats.writing import FORMATS, TIFF, ZARR, Format, format_of
from fuselet.image import Image
from fuselet.image.lazy import in_memory, pieces
from fuselet.image.units import BITS, at_bits, in_unit_range
from fuselet.runtime.cluster import workers_in_a_task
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
    if ZARR in map(format_of, outputs):
        from_extra("zarr", "zarr", "Zarr output")
    for path in outputs:
        check_destination(path, options.overwrite, inputs)
    plan = plan_memory(job, time_points, outputs[0], options)
    made = partial(_results, job, time_points, plan, partial(fitted, outputs[0], format_of(outputs[0]), options.depth))
    with options.working(plan.threads) as workers:
        if is_delegated(workers, outputs):
            with atomic_store(outputs[0]) as hidden:
                (notes,) = workers.distribute(partial(_on_a_worker, made), [hidden])
            for level, text in notes:
                logger.log(level, "%s", text)
            return
        with made(workers) as results:
            save(outputs[0], [result.image for result in results], options, workers)
            if save_others:
                save_others(results, workers)


def is_delegated(workers: Workers, outputs: Sequence[Path]) -> bool:
    """Whether one of a cluster's workers leads the job. Only a store can be written from many places."""
    return workers.is_cluster and len(outputs) == 1 and format_of(outputs[0]) is ZARR


def _on_a_worker(made: Callable[[Workers], Any], store: Path) -> list[tuple[int, str]]:
    """Returns what the job had to say."""
    handler, library, thread = BufferingHandler(sys.maxsize), logging.getLogger("fuselet"), threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread)  # the worker may have other jobs
    library.addHandler(handler)
    try:
        with workers_in_a_task(None) as workers, made(workers) as results:
            zarr_writing.write(store, [result.image for result in results], workers)
    finally:
        library.removeHandler(handler)
    return [(record.levelno, record.getMessage()) for record in handler.buffer]


@contextmanager
def _results(
    job: Job, time_points: Sequence[Sequence[Image]], plan: MemoryPlan, convert: Convert, workers: Workers
) -> Iterator[list[Result]]:
    results = []
    with ExitStack() as scratch_files:
        for images in time_points:
            result = job(scratch_files.enter_context(plan.applied(images)), workers, convert)
            if len(time_points) > 1:  # so that its frames can go
                image = replace(result.image, pixels=in_memory(result.image.pixels, workers))
                result = replace(result, image=replace(image, mask=in_memory(image.mask, workers)))
                scratch_files.close()
            results.append(result)
        yield results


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
    if has_gaps and not kind.alpha and not (kind is ZARR and blank.dtype.kind == "f" and bits in (None, 32)):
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
