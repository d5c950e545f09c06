"""Writing video, through PyAV."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.formats.video import Clip, exactly, opened
from fuselet.formats.writing import Format
from fuselet.runtime.types import Array

TICKS = 90_000  # in a second
BT709 = {"color_range": 1, "colorspace": 1, "color_primaries": 1, "color_trc": 1}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Codec:
    format: Format
    video: str
    audio: str
    """For sound that cannot be copied as it is."""
    copies: tuple[str, ...] | None
    """The sound codecs that can; None for any."""


H264 = Codec(Format("H.264", ("uint8",), (1, 3), 16384, is_lossy=True), "libx264", "aac", ("aac", "mp3"))
VP9 = Codec(Format("VP9", ("uint8",), (1, 3), 16384, is_lossy=True), "libvpx-vp9", "libopus", ("opus", "vorbis"))
FFV1 = Codec(Format("FFV1", ("uint8", "uint16"), (1, 3), 16384), "ffv1", "flac", None)
CODECS = {".mp4": H264, ".m4v": H264, ".mov": H264, ".webm": VP9, ".mkv": FFV1}
LOSSLESS_PIXELS = {(1, 1): "gray", (2, 1): "gray16le", (1, 3): "bgr0", (2, 3): "gbrp16le"}  # by bytes and channels
GIVEN_PIXELS = {(1, 1): "gray", (2, 1): "gray16le", (1, 3): "rgb24", (2, 3): "rgb48le"}


class VideoWriter:
    """The first frame sets the size. `close` leaves a playable file of the frames so far."""

    def __init__(self, path: Path, rate: Fraction, colour: dict[str, int], sound: Clip | None, quality: int) -> None:
        self.codec, self.rate, self.quality = CODECS[path.suffix.lower()], rate, quality
        self.colour = colour or BT709
        self.file = opened(path, "w", **({"movflags": "+faststart"} if self.codec is H264 else {}))
        self.stream: Any = self.file.add_stream(self.codec.video, rate)
        self.sound = _sound_packets(sound, self.file, self.codec) if sound else iter(())
        self.waiting = next(self.sound, None)
        self.count, self.end = 0, Fraction(0)

    def write(self, pixels: Array, time: Fraction) -> None:
        import av

        pixels = np.atleast_3d(pixels)
        kind, lossless = (pixels.itemsize, pixels.shape[2]), self.codec is FFV1
        if self.codec is H264 and any(odd := [side % 2 for side in pixels.shape[:2]]):
            if not self.count:
                logger.info("H.264 needs even sizes, so the last row or column is repeated; .mkv keeps the size")
            pixels = np.pad(pixels, ((0, odd[0]), (0, odd[1]), (0, 0)), mode="edge")
        if not self.count:
            self._set_up(pixels.shape, LOSSLESS_PIXELS[kind] if lossless else "yuv420p")
        frame: Any = av.VideoFrame.from_ndarray(
            np.ascontiguousarray(pixels if kind[1] == 3 else pixels[..., 0]), GIVEN_PIXELS[kind]
        )
        if not lossless:
            frame.colorspace, frame.color_range = self.colour["colorspace"], 2
            frame = frame.reformat(
                format="yuv420p", dst_color_range=self.colour["color_range"] or 1, interpolation=exactly()
            )
        frame.pts, frame.time_base = round(time * TICKS), Fraction(1, TICKS)
        self._mux(self.stream.encode(frame))
        self.count, self.end = self.count + 1, time + 1 / self.rate
        while self.waiting is not None and self.waiting.pts * self.waiting.time_base < self.end:
            self.file.mux(self.waiting)
            self.waiting = next(self.sound, None)

    def close(self) -> None:
        try:
            if self.count:
                self._mux(self.stream.encode())
        finally:
            self.file.close()

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = round(1 / (self.rate * packet.time_base))
            self.file.mux(packet)

    def _set_up(self, shape: tuple[int, ...], pixel_format: str) -> None:
        context = self.stream.codec_context
        context.height, context.width, context.pix_fmt = shape[0], shape[1], pixel_format
        context.time_base = self.stream.time_base = Fraction(1, TICKS)
        if self.codec is FFV1:
            context.color_range = 2
            return
        for tag, value in self.colour.items():
            setattr(context, tag, value)
        speed = {"preset": "veryfast"} if self.codec is H264 else {"deadline": "realtime", "cpu-used": "6", "b": "0"}
        context.options = {"crf": str(round(51 - 0.35 * self.quality)), **speed}


def _sound_packets(clip: Clip, output: Any, codec: Codec) -> Iterator[Any]:
    """The clip's sound on the result's clock: copied if it can be, and otherwise encoded anew."""
    with opened(clip.path) as file:
        source = file.streams.audio[0]
        context = source.codec_context
        copied = codec.copies is None or context.codec.canonical_name in codec.copies
        layout = context.layout.name if context.channels > 2 else ("mono", "stereo")[context.channels - 1]
        stream = (
            output.add_stream_from_template(source) if copied else output.add_stream(codec.audio, 48000, layout=layout)
        )
        for packet in file.demux(source):
            if copied:
                packets = [packet] if packet.pts is not None else []
            else:
                frames = packet.decode() + ([] if packet.size else [None])
                packets = [encoded for frame in frames for encoded in stream.encode(frame)]
            for own in packets:
                shift = round(clip.start / own.time_base)
                own.dts = (own.pts if own.dts is None else own.dts) - shift
                own.stream, own.pts = stream, own.pts - shift
                yield own
