"""Telling a damaged video from an unusual one, also where FFmpeg would only log it and carry on."""

import os
import re
import zlib
from fractions import Fraction
from pathlib import Path
from typing import Any

from fuselet.formats.video_frames import as_fraction

BROADCASTS = ("mpegts", "mpeg")  # these can be cut and joined anywhere
JOIN = 3  # packets, from one that is marked as broken by a join to the key frame after it
MOST_LEADING = 16  # frames that are stored after a key frame but shown before it
SEGMENT = b"\x18\x53\x80\x67"  # the element that holds all of a Matroska file
MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Inspector:
    """Is shown each of a stream's packets, with what the decoder made of it."""

    def __init__(self, path: Path, stream: Any, rate: Fraction) -> None:
        self._path, self._stream, self._rate = path, stream, rate
        self._grace = JOIN if stream.container.format.name in BROADCASTS else 0
        self._checksums: set[bool] = set()
        self._has_started, self._first_key = False, None
        self._count = self._key_count = self._reached = 0
        self._broken_at: int | None = None

    def passed(self, packet: Any, frames: list[Any] | None) -> list[Any] | None:
        """The frames to use; None if there is damage, as `frames` is if the decoder failed."""
        self._count += packet.size > 0
        self._reached = max(self._reached, (packet.pts or packet.dts or 0) + (packet.duration or 0))
        if packet.is_keyframe and not self._has_started:
            self._has_started, self._first_key, self._key_count = True, packet.pts, self._count
        if packet.is_keyframe:
            self._broken_at = None
        if packet.is_corrupt and self._broken_at is None and self._has_started:
            self._broken_at = self._count
        if packet.size and self._stream.codec_context.name == "ffv1":
            self._checksums.add(_sums_to_zero(packet))  # all do, or else none, as in its early versions
        if len(self._checksums) > 1:
            return None
        if self._broken_at is not None and self._count - self._broken_at >= self._grace:
            return None
        if frames is None or any(frame.is_corrupt for frame in frames):
            # A recording may start with frames that depend on what came before it.
            is_leading = None not in (packet.pts, self._first_key) and packet.pts < self._first_key
            return (
                None if self._has_started and not (is_leading and self._count <= self._key_count + MOST_LEADING) else []
            )
        self._has_started |= bool(frames)
        return frames

    def is_cut_off(self) -> bool:
        """After the last packet."""
        stream = self._stream
        end = self._reached * as_fraction(stream.time_base) + 2 / self._rate
        seems_short = not 0 < stream.frames <= self._count and end < (stated_end(stream) or 0)
        return _is_cut_off(self._path, seems_short) if "matroska" in stream.container.format.name else seems_short


def stated_end(stream: Any) -> Fraction | None:
    """In the file's time. FFmpeg's estimates say nothing of whether the file is whole, so they do not count."""
    file, unit = stream.container, as_fraction(stream.time_base)
    kind = file.format.name.partition(",")[0]
    if kind == "matroska" and (found := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))):
        end = 3600 * int(found[1]) + 60 * int(found[2]) + Fraction(found[3])
        return min(end, Fraction(file.duration or 0, 10**6))  # the tag may be left from a longer original
    if kind in ("matroska", "flv") and len(file.streams) == 1:
        return Fraction(file.duration or 0, 10**6)
    length = {"avi": stream.frames < 2**30 and stream.frames, "mov": stream.duration, "mxf": stream.duration}.get(kind)
    return ((stream.start_time or 0) + length) * unit if length else None


def _is_cut_off(path: Path, seems_short: bool) -> bool:
    """Matroska need not say how long its last frame lasts, and FFmpeg only logs that the file ends too soon."""
    with path.open("rb") as file:
        start, size = file.read(256), file.seek(-16, os.SEEK_END) + 16
        if seems_short and not any(file.read()):  # room that a download never filled
            return True
    at = start.find(SEGMENT) + len(SEGMENT)
    width = 9 - start[at].bit_length()  # a size's leading zeros give its length
    unknown = (1 << 7 * width) - 1
    stated = int.from_bytes(start[at : at + width]) & unknown
    return SEGMENT in start and stated != unknown and at + width + stated > size


def _sums_to_zero(packet: Any) -> bool:
    """Each of FFV1's slices ends with its CRC, whose bits run the other way from zlib's."""
    return zlib.crc32(bytes(packet).translate(MIRRORED), 0xFFFFFFFF) == 0xFFFFFFFF
