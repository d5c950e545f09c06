"""Run a job on each frame of some footage, into a video or a folder of frames."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count
from pathlib import Path

from fuselet.errors import InputError, from_extra
from fuselet.files.destination import atomic, check_destination
from fuselet.files.footage import Footage, open_footage, paired
from fuselet.files.frame_folders import Write, frame_folder
from fuselet.files.options import Options
from fuselet.files.planning import require_room_for_video
from fuselet.files.route import fitted
from fuselet.files.video_display import on_one_display
from fuselet.formats.video_frames import Display
from fuselet.formats.video_writing import CODECS, VideoWriter
from fuselet.formats.writing import FORMATS, TIFF, Format
from fuselet.fusion.stream import VideoJob
from fuselet.image import Geometry, Image, Units
from fuselet.image.lazy import in_memory
from fuselet.image.units import at_bits
from fuselet.runtime import progress
from fuselet.runtime.threads import read_ahead

FEW_PIXELS = 400_000  # such frames go faster with one thread each to decode, plan and finish than with shared tiles

logger = logging.getLogger(__name__)


def fuse_videos(
    job: VideoJob, paths: Sequence[Path], output: Path, options: Options, sequence: bool, fps: float | None,
    others: Sequence[Image] = (),
) -> None:  # fmt: skip
    """`others` are further sources, which must not be overwritten either."""
    options.refuse("scheduler", "on video, whose frames depend on one another")
    if fps is not None and not 0.001 <= fps <= 10_000:
        raise InputError(f"fps must be from 0.001 to 10000, not {fps!r}")
    opened = partial(open_footage, paths, Fraction(fps or 25).limit_denominator(1001), sequence)
    sources: Sequence[Footage] = opened()
    if sequence and not any(source.rate and not source.clip for source in sources):
        raise InputError("--sequence has no effect, since no source is a run of frames; leave it out")
    sources, display = on_one_display(sources, others)
    sources, firsts = zip(*(source.with_first_frame() for source in sources), strict=True)
    job.expect(firsts)
    require_room_for_video(job.each_frame, [*firsts, *others], options)
    is_small = max(math.prod(own.shape) for own in firsts) < FEW_PIXELS
    del firsts
    leader = max(sources, key=lambda source: source.rate)
    codec = CODECS.get(output.suffix.lower())
    files = [*(image.tags.path for image in others), *(file for source in sources for file in source.files)]
    if not codec and output.suffix.lower() in (*FORMATS, ".avi", ".gif"):
        raise InputError(f"cannot write a video to {output}; name a folder, or end the name with {', '.join(CODECS)}")
    total = round(leader.duration * leader.rate) if leader.duration else None
    sink = (
        _video(options, output, sources, leader, files, display)
        if codec
        else frame_folder(options, output, leader, files, display.sample_aspect_ratio)
    )
    forms = [source.clip.form for source in sources if source.clip]
    is_full_scale = any(form.is_full_scale and form.dtype == "uint16" for form in forms)
    convert = _Converter(output, codec.format if codec else TIFF, options.depth, is_full_scale)
    with sink as write, options.working(1 if is_small else None) as workers, ThreadPoolExecutor(1) as encoder:
        job.calibrate(_again(opened, others), workers)

        def made(image: Image) -> Image:
            return replace(image, pixels=in_memory(image.pixels, workers), mask=in_memory(image.mask, workers))

        writing: Future[None] | None = None
        for time, images in progress.track(read_ahead(paired(sources, leader)), "frames", total):
            fused = job(images, workers, convert).image
            if others:  # the next frame's plan writes over what a background's tiles need
                fused = made(fused)
            if writing:
                writing.result()
            writing = encoder.submit(lambda image, at: write(made(image), at), fused, time)
        if writing:
            writing.result()


def _again(opened: Callable[[], Sequence[Footage]], others: Sequence[Image]) -> Iterator[list[Image]]:
    sources = on_one_display(opened(), others)[0]
    for _, images in paired(sources, max(sources, key=lambda source: source.rate), warns=False):
        yield images


class _Converter:
    """Gives each frame's blank the type that the first one's has, on a scale that does not flicker."""

    def __init__(self, output: Path, kind: Format, bits: int | None, is_full_scale: bool) -> None:
        """`is_full_scale` is for 10-bit video and the like, which is not a sensor's counts however dark it is."""
        self._output, self._kind, self._bits, self._is_first = output, kind, bits, True
        self._seen = [0.0, 65535.0] if is_full_scale else []
        if is_full_scale and kind.is_lossy and not bits:  # the encoder rounds it once, and may keep ten bits
            self._kind = replace(kind, dtypes=("uint8", "uint16"))

    def __call__(self, blank: Image) -> Image:
        units = blank.meaning.units
        ends = [*self._seen, units.black, units.white]
        self._seen = [min(ends), max(ends)]
        widest = blank.with_meaning(units=Units(*self._seen))
        if self._is_first:
            dtype = fitted(self._output, self._kind, self._bits, replace(widest, mask=None, geometry=Geometry())).dtype
            self._bits, self._is_first = self._bits if dtype == blank.dtype else 8 * dtype.itemsize, False
        if self._bits is None:
            return blank
        converted = at_bits(widest, self._bits)
        return converted.with_meaning(units=units.times(converted.meaning.units.span / widest.meaning.units.span))


@contextmanager
def _video(
    options: Options, output: Path, sources: Sequence[Footage], leader: Footage, files: Sequence[Path], display: Display
) -> Iterator[Write]:
    from_extra("av", "video", f"{output}, a video,")
    check_destination(output, options.overwrite, files)
    encoding = options.check_encoding(output, [CODECS[output.suffix.lower()].format])
    clips = [source.clip for source in sources if source.clip]
    sound = next((clip for clip in clips if clip.has_audio), None)
    with atomic(output, options.overwrite) as hidden:
        writer = VideoWriter(hidden, output, leader.rate, display, sound, encoding.quality)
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
