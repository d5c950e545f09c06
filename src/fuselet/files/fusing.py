"""`fuse` and `enhance`, from files to a file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from fuselet.errors import InputError
from fuselet.files.batch import run_on_namesakes
from fuselet.files.destination import check_destination
from fuselet.files.fitting import fitting_depth
from fuselet.files.listing import PathLike, Paths, as_paths, entries, expand
from fuselet.files.loading import frames_of, load
from fuselet.files.map_pictures import MAP_NAMES, map_pictures
from fuselet.files.options import Job, Options
from fuselet.jobs import enhancement, fusion
from fuselet.jobs.render import Fusion
from fuselet.jobs.sources import common_dtype


def fuse(
    paths: Paths, output: PathLike, *, maps: PathLike | None = None, each: bool = False, **options: Unpack[Options]
) -> Path:
    """Fuse the pictures in files, a folder or wildcards, and return the output's path.

    `maps` is a folder for pictures of the weights. With `each`, the paths are folders whose pictures are paired
    by name, and the output is a folder.
    """
    job, output = Job(**options), Path(output)
    rule, levels = job.method(fusion.DEFAULT_RULE)

    def run(job: Job, sources: list[Path], output: Path, maps: PathLike | None) -> None:
        frames = frames_of(sources)
        if len(frames) < 2:
            raise InputError(f"{frames[0].name} is only one picture; give two or more to fuse")
        _check(job, output, maps, sources)
        pictures = load(frames, job.workers)
        depth = fitting_depth(output, pictures, common_dtype(pictures), job.depth)
        result = fusion.fuse_in_full(
            pictures, rule, levels=levels, workers=job.workers, depth=depth, maps=maps is not None
        )
        _save(job, output, maps, result, importance=False)

    if each:
        run_on_namesakes(run, job, as_paths(paths), output, maps)
    else:
        run(job, expand(paths), output, maps)
    return output


def enhance(
    foreground: PathLike,
    background: Paths,
    output: PathLike,
    *,
    maps: PathLike | None = None,
    **options: Unpack[Options],
) -> Path:
    """Put a night picture in the context of day pictures of the same view, and return the output's path."""
    job, output, sources = Job(**options), Path(output), expand(foreground)
    rule, levels = job.method(enhancement.DEFAULT_RULE)
    frames = frames_of(sources)
    if len(frames) > 1:
        raise InputError(f"{foreground} holds {len(frames)} pictures; give one foreground")
    backgrounds = expand(background)
    frames += frames_of(backgrounds)
    _check(job, output, maps, sources + backgrounds)
    pictures = load(frames, job.workers)
    depth = fitting_depth(output, pictures, common_dtype(pictures), job.depth)
    result = enhancement.enhance_in_full(
        pictures[0], pictures[1:], rule, levels=levels, workers=job.workers, depth=depth, maps=maps is not None
    )
    _save(job, output, maps, result, importance=True)
    return output


def _check(job: Job, output: Path, maps: PathLike | None, sources: Sequence[Path]) -> None:
    job.check(output, sources)
    if maps is not None:
        earlier = (
            [path for path in entries(Path(maps)) if re.fullmatch(MAP_NAMES, path.name)] if Path(maps).is_dir() else []
        )
        for path in [Path(maps, "decision_level1.png"), *earlier]:
            check_destination(path, job.overwrite, sources)


def _save(job: Job, output: Path, maps: PathLike | None, result: Fusion, importance: bool) -> None:
    job.save(output, result.image)
    if maps is not None and result.maps:
        for name, picture in map_pictures(result.maps, importance):
            job.save(Path(maps, name), picture)
