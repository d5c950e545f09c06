"""Reading video, through PyAV."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats.common import decoding, in_file
from fuselet.image import Array, Image, Stored
from fuselet.runtime.limits import check_size

COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
NEUTRAL = 2  # of 255: chroma this near to none is a codec's noise on a grey picture
EXACT = "ACCURATE_RND", "FULL_CHR_H_INT", "BILINEAR"


@dataclass(frozen=True)
class Clip:
    path: Path
    rate: Fraction
    duration: float | None
    start: Fraction
    """The time of its first frame in its file, in seconds."""
    colour: dict[str, int]
    has_audio: bool


def opened(path: Path, mode: str = "r", **options: Any) -> Any:
    # Only files: a playlist in disguise must not make FFmpeg fetch anything.
    allowed = {"protocol_whitelist": "file"} if mode == "r" else {}
    return from_extra("av", "video", f"{path}, a video,").open(str(path.absolute()), mode, options=allowed | options)


def exactly() -> int:
    """The scaler's flags for conversions that do not darken the picture by rounding down."""
    from av.video.reformatter import Interpolation

    return sum(getattr(Interpolation, flag) for flag in EXACT)


def open_clip(path: Path) -> Clip:
    with decoding(path), opened(path) as file:
        if not file.streams.video:
            raise InputError(f"{path} holds no pictures")
        stream = file.streams.video[0]
        context = stream.codec_context
        check_size(path, (context.height, context.width))
        start = (stream.start_time or 0) * stream.time_base
        if "DURATION" in stream.metadata:  # Matroska's, which counts from zero
            duration = (
                sum(float(part) * 60**power for power, part in enumerate(stream.metadata["DURATION"].split(":")[::-1]))
                - start
            )
        else:
            duration = stream.duration and float(stream.duration * stream.time_base)
        is_yuv = context.format.name.startswith(("yuv", "nv"))
        colour = {tag: int(getattr(context, tag)) for tag in COLOUR_TAGS} if is_yuv else {}
        rate = stream.average_rate or stream.guessed_rate or Fraction(25)
        return Clip(path, rate, duration, start, colour, bool(file.streams.audio))


def timed_frames(clip: Clip) -> Iterator[tuple[Fraction, Any]]:
    """Seconds from the start, and the frame as it was decoded."""
    time, count = Fraction(0), 0
    with opened(clip.path) as file:
        stream = file.streams.video[0]
        stream.codec_context.options = {"err_detect": "explode"}
        try:
            for count, frame in enumerate(file.decode(stream), 1):
                time = (count - 1) / clip.rate if frame.pts is None else frame.pts * stream.time_base - clip.start
                if frame.is_corrupt:
                    break
                yield time, frame
            else:
                if count and time + 3 / clip.rate >= min(clip.duration or 0, (stream.frames or 2**40) / clip.rate):
                    return
        except from_extra("av", "video", "video").FFmpegError:
            pass
    raise InputError(f"{clip.path} is truncated or damaged at {float(time):.2f} s")


def pixels_of(frame: Any) -> Array:
    """Upright (H, W, 1) or (H, W, 3) pixels of 8 or 16 bits."""
    deep, name = frame.format.components[0].bits > 8, frame.format.name
    if name.startswith("gray") or _is_neutral(frame):
        pixels = frame.to_ndarray(format="gray16le" if deep else "gray", dst_color_range="JPEG")[..., None]
        pixels = pixels if name.startswith("gray") else np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    else:
        pixels = frame.to_ndarray(format="rgb48le" if deep else "rgb24", interpolation=exactly())
    return np.rot90(pixels, round(frame.rotation / 90))


def open_images(path: Path) -> list[Image]:
    """A video as a stack's frames."""
    clip = open_clip(path)
    with decoding(path), opened(path) as file:
        count = sum(packet.size > 0 and not packet.is_discard for packet in file.demux(video=0))
    check_size(path, (1, 1), count)
    cursor = _Cursor(clip)
    first = cursor.read(0).pixels
    return [in_file(path, Stored(first.shape, first.dtype, partial(cursor.read, k)), k) for k in range(count)]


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
            return Image(pixels_of(self._recent[index]))


def _is_neutral(frame: Any) -> bool:
    if not frame.format.name.startswith("yuv") or frame.format.components[0].bits != 8 or len(frame.planes) < 3:
        return False
    chroma = (
        np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
        for plane in frame.planes[1:3]
    )
    return all(values.min() >= 128 - NEUTRAL and values.max() <= 128 + NEUTRAL for values in chroma)
