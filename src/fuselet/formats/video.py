"""Reading video, through PyAV."""

import errno
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats.common import decoding, in_file
from fuselet.formats.video_damage import BROADCASTS, Inspector, stated_end
from fuselet.formats.video_frames import Display, Form, as_fraction, square_shape, squared
from fuselet.formats.video_times import Clock
from fuselet.image import Image, Stored
from fuselet.image.arrays import as_image
from fuselet.runtime.limits import check_size

SIGNATURE = b"|".join(
    [
        rb"....(ftyp(?!crx )|moov|mdat|wide|free|skip)",  # MP4, QuickTime
        rb"\x1a\x45\xdf\xa3|RIFF....AVI[ X]|FLV\x01|OggS|DKIF|YUV4MPEG2|nut/multimedia|\.RMF|DHAV",
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11|\x06\x0e\x2b\x34\x02\x05\x01\x01|\x1f\x07\x00[\x3f\xbf]",  # ASF, MXF, DV
        rb"(....)?G.{187}(....)?G",  # transport streams
        rb"\x00{2,3}\x01[\x06\x09\x27\x47\x67\x40\x46\xb0\xb3\xba]",  # bare H.264, H.265 and MPEG; program streams
    ]
)
UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP)
ATTACHED_PICTURE = 1 << 10


@dataclass(frozen=True)
class Clip:
    path: Path
    rate: Fraction
    duration: float | None
    """If its file states one."""
    start: Fraction
    """The time of its first frame in its file, in seconds."""
    form: Form
    has_audio: bool

    def image(self, frame: Any) -> Image:
        own = Display(frame.color_primaries, frame.color_trc)
        if own.is_tagged and own.cicp != self.form.display.cicp and not frame.format.name.startswith("xyz"):
            raise InputError(f"{self.path} changes its colour primaries or transfer curve midway; cut it there")
        with _reading(self.path, f"pixel format ({frame.format.name}) with colour matrix {frame.colorspace}"):
            image = self.form.image(frame)
        return as_image(image, str(self.path))


def opened(path: Path, mode: str = "r", **options: Any) -> Any:
    # Only files: a playlist in disguise must not make FFmpeg fetch anything.
    allowed = {"protocol_whitelist": "file"} if mode == "r" else {}
    return from_extra("av", "video", f"{path}, a video,").open(str(path.absolute()), mode, options=allowed | options)


def open_clip(path: Path) -> Clip:
    with _reading(path), opened(path) as file:
        stream = _pictures_in(path, file)
        clock = _clock_of(stream)
        _, first = next(_decoded(path, stream, clock))
        form = Form.of(first, stream)
        check_size(path, square_shape(form.shape, form.display.sample_aspect_ratio))
        end = stated_end(stream)
        duration = float(end - clock.origin) if end else None
        return Clip(path, _rate_of(stream), duration, clock.origin, form, bool(file.streams.audio))


def timed_frames(clip: Clip) -> Iterator[tuple[Fraction, Any]]:
    """Seconds from the start, and the frame as it was decoded."""
    with _reading(clip.path), opened(clip.path) as file:
        stream = _pictures_in(clip.path, file)
        yield from _decoded(clip.path, stream, _clock_of(stream))


def open_images(path: Path) -> list[Image]:
    """A video as a stack's frames, in square pixels."""
    clip = open_clip(path)
    with _reading(path), opened(path) as file:
        stream = _pictures_in(path, file)
        count = sum(packet.size > 0 and not packet.is_discard for packet in file.demux(stream))
        codec = stream.codec_context.codec
        is_exact = file.format.name.startswith("mov,") or codec.intra_only or codec.name == "ffv1"
    check_size(path, (1, 1), count)
    if not is_exact:  # a packet need not give a frame
        count = sum(1 for _ in timed_frames(clip))
    form, cursor = clip.form, _Cursor(clip)
    shape = (*square_shape(form.shape, form.display.sample_aspect_ratio), 1 if form.is_grey else 3)
    frames = (Stored(shape, np.dtype(form.dtype), partial(cursor.read, k)) for k in range(count))
    return [in_file(path, pixels, k, meaning=form.meaning) for k, pixels in enumerate(frames)]


class _Cursor:
    """Frames by number. Asked for nearly in order, each is decoded once."""

    def __init__(self, clip: Clip) -> None:
        self._clip, self._lock = clip, threading.Lock()
        self._frames, self._next = timed_frames(clip), 0
        self._recent: dict[int, Any] = {}

    def read(self, index: int) -> Image:
        with self._lock:
            if index < self._next and index not in self._recent:
                self._frames, self._next = timed_frames(self._clip), 0
            while index not in self._recent:
                if (found := next(self._frames, None)) is None:
                    raise InputError(f"{self._clip.path} is truncated or damaged at frame {index + 1}")
                self._recent = {number: frame for number, frame in self._recent.items() if 0 < self._next - number < 16}
                self._recent[self._next] = found[1]
                self._next += 1
            image = squared(self._clip.image(self._recent[index]), self._clip.form.display.sample_aspect_ratio)
        return Image(image.pixels, image.mask)


@contextmanager
def _reading(path: Path, feature: str = "feature of its format") -> Iterator[None]:
    """Tell what FFmpeg cannot do from damage."""
    av = from_extra("av", "video", f"{path}, a video,")
    with decoding(path):
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            if not _is_unsupported(error):
                raise
            raise InputError(f"{path} uses a {feature} that is not supported; convert the video") from error


def _is_unsupported(error: Any) -> bool:
    import av

    return isinstance(error, av.error.PatchWelcomeError | av.error.DecoderNotFoundError) or error.errno in UNSUPPORTED


def _pictures_in(path: Path, file: Any) -> Any:
    """The first stream of them that is not a cover."""
    stream = next((own for own in file.streams.video if not own.disposition & ATTACHED_PICTURE), None)
    if stream is None:
        raise InputError(f"{path} holds no pictures" + ", only sound and no video" * bool(file.streams.audio))
    context = stream.codec_context
    if context is None:
        raise InputError(f"{path} uses an unknown or unsupported video codec; convert it to H.264 or FFV1")
    check_size(path, (context.height, context.width))
    if context.name == "h264":
        # It marks damaged frames itself, but on one thread only. To "explode" would refuse cameras' odd side notes.
        context.thread_count = 1
    else:
        context.options = {"err_detect": "crccheck+explode"}
    return stream


def _rate_of(stream: Any) -> Fraction:
    # A bare stream's average is FFmpeg's default, whatever its headers say.
    rates = stream.average_rate, stream.guessed_rate
    return next(filter(None, map(as_fraction, rates[::-1] if stream.start_time is None else rates)), Fraction(25))


def _clock_of(stream: Any) -> Clock:
    return Clock(as_fraction(stream.time_base), 1 / _rate_of(stream), stream.container.format.name in BROADCASTS)


def _decoded(path: Path, stream: Any, clock: Clock) -> Iterator[tuple[Fraction, Any]]:
    import av

    time, inspector = None, Inspector(path, stream, _rate_of(stream))
    for packet in stream.container.demux(stream):
        clock.note(packet)
        try:
            frames = packet.decode()
        except av.FFmpegError as error:
            if isinstance(error, MemoryError) or _is_unsupported(error):
                raise
            frames = None
        if (good := inspector.passed(packet, frames)) is None:
            break
        for frame in good:
            yield (time := clock.time_of(frame)), frame
    else:
        if time is not None and not inspector.is_cut_off():
            return
    raise InputError(f"{path} is truncated or damaged at {float(time or 0):.2f} s")
