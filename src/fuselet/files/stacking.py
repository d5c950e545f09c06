"""`stack`, from files to a file."""

import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Unpack

import numpy as np

from fuselet.errors import InputError
from fuselet.files.batch import output_name, require_folders, run_batch
from fuselet.files.destination import write_text
from fuselet.files.fitting import fitting_depth
from fuselet.files.listing import PathLike, Paths, as_paths, entries, pictures_in
from fuselet.files.loading import (
    WORKING_BYTES,
    decode,
    inherited,
    must_use_windows,
    open_lazily,
    require_same_calibration,
    source_paths,
)
from fuselet.files.options import Job, Options
from fuselet.files.saving import save
from fuselet.formats.frame import Frame, Metadata
from fuselet.formats.grids import cropped
from fuselet.formats.reading import open_frames, open_together
from fuselet.formats.writing import TIFF, format_of
from fuselet.jobs.pictures import Picture, require_same_size
from fuselet.jobs.stacks.depth import coloured
from fuselet.jobs.stacks.stacking import DEFAULT_RULE, HELD_BYTES, Stack, Stacked
from fuselet.rules.focus import Focus
from fuselet.rules.rule import Rule
from fuselet.runtime.lazy import Pixels, in_memory, mapped
from fuselet.runtime.threads import Workers

SURVEY_BYTES = 3  # per pixel of a frame that is being measured

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    output: Path
    depth_map: Path | None
    confidence: Path | None
    retouch: Path | None
    align: bool
    crop: bool

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.output, self.depth_map, self.confidence) if path]


def stack(
    paths: Paths,
    output: PathLike,
    *,
    align: bool = True,
    crop: bool = True,
    depth_map: PathLike | None = None,
    confidence: PathLike | None = None,
    retouch: PathLike | None = None,
    each: bool = False,
    **options: Unpack[Options],
) -> Path:
    """Stack the frames in files, a folder, wildcards or a multi-page TIFF, and return the output's path.

    A `depth_map` or `confidence` file is in floats if it is a TIFF, and otherwise a picture. `retouch` is a depth
    map that has been painted over. With `each`, the paths are folders of one stack each, or the folder that holds
    those, and the output is a folder.
    """
    depth_path, confidence_path, retouch_path = (
        None if path is None else Path(path) for path in (depth_map, confidence, retouch)
    )
    job, request = Job(**options), Request(Path(output), depth_path, confidence_path, retouch_path, align, crop)
    if each:
        _stack_each(job, job.reachable(as_paths(paths)), replace(request, output=job.reachable([request.output])[0]))
    else:
        _stack_one(job, source_paths(paths), request)
    return request.output


def _stack_one(job: Job, sources: list[Path], request: Request) -> None:
    rule, _ = job.method(DEFAULT_RULE)
    frames = open_together(sources)
    if len({path.resolve() for path in request.outputs}) < len(request.outputs):
        raise InputError("the output, the depth map and the confidence map need different names")
    for path in request.outputs:
        job.check(path, sources + ([request.retouch] if request.retouch else []))
    for frame in frames:
        require_same_size(frame.name, frame.shape, frames[0].name, frames[0].shape)
    require_same_calibration(frames)
    times = [
        list(group) for _, group in groupby(sorted(frames, key=lambda frame: frame.time), lambda frame: frame.time)
    ]
    if len(times) > 1 and (request.retouch or any(format_of(path) is not TIFF for path in request.outputs)):
        raise InputError(
            f"{sources[0]} holds {len(times)} time points, which need TIFF outputs and cannot be retouched"
        )
    z_step = frames[0].metadata.microscopy.z_step if frames[0].metadata.microscopy else None
    painted = _painted(request.retouch, z_step) if request.retouch else None
    results = []
    with job.working() as workers:
        windowed = _needs_windows(times[0], rule, workers, job.memory)
        for group in times:
            read = partial(_read, group, workers if windowed else None)
            # Time points must come out the same size.
            found = Stack(read, len(group), rule, request.align, request.crop and len(times) == 1, workers)
            digests, order = found.survey.digests, [len(group) // 2, *range(len(group))]
            metadata = inherited([group[k] for k in order], [digests[k].is_grey for k in order], group[0].channels)
            gaps, shape = all(digest.present is not None for digest in digests), (*found.shape, group[0].channels)
            depth = fitting_depth(
                request.output, format_of(request.output), shape, found.target, gaps, metadata, job.depth
            )
            result = found.finish(depth, len(request.outputs) > 1, painted)
            results.append(
                result if len(times) == 1 else replace(result, image=in_memory(result.image, workers), mask=None)
            )
        microscopy = metadata.microscopy and replace(metadata.microscopy, times=len(times))
        metadata = replace(cropped(metadata, result.window), microscopy=microscopy)
        alpha = any(digest.extremes.has_alpha for digest in digests) or (gaps and result.image.dtype.kind != "f")
        save(job, request.output, _over_time([own.image for own in results]), metadata, results[0].mask, alpha, workers)
    _save_maps(job, request, results, len(times[0]), z_step, metadata)


def _needs_windows(frames: Sequence[Frame], rule: Rule, workers: Workers, memory: str | int | None) -> bool:
    total = len(frames) * frames[0].bytes
    if not isinstance(rule, Focus):  # all frames are fused at once, and each is also held warped and filled
        return must_use_windows(frames, workers, memory, SURVEY_BYTES + WORKING_BYTES, 2 * total)
    # A mean in floats for each sample, and its weight.
    sums = 4 * (frames[0].channels + 1) * math.prod(frames[0].shape) * (total > HELD_BYTES)
    return must_use_windows(frames[:3], workers, memory, SURVEY_BYTES, sums)


def _read(frames: Sequence[Frame], windowed_by: Workers | None, index: int) -> Picture:
    # Reading already runs on the threads, so it may hand work to a cluster but not to them.
    return (
        decode(frames[index])
        if windowed_by is None
        else open_lazily(frames[index], windowed_by if windowed_by.is_cluster else Workers(1))
    )


def _over_time(images: Sequence[Pixels]) -> Pixels:
    return images[0] if len(images) == 1 else np.vstack([in_memory(image) for image in images])


def _save_maps(
    job: Job, request: Request, results: list[Stacked], count: int, z_step: float | None, metadata: Metadata
) -> None:
    geometry = Metadata(dpi=metadata.dpi, microscopy=metadata.microscopy and replace(metadata.microscopy, channels={}))
    if path := request.depth_map:
        shown = (
            (lambda own: own * np.float32(z_step or 1))
            if format_of(path) is TIFF
            else lambda own: coloured(own[..., 0], count)
        )
        save(job, path, mapped(shown, _over_time([result.depth for result in results])), geometry)
    if path := request.confidence:
        shown = (lambda own: own) if format_of(path) is TIFF else lambda own: np.rint(255 * own).astype(np.uint8)
        save(job, path, mapped(shown, _over_time([result.confidence for result in results])), geometry)


def _painted(path: Path, z_step: float | None) -> Picture:
    pixels, mask = open_frames(path)[0].decode()
    if pixels.dtype.kind == "f":
        return Picture(pixels / np.float32(z_step or 1), str(path))
    pixels = pixels if mask is None else np.dstack([pixels, mask])
    return Picture((pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels, str(path))


def _stack_each(job: Job, given: list[Path], request: Request) -> None:
    require_folders(given, request.output, 1)
    if request.retouch:
        raise InputError("--retouch is for one stack, and cannot be used with --each")
    inner = [path for path in entries(given[0]) if path.is_dir() and path.resolve() != request.output.resolve()]
    folders = inner if len(given) == 1 and inner and not _has_frames(given[0]) else given
    folders = [folder for folder in folders if folder.resolve() != request.output.resolve()] or folders
    named = {folder.resolve().name: folder for folder in folders}
    if len(named) < len(folders):
        raise InputError("two of the folders have the same name, and their results would too; rename one")
    method = job.method(DEFAULT_RULE)

    def one(job: Job, name: str) -> None:
        sources = source_paths(named[name])
        maps = [path and request.output / f"{name}_{path.name}" for path in (request.depth_map, request.confidence)]
        own = replace(
            request, output=request.output / output_name(name, sources), depth_map=maps[0], confidence=maps[1]
        )
        settings = version("fuselet"), method, request.align, request.crop, job.depth, job.quality, job.compression
        record = request.output / f".{name}.fuselet"
        if record.is_file() and record.read_text() == _fingerprint(settings, sources + own.outputs):
            logger.info("%s is unchanged, and is skipped", name)
            return
        _stack_one(job, sources, own)
        write_text(record, [_fingerprint(settings, sources + own.outputs)], overwrite=True)

    run_batch(one, job, list(named))


def _has_frames(folder: Path) -> bool:
    """Earlier results lying beside the stacks' folders are not frames."""
    return any(not open_frames(path)[0].metadata.is_output for path in pictures_in(folder))


def _fingerprint(settings: object, paths: Sequence[Path]) -> str:
    states = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None for path in paths]
    return hashlib.sha256(ascii((settings, states)).encode()).hexdigest()
