"""Many independent jobs in one process. A bad one does not stop the rest."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fuselet.errors import InputError
from fuselet.files.listing import MatchedByName, PathLike
from fuselet.files.options import Job
from fuselet.formats.reading import open_together
from fuselet.formats.writing import PNG
from fuselet.runtime import progress
from fuselet.runtime.cluster import workers_for

SMALL_JOB = 16_000_000  # samples in all sources: below this, whole jobs share the threads better than tiles do

logger = logging.getLogger(__name__)


def run_batch(run: Callable[[Job, str], None], job: Job, names: Sequence[str], side_by_side: bool = False) -> None:
    """Call run(job, name) for each name. Raises at the end if any had bad input."""

    inner = replace(job, workers=1 if side_by_side else job.workers, scheduler=None)

    def attempt(name: str) -> InputError | None:
        try:
            with progress.shown_by(None):
                run(inner, name)
        except InputError as error:
            return error
        return None

    outcomes = []
    with workers_for(job.workers if side_by_side else 1, job.scheduler) as pool:
        for outcome in progress.track(pool.distribute(attempt, names), "jobs", len(names)):
            outcomes.append(outcome)
            if outcome:
                logger.warning("%s", outcome)
    failed = [name for name, error in zip(names, outcomes, strict=True) if error]
    if failed:
        raise InputError(f"{len(failed)} of {len(names)} jobs failed: {', '.join(failed)}")


def require_folders(paths: Sequence[Path], output: Path, least: int) -> None:
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder, and --each takes folders")
    if len(paths) < least:
        raise InputError(f"--each needs at least {least} folders, one for each source")
    if output.is_file():
        raise InputError(f"{output} is a file, but with --each the output is a folder")


def output_name(name: str, sources: Sequence[Path]) -> str:
    """A lossless file name: PNG, or TIFF if the sources are TIFF or hold what PNG cannot."""
    ordinary = all(
        PNG.holds(frame.dtype, frame.channels) and frame.path.suffix.lower() not in (".tif", ".tiff")
        for frame in open_together(sources)
    )
    return f"{name}.png" if ordinary else f"{name}.tif"


def run_on_namesakes(
    run: Callable[[Job, list[Path], Path, PathLike | None], None],
    job: Job,
    folders: Sequence[Path],
    output: Path,
    maps: PathLike | None,
) -> None:
    """Call run(job, sources, output, maps) for the pictures of each name in some folders."""
    require_folders(folders, output, 2)
    if output.exists() and any(output.samefile(folder) for folder in folders):
        raise InputError(f"{output} is one of the source folders; choose another")
    matched = MatchedByName(folders)
    if not matched.names:
        raise InputError(f"found no pictures in {folders[0]}")

    def one(job: Job, name: str) -> None:
        run(job, matched[name], output / output_name(name, matched[name]), None if maps is None else Path(maps, name))

    def is_small(name: str) -> bool:
        try:
            return (
                sum(frame.shape[0] * frame.shape[1] * frame.channels for frame in open_together(matched[name]))
                < SMALL_JOB
            )
        except InputError:  # reported when its turn comes
            return True

    run_batch(one, job, matched.names, all(map(is_small, matched.names)))
