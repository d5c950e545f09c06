"""`fuse` and `enhance`, from files to a file."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from fuselet.errors import InputError
from fuselet.files.batch import run_on_namesakes
from fuselet.files.destination import check_destination
from fuselet.files.filming import film
from fuselet.files.fitting import fitting_depth
from fuselet.files.listing import PathLike, Paths, as_paths, entries
from fuselet.files.loading import inherited, load, load_paths, require_same_calibration, source_paths
from fuselet.files.map_pictures import MAP_NAMES, map_pictures
from fuselet.files.options import Job, Options
from fuselet.files.saving import save
from fuselet.formats.frame import Frame
from fuselet.formats.geo import for_display
from fuselet.formats.reading import is_video, open_together
from fuselet.formats.writing import format_of
from fuselet.jobs import enhancement, fusion
from fuselet.jobs.pictures import Picture, require_same_size
from fuselet.jobs.presets import check_preset
from fuselet.jobs.render import Recipe, develop
from fuselet.jobs.stream import Stream

COPIES = 3  # of a source that is held whole: aligned, with its gaps filled, and scaled for display


def fuse(
    paths: Paths,
    output: PathLike,
    *,
    preset: str | None = None,
    maps: PathLike | None = None,
    align: bool = False,
    each: bool = False,
    sequence: bool = False,
    fps: float = 25,
    **options: Unpack[Options],
) -> Path:
    """Fuse the pictures in files, a folder or wildcards, and return the output's path.

    `maps` is a folder for pictures of the weights. With `each`, the paths are folders whose pictures are paired
    by name, and the output is a folder. Videos give a video or a folder of frames, and so with `sequence` do
    folders, each a run of frames at `fps`.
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

    if _is_footage(as_paths(paths), sequence, each or maps is not None):
        if len(as_paths(paths)) < 2:
            raise InputError("give two or more videos, or folders of frames, to fuse")
        film(Stream(rule, preset, levels, job.workers, align=align), job, as_paths(paths), output, sequence, fps)
    elif each:
        run_on_namesakes(run, job, job.reachable(as_paths(paths)), job.reachable([output])[0], maps)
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
    sequence: bool = False,
    fps: float = 25,
    **options: Unpack[Options],
) -> Path:
    """Put a night picture or video in the context of day pictures of the same view, and return the output's path."""
    job, output = Job(**options), Path(output)
    rule, levels = job.method(enhancement.DEFAULT_RULE)
    backgrounds = [path for given in as_paths(background) for path in source_paths(given)]
    if _is_footage([Path(foreground)], sequence, maps is not None):
        stream = Stream(rule, None, levels, job.workers, background=load_paths(backgrounds, job.workers), align=align)
        film(stream, job, [Path(foreground)], output, sequence, fps, backgrounds)
        return output
    sources = source_paths(foreground)
    if len(open_together(sources)) > 1:
        raise InputError(
            f"{foreground} holds several pictures; give one, or pass --sequence if they are a video's frames"
        )
    frames = open_together(sources + backgrounds)
    _run(job, frames, partial(enhancement.recipe, rule=rule, align=align), None, levels, output, maps, importance=True)
    return output


def _is_footage(paths: Sequence[Path], sequence: bool, for_stills: bool) -> bool:
    found = sequence or any(map(is_video, paths))
    if found and for_stills:
        raise InputError("--each and --maps are for still pictures, not for videos or --sequence")
    return found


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
    if maps is not None and (job.scheduler or job.memory):
        raise InputError("--maps holds every weight at once, so cannot be used with --memory or --scheduler")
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
    with job.working() as workers:
        pictures = load(frames, workers, job.memory, copies=COPIES)
        recipe = make_recipe(pictures)
        grey = [
            picture.is_grey or (preset == "thermal" and k == recipe.prepared.infrared)
            for k, picture in enumerate(pictures)
        ]
        metadata, target, gaps = inherited(frames, grey, recipe.shape[2]), recipe.prepared.target, recipe.has_gaps
        depth = fitting_depth(output, format_of(output), recipe.shape, target, gaps, metadata, job.depth)
        result = develop(recipe, levels, workers, depth, maps is not None)
        alpha = any(picture.has_alpha for picture in pictures) or (gaps and result.image.dtype.kind != "f")
        save(job, output, result.image, for_display(metadata) if preset else metadata, result.mask, alpha, workers)
    if maps is not None and result.maps:
        for name, picture in map_pictures(result.maps, importance):
            save(job, Path(maps, name), picture)
