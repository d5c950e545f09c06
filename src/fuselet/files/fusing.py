"""`fuse` and `enhance`, from files to a file."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from fuselet.errors import InputError
from fuselet.files.batch import run_on_namesakes
from fuselet.files.destination import check_destination
from fuselet.files.fitting import fitting_depth
from fuselet.files.listing import PathLike, Paths, as_paths, entries
from fuselet.files.loading import inherited, load, require_same_calibration, source_paths
from fuselet.files.map_pictures import MAP_NAMES, map_pictures
from fuselet.files.options import Job, Options
from fuselet.formats.frame import Frame
from fuselet.formats.reading import open_together
from fuselet.jobs import enhancement, fusion
from fuselet.jobs.pictures import Picture, require_same_size
from fuselet.jobs.presets import check_preset
from fuselet.jobs.render import Recipe, render


def fuse(
    paths: Paths,
    output: PathLike,
    *,
    preset: str | None = None,
    maps: PathLike | None = None,
    align: bool = False,
    each: bool = False,
    **options: Unpack[Options],
) -> Path:
    """Fuse the pictures in files, a folder or wildcards, and return the output's path.

    `maps` is a folder for pictures of the weights. With `each`, the paths are folders whose pictures are paired
    by name, and the output is a folder.
    """
    job, output = Job(**options), Path(output)
    rule, levels = job.method(check_preset(preset) or fusion.DEFAULT_RULE)

    def run(job: Job, sources: list[Path], output: Path, maps: PathLike | None) -> None:
        frames = open_together(sources)
        if later := [frame for frame in frames if frame.time]:
            raise InputError(
                f"{later[0].path} holds several time points; use fuselet stack, which takes each by itself"
            )
        if len(frames) < 2:
            raise InputError(f"{frames[0].name} is only one picture; give two or more to fuse")
        _run(job, frames, partial(fusion.recipe, rule=rule, preset=preset, align=align), preset, levels, output, maps)

    if each:
        run_on_namesakes(run, job, as_paths(paths), output, maps)
    else:
        run(job, source_paths(paths), output, maps)
    return output


def enhance(
    foreground: PathLike,
    background: Paths,
    output: PathLike,
    *,
    align: bool = False,
    maps: PathLike | None = None,
    **options: Unpack[Options],
) -> Path:
    """Put a night picture in the context of day pictures of the same view, and return the output's path."""
    job, output, sources = Job(**options), Path(output), source_paths(foreground)
    rule, levels = job.method(enhancement.DEFAULT_RULE)
    if len(open_together(sources)) > 1:
        raise InputError(f"{foreground} holds several pictures; give one foreground")
    frames = open_together(sources + [path for given in as_paths(background) for path in source_paths(given)])
    _run(job, frames, partial(enhancement.recipe, rule=rule, align=align), None, levels, output, maps, importance=True)
    return output


def _run(
    job: Job,
    frames: Sequence[Frame],
    make_recipe: Callable[[Sequence[Picture]], Recipe],
    preset: str | None,
    levels: int | None,
    output: Path,
    maps: PathLike | None,
    importance: bool = False,
) -> None:
    sources = [frame.path for frame in frames]
    job.check(output, sources)
    if maps is not None:
        earlier = (
            [path for path in entries(Path(maps)) if re.fullmatch(MAP_NAMES, path.name)] if Path(maps).is_dir() else []
        )
        for path in [Path(maps, "decision_level1.png"), *earlier]:
            check_destination(path, job.overwrite, sources)
    for frame in frames if preset != "thermal" else ():
        require_same_size(frame.name, frame.shape, frames[0].name, frames[0].shape)
    if not preset:
        require_same_calibration(frames)
    pictures = load(frames, job.workers)
    recipe = make_recipe(pictures)
    grey = [
        picture.is_grey or (preset == "thermal" and k == recipe.prepared.infrared) for k, picture in enumerate(pictures)
    ]
    metadata = inherited(frames, grey, recipe.shape[2])
    depth = fitting_depth(output, recipe.shape, recipe.prepared.target, recipe.has_gaps, metadata, job.depth)
    result = render(recipe, levels, job.workers, depth, maps is not None)
    job.save(output, result.image, metadata, result.mask, any(picture.has_alpha for picture in pictures))
    if maps is not None and result.maps:
        for name, picture in map_pictures(result.maps, importance):
            job.save(Path(maps, name), picture)
