"""Many independent jobs in one process. A bad one does not stop the rest."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from fuselet.errors import InputError
from fuselet.files.listing import MatchedByName
from fuselet.files.options import Options
from fuselet.formats.reading import as_one_job, open_all
from fuselet.formats.writing import PNG
from fuselet.image import Image
from fuselet.runtime import progress
from fuselet.runtime.cluster import workers_for
from fuselet.runtime.threads import Workers

SMALL_JOB = 16_000_000  # samples in all sources: below this, whole jobs share the threads better than tiles do

Run = Callable[[Options, str, list[Image]], None]
Openers = dict[str, Callable[[], list[Image]]]  # by each job's name
Opened = tuple[str, list[Image] | InputError]

logger = logging.getLogger(__name__)


def run_batch(run: Run, options: Options, openers: Openers, small: int = 0) -> None:
    """Call run(options, name, images) for each job. Those of fewer samples than `small` run side by side."""

    def opened(name: str) -> Opened:
        try:
            return name, as_one_job(openers[name]())
        except InputError as error:
            return name, error

    def is_small(job: Opened) -> bool:
        return isinstance(job[1], InputError) or sum(math.prod(image.pixels.shape) for image in job[1]) < small

    def outcomes(pool: Workers) -> Iterator[InputError | None]:
        for side_by_side, jobs in groupby(map(opened, openers), is_small):
            own = replace(options, workers=1 if side_by_side else options.workers, scheduler=None)
            yield from (pool.distribute if side_by_side or pool.is_cluster else map)(partial(_attempt, run, own), jobs)

    failed = []
    with workers_for(options.workers, options.scheduler) as pool:
        for error, name in zip(progress.track(outcomes(pool), "jobs", len(openers)), openers, strict=True):
            if error:
                logger.warning("%s", error)
                failed.append(name)
    if failed:
        raise InputError(f"{len(failed)} of {len(openers)} jobs failed: {', '.join(failed)}")


def _attempt(run: Run, options: Options, job: Opened) -> InputError | None:
    name, images = job
    if isinstance(images, InputError):
        return images
    try:
        with progress.shown_by(None):
            run(options, name, images)
    except InputError as error:
        return error
    return None


def require_folders(paths: Sequence[Path], output: Path, least: int) -> None:
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder, and --each takes folders")
    if len(paths) < least:
        raise InputError(f"--each needs at least {least} folders, one for each source")
    if output.is_file():
        raise InputError(f"{output} is a file, but with --each the output is a folder")


def output_name(name: str, images: Sequence[Image]) -> str:
    """A lossless file name: PNG, or TIFF if the sources are TIFF or hold what PNG cannot."""
    ordinary = all(
        PNG.holds(image.dtype, image.channels) and image.tags.path.suffix.lower() not in (".tif", ".tiff")
        for image in images
    )
    return f"{name}.png" if ordinary else f"{name}.tif"


def matched_by_name(folders: Sequence[Path], output: Path) -> Openers:
    """A job for the pictures of each name in some folders."""
    require_folders(folders, output, 2)
    if output.exists() and any(output.samefile(folder) for folder in folders):
        raise InputError(f"{output} is one of the source folders; choose another")
    matched = MatchedByName(folders)
    if not matched.names:
        raise InputError(f"found no pictures in {folders[0]}")
    return {name: partial(lambda own: open_all(matched[own]), name) for name in matched.names}
