"""Many independent jobs in one process. A bad one does not stop the rest."""

import hashlib
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import fuselet
from fuselet.engine.job import Job
from fuselet.errors import InputError
from fuselet.files.destination import check_destination, clear_partials, write_text
from fuselet.files.listing import MatchedByName, files_of, grouped
from fuselet.files.options import Options
from fuselet.files.planning import fits_side_by_side
from fuselet.formats.reading import as_one_job, open_all
from fuselet.formats.writing import PNG
from fuselet.image import Image
from fuselet.runtime import progress
from fuselet.runtime.threads import Workers, thread_count

SMALL_JOB = 16_000_000  # samples in all sources: below this, whole jobs share the threads better than tiles do

Openers = dict[str, Callable[[], list[Image]]]  # by each job's name
BEGUN = " begun"

logger = logging.getLogger(__name__)


class Task(NamedTuple):
    job: Job
    outputs: Sequence[Path]
    run: Callable[[Options], None]


class _Opened(NamedTuple):
    name: str
    task: Task | InputError
    images: Sequence[Image] = ()


def run_batch(
    task: Callable[[str, list[Image]], Task], openers: Openers, folder: Path, options: Options, small: int = 0
) -> None:
    """Tasks of fewer samples than `small` run side by side. Those that an earlier run finished are skipped."""
    threads = thread_count(options.workers)

    def opened() -> Iterator[_Opened]:
        for name, opener in openers.items():
            try:
                positions = grouped(opener(), "position")
                for number, images in enumerate(map(as_one_job, positions), 1):
                    own = f"{name}_position{number}" if positions[1:] else name
                    yield _Opened(own, task(own, images), images)
            except InputError as error:
                yield _Opened(name, error)

    def is_small(own: _Opened) -> bool:
        if isinstance(own.task, InputError):
            return True
        samples = sum(math.prod(image.pixels.shape) for image in own.images)
        return samples < small and fits_side_by_side(own.task.job, own.images, own.task.outputs[0], options, threads)

    def outcomes(pool: Workers) -> Iterator[tuple[str, InputError | None]]:
        for side_by_side, tasks in groupby(opened(), is_small):
            own = replace(options, workers=1 if side_by_side else options.workers, scheduler=None)
            each = pool.distribute if side_by_side or pool.is_cluster else map
            yield from each(partial(lambda given, one: (one.name, _attempt(folder, given, one)), own), tasks)

    clear_partials(folder)
    errors = {}
    with options.working() as pool:
        for name, error in progress.track(outcomes(pool), "jobs", len(openers)):
            errors[name] = error
            if error:
                logger.warning("%s", error)
    if failed := [name for name, error in errors.items() if error]:
        raise InputError(f"{len(failed)} of {len(errors)} jobs failed: {', '.join(failed)}")


def _attempt(folder: Path, options: Options, opened: _Opened) -> InputError | None:
    """A hidden record says that a task was begun, and then that it was finished."""
    name, task, images = opened
    if isinstance(task, InputError):
        return task
    record, inputs = folder / f".{name}.fuselet", _fingerprint(task.job, options, images)
    before = record.read_text(errors="replace") if record.is_file() else ""
    if before == f"{inputs} {_states(task.outputs)}":
        logger.info("%s is unchanged, and is skipped", name)
        return None
    try:
        existing = [path for path in task.outputs if path.exists()]
        resumed = before == inputs + BEGUN and all(image.tags.is_output for image in open_all(existing))
        options = replace(options, overwrite=options.overwrite or resumed)
        for path in task.outputs:
            check_destination(path, options.overwrite)
        write_text(record, [inputs + BEGUN], overwrite=True)
        try:
            with progress.shown_by(None):
                task.run(options)
        except InputError:
            record.unlink()
            raise
    except InputError as error:
        return error
    write_text(record, [f"{inputs} {_states(task.outputs)}"], overwrite=True)
    return None


def _fingerprint(job: Job, options: Options, images: Sequence[Image]) -> str:
    """Of all that decides a result."""
    rule_file = [Path(options.rule.rpartition(":")[0])] if isinstance(options.rule, str) and ":" in options.rule else []
    settings = ascii(
        (fuselet.__version__, job, options.depth, options.encoding, [Path(own.name).name for own in images])
    )
    if rule_file:  # its class may have nothing but its address to show
        settings = re.sub(" at 0x[0-9a-fA-F]+", "", settings) + ascii(options.rule)
    return hashlib.sha256((settings + _states([*rule_file, *files_of(images)])).encode()).hexdigest()


def _states(paths: Sequence[Path]) -> str:
    return ascii([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()])


def require_folders(paths: Sequence[Path], output: Path, least: int) -> None:
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder, and --each takes folders")
    if len(paths) < least:
        raise InputError(f"--each needs at least {least} folders, one for each source")
    if output.is_file():
        raise InputError(f"{output} is a file, but with --each the output is a folder")


def output_name(name: str, images: Sequence[Image], compression: str | None = None) -> str:
    """A lossless file name: PNG, or TIFF if the sources are, hold what PNG cannot, or are to be compressed as TIFF."""
    ordinary = all(
        PNG.holds(image.dtype, image.channels) and image.tags.path.suffix.lower() not in (".tif", ".tiff")
        for image in images
    )
    return f"{name}.png" if ordinary and not compression else f"{name}.tif"


def matched_by_name(folders: Sequence[Path], output: Path) -> Openers:
    """A job for the pictures of each name in some folders."""
    require_folders(folders, output, 2)
    if output.exists() and any(output.samefile(folder) for folder in folders):
        raise InputError(f"{output} is one of the source folders; choose another")
    matched = MatchedByName(folders)
    if not matched.names:
        raise InputError(f"found no pictures in {folders[0]}")
    return {name: partial(lambda own: open_all(matched[own]), name) for name in matched.names}
