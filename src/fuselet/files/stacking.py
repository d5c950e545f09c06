"""`stack`, from files to a file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fuselet.alignment.record import Alignment
from fuselet.engine.job import Result
from fuselet.errors import InputError
from fuselet.files.aligning import aligner_of
from fuselet.files.batch import Openers, Task, output_name, run_batch
from fuselet.files.listing import PathLike, Paths, as_paths, grouped, matching, one_position, open_sources
from fuselet.files.options import Options
from fuselet.files.route import run
from fuselet.files.saving import save
from fuselet.files.shoots import picked, stacks_in
from fuselet.formats.reading import open_images
from fuselet.formats.writing import TIFF, format_of
from fuselet.image import Array, Image
from fuselet.image.arrays import same_size
from fuselet.image.lazy import mapped
from fuselet.runtime.threads import Workers
from fuselet.stacking.heights import coloured
from fuselet.stacking.job import StackJob
from fuselet.stacking.strokes import is_numbered

Shown = Callable[[Array], Array]


class Outputs(NamedTuple):
    image: Path
    heights: Path | None
    confidence: Path | None

    @property
    def paths(self) -> list[Path]:
        return [path for path in self if path]


def stack(
    paths: Paths,
    output: PathLike,
    *,
    align: bool | Alignment = True,
    alignment: PathLike | None = None,
    reference: int | None = None,
    frames: slice | None = None,
    crop: bool = True,
    depth_map: PathLike | None = None,
    confidence: PathLike | None = None,
    retouch: PathLike | None = None,
    each: bool = False,
    **options: Any,
) -> Path:
    """Stack the frames in files, a folder, wildcards or a multi-page TIFF, and return the output's path.

    `frames` picks some, as from a list. A `depth_map` or `confidence` file
    is in floats if it is a TIFF, and otherwise a picture. `retouch` is a depth
    map that has been painted over, or the viewer's strokes.
    With `each`, the paths are folders of one stack each, or the folder that holds
    those, or a folder of stacks shot one after another, or files with several stage positions;
    the output is then a folder. `Options` has the rest.
    """
    given = Options(**options).with_settings()
    outputs = Outputs(Path(output), *(None if path is None else Path(path) for path in (depth_map, confidence)))
    if each and retouch:
        raise InputError("--retouch is for one stack, and cannot be used with --each")
    painted = None if retouch is None else open_images(Path(retouch))[0]
    if alignment and not align:
        raise InputError("alignment has no effect with --no-align; leave one out")
    aligner = aligner_of(align, alignment, reference)
    job = StackJob.of(
        given.rule,
        given.parameters,
        given.levels,
        align=aligner,
        crop=crop,
        maps=len(outputs.paths) > 1,
        retouch=painted,
    )
    if each:
        *folders, destination = given.reachable([*matching(as_paths(paths)), outputs.image])
        stacks = {name: partial(_opened, own, frames) for name, own in stacks_in(folders, destination).items()}
        _stack_each(job, dict(stacks), outputs._replace(image=destination), given)
    else:
        _stack_one(job, one_position(picked(open_sources(paths), frames)), outputs, given)
    return outputs.image


def _stack_one(job: StackJob, frames: list[Image], outputs: Outputs, options: Options) -> None:
    if len({str(path.resolve()).casefold() for path in outputs.paths}) < len(outputs.paths):
        raise InputError("the output, the depth map and the confidence map need different names")
    times = grouped(same_size(frames), "time")
    if len(times) > 1 and (job.retouch or any(format_of(path).dtypes for path in outputs.paths)):
        raise InputError(
            f"{frames[0].tags.path} holds {len(times)} time points, which need TIFF outputs, or Zarr, and no retouching"
        )
    z_step, painted = np.float32(frames[0].geometry.z_step or 1), [job.retouch.tags.path] if job.retouch else []
    # Time points must come out the same size.
    job = replace(job, crop=job.crop and len(times) == 1, retouch=job.retouch and _as_painted(job.retouch, z_step))
    run(job, times, outputs.paths, options, partial(_save_maps, outputs, len(times[0]), z_step, options), painted)


def _save_maps(
    outputs: Outputs, count: int, z_step: np.float32, options: Options, results: Sequence[Result], workers: Workers
) -> None:
    def save_map(path: Path | None, maps: list[Any], floats: Shown, picture: Shown) -> None:
        if path:
            shown = picture if format_of(path).dtypes else floats
            save(path, [replace(own, pixels=mapped(shown, own.pixels)) for own in maps], options, workers)

    heights, confidence = [own.heights for own in results], [own.confidence for own in results]
    save_map(outputs.heights, heights, lambda own: own * z_step, lambda own: coloured(own[..., 0], count))
    save_map(outputs.confidence, confidence, np.asarray, lambda own: np.rint(255 * own).astype(np.uint8))


def _as_painted(image: Image, z_step: np.float32) -> Image:
    """Frames' numbers, floats in frames, or else 8-bit colours with any alpha as a channel."""
    found = image.pixels.decode()
    if is_numbered(found.pixels):
        return replace(image, pixels=found.pixels)
    if found.dtype.kind == "f":
        return replace(image, pixels=found.pixels / z_step)
    pixels = found.pixels if found.mask is None else np.dstack([found.pixels, found.mask])
    return replace(image, pixels=(pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels)


def _opened(opener: Callable[[], list[Image]], frames: slice | None) -> list[Image]:
    return picked(opener(), frames)


def _stack_each(job: StackJob, stacks: Openers, outputs: Outputs, options: Options) -> None:
    def task(name: str, frames: list[Image]) -> Task:
        maps = (path and outputs.image / f"{name}_{path.name}" for path in outputs[1:])
        written = Outputs(outputs.image / output_name(name, frames, options.compression), *maps)
        return Task(job, written.paths, partial(_stack_one, job, frames, written))

    options.check_encoding(outputs.image, [TIFF, *(format_of(path) for path in outputs.paths[1:])])
    run_batch(task, stacks, outputs.image, options)
