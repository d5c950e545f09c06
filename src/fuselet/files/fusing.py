"""`fuse` and `enhance`, from files to a file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fuselet.alignment.record import Alignment
from fuselet.engine.job import Job
from fuselet.errors import InputError
from fuselet.files.aligning import aligner_of
from fuselet.files.batch import SMALL_JOB, Task, matched_by_name, output_name, run_batch
from fuselet.files.listing import PathLike, Paths, as_paths, files_of, matching, one_position, open_sources
from fuselet.files.map_pictures import map_paths, save_maps
from fuselet.files.options import Options
from fuselet.files.planning import load_whole
from fuselet.files.route import run
from fuselet.files.scan_listing import open_scans
from fuselet.files.scans import Showing, as_pictures, require_one_place
from fuselet.files.thermal_cameras import pairs_in, unpacked
from fuselet.files.videos import fuse_videos
from fuselet.files.volumes import fuse_volumes, is_picture
from fuselet.formats.reading import as_one_job, is_video
from fuselet.fusion.catalogue import enhancement_method, fusion_method
from fuselet.fusion.job import FusionJob
from fuselet.fusion.stream import VideoJob
from fuselet.image import Image


def fuse(
    paths: Paths,
    output: PathLike,
    *,
    preset: str | None = None,
    maps: PathLike | None = None,
    align: bool | Alignment = False,
    alignment: PathLike | None = None,
    reference: int | None = None,
    each: bool = False,
    sequence: bool = False,
    fps: float | None = None,
    window: Sequence[float] | None = None,
    modalities: Sequence[str] | None = None,
    series: Sequence[int] | None = None,
    **options: Any,
) -> Path:
    """Fuse the pictures in files, a folder or wildcards, and return the output's path.

    `maps` is a folder for pictures of the weights. With `each`, the paths are folders whose pictures are paired
    by name, or with the thermal preset one camera's folder,
    and the output is a folder. Videos give a video or a folder of frames, and so with `sequence` do
    folders, each a run of frames at `fps`, by default 25. `alignment` is a saved one's file. `Options` has the rest.

    The medical preset also takes DICOM series and NIfTI volumes. `window` is CT's centre and width, `modalities` says
    what each source is, and `series` picks by number from a folder that has several.
    """
    given, paths, output = Options(**options).with_settings(), as_paths(paths), Path(output)
    showing, is_moving = Showing(window, modalities), _is_video(paths, sequence, fps, each or maps is not None)
    method, is_medical = fusion_method(given.rule, preset, given.parameters), preset == "medical" and not is_moving
    if (window or modalities or series) and not is_medical:
        raise InputError("--window, --modalities and --series are for --preset medical, on stills and volumes")
    scans, is_volume = open_scans(paths, series, each) if is_medical else [], each or not is_picture(output)
    if (align or alignment) and not is_volume and all(len(own.grid.levels) == 1 for own in scans):
        scans = []  # lone slices are aligned as pictures
    aligner = aligner_of(align, alignment, None if scans else reference)
    job = FusionJob(method, given.levels, aligner, maps is not None)

    def as_shot(images: list[Image]) -> tuple[FusionJob, list[Image]]:
        if each and is_medical and not job.align and (scans := open_scans(files_of(images), None)):
            return job, as_pictures(scans, showing, False, None, given)
        if not job.align:
            require_one_place(images)
        images = showing.on_pictures(images)
        images, own = unpacked(images, aligner) if preset == "thermal" else (images, aligner)
        return replace(job, align=own), images

    def task(name: str, images: list[Image]) -> Task:
        path, folder = destination / output_name(name, images, given.compression), Path(maps, name) if maps else None
        outputs = [path, *(map_paths(folder)[:1] if folder else ())]
        return Task(job, outputs, lambda options: _fuse_stills(*as_shot(images), path, folder, options))

    if scans and is_volume:
        fuse_volumes(job, scans, output, showing, reference, given, each)
    elif scans:
        pictures = as_pictures(scans, showing, bool(aligner), reference, given)
        _fuse_stills(replace(job, align=None), pictures, output, maps, given)
    elif is_moving:
        if len(paths) < 2:
            raise InputError("give two or more videos, or folders of frames, to fuse")
        fuse_videos(VideoJob(job), paths, output, given, sequence, fps)
    elif each:
        *folders, destination = given.reachable([*matching(paths), output])
        given.refuse("quality", "with --each, whose outputs are lossless")
        maps = maps and given.reachable([Path(maps)])[0]
        is_flight = preset == "thermal" and len(folders) == 1 and folders[0].is_dir()
        openers = pairs_in(folders[0], destination) if is_flight else matched_by_name(folders, destination)
        run_batch(task, openers, destination, given, SMALL_JOB)
    else:
        _fuse_stills(*as_shot(one_position(open_sources(paths))), output, maps, given)
    return output


def enhance(
    foreground: PathLike,
    background: Paths,
    output: PathLike,
    *,
    align: bool | Alignment = False,
    alignment: PathLike | None = None,
    reference: int | None = None,
    maps: PathLike | None = None,
    sequence: bool = False,
    fps: float | None = None,
    **options: Any,
) -> Path:
    """Put a night picture or video in the context of day pictures of the same view, and return the output's path."""
    given, output = Options(**options).with_settings(), Path(output)
    aligner = aligner_of(align, alignment, reference)
    job = FusionJob(enhancement_method(given.rule, given.parameters), given.levels, aligner, maps is not None)
    backgrounds = [image for path in as_paths(background) for image in open_sources(path)]
    if _is_video([Path(foreground)], sequence, fps, maps is not None):
        video_job = VideoJob(job, load_whole(as_one_job(backgrounds), given.workers, given.memory))
        fuse_videos(video_job, [Path(foreground)], output, given, sequence, fps, backgrounds)
    elif len(images := open_sources(foreground)) > 1:
        raise InputError(
            f"{foreground} holds several pictures; give one, or pass --sequence if they are a video's frames"
        )
    else:
        images = as_one_job(images + backgrounds)
        _run(job.for_sizes_of(images), images, output, maps, given, importance=True)
    return output


def _is_video(paths: Sequence[Path], sequence: bool, fps: float | None, for_stills: bool) -> bool:
    found = sequence or any(map(is_video, paths))
    if found and for_stills:
        raise InputError("--each and --maps are for still pictures, not for videos or --sequence")
    if fps is not None and not sequence:
        raise InputError("fps has no effect without --sequence, since videos keep their own; leave it out")
    return found


def _fuse_stills(job: Job, images: list[Image], output: Path, maps: PathLike | None, options: Options) -> None:
    if later := [image.tags.path for image in images if image.geometry.time]:
        raise InputError(f"{later[0]} holds several time points; use fuselet stack, which takes each by itself")
    if len(images) < 2:
        raise InputError(f"{images[0].name} is only one picture; give two or more to fuse")
    _run(job, images, output, maps, options)


def _run(
    job: Job, images: list[Image], output: Path, maps: PathLike | None, options: Options, importance: bool = False
) -> None:
    if maps is None:
        run(job, [images], [output], options)
    else:
        run(
            job,
            [images],
            [output, *map_paths(Path(maps))],
            options,
            partial(save_maps, Path(maps), importance, options),
        )
