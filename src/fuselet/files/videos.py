"""Run a job on each frame of some footage, into a video or a folder of frames."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path

from fuselet.engine.job import Job
from fuselet.errors import InputError, from_extra
from fuselet.files.batch import output_name
from fuselet.files.destination import atomic, check_destination
from fuselet.files.footage import Footage, open_footage, paired
from fuselet.files.listing import entries
from fuselet.files.options import Options
from fuselet.files.route import fitted
from fuselet.files.saving import save
from fuselet.formats.video_writing import CODECS, VideoWriter
from fuselet.formats.writing import FORMATS, TIFF, format_of
from fuselet.image import Array, Geometry, Image
from fuselet.image.lazy import in_memory
from fuselet.image.units import at_bits
from fuselet.runtime import progress
from fuselet.runtime.threads import read_ahead

Write = Callable[[Array, Fraction], None]

logger = logging.getLogger(__name__)


def fuse_videos(
    job: Job, paths: Sequence[Path], output: Path, options: Options, sequence: bool, fps: float | None,
    others: Sequence[Image] = (),
) -> None:  # fmt: skip
    """`others` are further sources, which must not be overwritten either."""
    options.refuse("scheduler", "on video, whose frames depend on one another")
    if fps is not None and not 0.001 <= fps <= 10_000:
        raise InputError(f"fps must be from 0.001 to 10000, not {fps!r}")
    sources = [open_footage(path, Fraction(fps or 25).limit_denominator(1001), sequence) for path in paths]
    if sequence and not any(source.rate and not source.clip for source in sources):
        raise InputError("--sequence has no effect, since no source is a run of frames; leave it out")
    leader = max(sources, key=lambda source: source.rate)
    codec = CODECS.get(output.suffix.lower())
    files = [*(image.tags.path for image in others), *(file for source in sources for file in source.files)]
    if not codec and output.suffix.lower() in (*FORMATS, ".avi", ".gif"):
        raise InputError(f"cannot write a video to {output}; name a folder, or end the name with {', '.join(CODECS)}")
    total = round(leader.duration * leader.rate) if leader.duration else None
    sink = _video(options, output, sources, leader, files) if codec else _folder(options, output, leader, files)
    bits: list[int | None] = []

    def convert(blank: Image) -> Image:
        """The first frame sets the type."""
        if not bits:
            bare = replace(blank, mask=None, geometry=Geometry())
            dtype = fitted(output, codec.format if codec else TIFF, options.depth, bare).dtype
            bits.append(options.depth if dtype == blank.dtype else 8 * dtype.itemsize)
        return at_bits(blank, bits[0])

    with sink as write, ThreadPoolExecutor(1) as encoder, options.working() as workers:
        writing: Future[None] | None = None
        for time, images in progress.track(read_ahead(paired(sources, leader)), "frames", total):
            fused = in_memory(job(images, workers, convert).image.pixels, workers)
            if writing:
                writing.result()
            writing = encoder.submit(write, fused, time)
        if writing:
            writing.result()


@contextmanager
def _video(
    options: Options, output: Path, sources: Sequence[Footage], leader: Footage, files: Sequence[Path]
) -> Iterator[Write]:
    from_extra("av", "video", f"{output}, a video,")
    check_destination(output, options.overwrite, files)
    encoding = options.check_encoding(output, [CODECS[output.suffix.lower()].format])
    clips = [source.clip for source in sources if source.clip]
    sound = next((clip for clip in clips if clip.has_audio), None)
    # The colours come from the last source, as a rule: infrared is named first.
    colour = next((clip.colour for clip in reversed(clips) if clip.colour), {})
    with atomic(output, options.overwrite) as hidden:
        writer = VideoWriter(hidden, leader.rate, colour, sound, encoding.quality)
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
def _folder(options: Options, output: Path, leader: Footage, files: Sequence[Path]) -> Iterator[Write]:
    if output.exists() and any(output.samefile(folder) for folder in {file.parent for file in files}):
        raise InputError(f"{output} holds sources; choose another folder")
    if output.is_dir() and entries(output) and not options.overwrite:
        raise InputError(f"{output} is not empty; choose another folder, or pass --overwrite")
    check_destination(output / "000001.png", options.overwrite)
    stems = [file.stem for file in leader.files]
    keeps_names = not leader.clip and len(set(stems)) == round((leader.duration or 0) * leader.rate)
    names = iter(stems) if keeps_names else (f"{number:06d}" for number in count(1))

    def write(pixels: Array, _time: Fraction) -> None:
        path = output / output_name(next(names), [Image(pixels)])
        options.check_encoding(path, [format_of(path)])
        save(path, [Image(pixels)], options)

    yield write
