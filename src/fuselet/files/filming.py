"""Run a stream over footage, into a video or a folder of frames."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

from fuselet.errors import InputError, from_extra
from fuselet.files.destination import atomic, check_destination
from fuselet.files.fitting import fitting_depth
from fuselet.files.footage import Footage, open_footage, paired
from fuselet.files.listing import entries
from fuselet.files.options import Job
from fuselet.files.saving import save
from fuselet.formats.frame import Metadata
from fuselet.formats.video_writing import CODECS, VideoWriter
from fuselet.formats.writing import FORMATS, PNG, TIFF, Encoding
from fuselet.jobs.stream import Stream
from fuselet.runtime import progress
from fuselet.runtime.lazy import with_channels
from fuselet.runtime.threads import read_ahead
from fuselet.runtime.types import Array

Write = Callable[[Array, Fraction], None]

logger = logging.getLogger(__name__)


def film(
    stream: Stream,
    job: Job,
    paths: Sequence[Path],
    output: Path,
    sequence: bool,
    fps: float,
    others: Sequence[Path] = (),
) -> None:
    """`others` are further sources, which must not be overwritten either."""
    if not 0.001 <= fps <= 10_000:
        raise InputError(f"fps must be from 0.001 to 10000, not {fps!r}")
    Encoding(job.quality)
    sources = [open_footage(path, Fraction(fps).limit_denominator(1001), sequence) for path in paths]
    leader = max(sources, key=lambda source: source.rate)
    if not leader.rate:
        raise InputError("no source is a video or a run of frames")
    codec, files = CODECS.get(output.suffix.lower()), [*others, *(file for source in sources for file in source.files)]
    if not codec and output.suffix.lower() in (*FORMATS, ".avi", ".gif"):
        raise InputError(f"cannot write a video to {output}; name a folder, or end the name with {', '.join(CODECS)}")
    total = round(leader.duration * leader.rate) if leader.duration else None
    sink = _video(job, output, sources, leader, files) if codec else _folder(job, output, leader, files)
    with sink as write, ThreadPoolExecutor(1) as encoder:
        writing: Future[None] | None = None
        depth: list[int | None] = []
        for time, pictures in progress.track(read_ahead(paired(sources, leader)), "frames", total):
            recipe = stream.recipe(pictures)
            kind = codec.format if codec else TIFF
            depth = depth or [
                fitting_depth(output, kind, recipe.shape, recipe.prepared.target, False, Metadata(), job.depth)
            ]
            fused = stream.render(recipe, depth[0])
            if writing:
                writing.result()
            writing = encoder.submit(write, fused, time)
        if writing:
            writing.result()


@contextmanager
def _video(
    job: Job, output: Path, sources: Sequence[Footage], leader: Footage, files: Sequence[Path]
) -> Iterator[Write]:
    from_extra("av", "video", f"{output}, a video,")
    check_destination(output, job.overwrite, files)
    clips = [source.clip for source in sources if source.clip]
    sound = next((clip for clip in clips if clip.has_audio), None)
    # The colours come from the last source, as a rule: infrared is named first.
    colour = next((clip.colour for clip in reversed(clips) if clip.colour), {})
    with atomic(output, job.overwrite) as hidden:
        writer = VideoWriter(hidden, leader.rate, colour, sound, job.quality)
        try:
            yield writer.write
        except BaseException:
            writer.close()
            if writer.count:
                names = (output.with_suffix(f".partial{number or ''}{output.suffix}") for number in count())
                kept = hidden.rename(next(name for name in names if not name.exists()))
                logger.warning("the first %.2f s are kept in %s", writer.end, kept)
            raise
        writer.close()


@contextmanager
def _folder(job: Job, output: Path, leader: Footage, files: Sequence[Path]) -> Iterator[Write]:
    if output.exists() and any(output.samefile(folder) for folder in {file.parent for file in files}):
        raise InputError(f"{output} holds sources; choose another folder")
    if output.is_dir() and entries(output) and not job.overwrite:
        raise InputError(f"{output} is not empty; choose another folder, or pass --overwrite")
    check_destination(output / "000001.png", job.overwrite)
    stems = [file.stem for file in leader.files]
    keeps_names = not leader.clip and len(set(stems)) == round((leader.duration or 0) * leader.rate)
    names = iter(stems) if keeps_names else (f"{number:06d}" for number in count(1))

    def write(pixels: Array, _time: Fraction) -> None:
        ordinary = PNG.holds(pixels.dtype, with_channels(pixels).shape[2])
        save(job, output / f"{next(names)}.{'png' if ordinary else 'tif'}", pixels)

    yield write
