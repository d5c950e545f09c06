"""Writing video, through PyAV."""

import logging
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.video import Clip, opened
from fuselet.formats.video_frames import HDR_CURVES, PIXEL_FORMATS, Display, as_fraction, cicp_of, exactly, filtered
from fuselet.formats.video_sound import Sound, seconds, sound_packets
from fuselet.formats.writing import Format
from fuselet.formats.yuv import FULL_RANGE
from fuselet.image import Array, Image, colour
from fuselet.image.samples import as_type, full_scale, opacity_of

TICKS = 90_000  # in a second
BT2020 = 9
FIELDS = {"tff": "tt", "bff": "bb"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Codec:
    format: Format
    video: str
    sound: Sound


H264 = Codec(Format("H.264", ("uint8",), (1, 3), 16384, is_lossy=True), "libx264", Sound("aac mp3", "aac"))
VP9 = Codec(Format("VP9", ("uint8",), (1, 3), 16384, is_lossy=True), "libvpx-vp9", Sound("opus vorbis", "libopus"))
FFV1 = Codec(
    Format("FFV1", ("uint8", "uint16"), (1, 3), 16384),
    "ffv1",
    Sound("aac ac3 alac dts eac3 flac mp2 mp3 opus pcm_f32le pcm_s16le pcm_s32le vorbis", "pcm_s24le", True),
)
CODECS = {".mp4": H264, ".m4v": replace(H264, sound=Sound("aac", "aac")), ".mov": H264, ".webm": VP9, ".mkv": FFV1}
LOSSLESS_PIXELS = {"uint8": ("gray", "bgr0", "bgra"), "uint16": ("gray16le", "gbrp16le", "gbrap16le")}


class VideoWriter:
    """The first frame sets the size and any colour description. `close` leaves a playable file of the frames so far."""

    def __init__(
        self, path: Path, name: Path, rate: Fraction, display: Display, sound: Clip | None, quality: int
    ) -> None:
        """`name` is what errors call it."""
        import av

        self.codec, self.name = CODECS[path.suffix.lower()], name
        self.rate, self.display, self.quality = rate, display, quality
        self.is_h264, self.has_alpha = self.codec.video == H264.video, False
        self.file = opened(path, "w", **({"movflags": "+faststart"} if self.is_h264 else {}))
        self.stream: Any = self.file.add_stream(self.codec.video, rate.limit_denominator(TICKS))
        self.sound = sound_packets(sound, self.file, self.codec.sound) if sound else iter(())
        self.waiting = next(self.sound, None)
        self.count, self.end, self._scaler = 0, Fraction(0), av.video.reformatter.VideoReformatter()

    def write(self, image: Image, time: Fraction) -> None:
        import av

        if not self.count:
            self._set_up(image)
        if cicp_of(*image.meaning.cicp or (1, 1)) != self.display.cicp:
            raise InputError(f"{image.name} has another colour description than the frames before it; convert it")
        pixels, context = self._pixels_of(image), self.stream.codec_context
        given = PIXEL_FORMATS[pixels.dtype.name][(1, 3, 4).index(pixels.shape[2])]
        frame: Any = av.VideoFrame.from_numpy_buffer(
            np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), given
        )
        if self.codec is not FFV1:
            frame.colorspace, frame.color_range = context.colorspace, FULL_RANGE
            frame = self._scaler.reformat(
                frame,
                format=context.pix_fmt,
                dst_color_range=context.color_range or 1,
                interpolation=exactly(pixels.itemsize > 1),
            )
        frame.pts, frame.time_base = round(time * TICKS), Fraction(1, TICKS)
        if self.display.first_field:
            frame = filtered(frame, "setfield", self.display.first_field)
        self._mux(self.stream.encode(frame))
        self.count, self.end = self.count + 1, time + 1 / self.rate
        while self.waiting is not None and seconds(self.waiting) < self.end:
            self.file.mux(self.waiting)
            self.waiting = next(self.sound, None)

    def close(self) -> None:
        try:
            if self.count:
                self._mux(self.stream.encode())
        finally:
            self.file.close()

    def _pixels_of(self, image: Image) -> Array:
        """In the video's colours and size, and with alpha if it has that."""
        pixels, context = image.pixels, self.stream.codec_context
        if image.meaning.colour_space and not image.meaning.cicp:  # players ignore profiles
            try:
                pixels = colour.converted(pixels, image.meaning.profile, b"")
            except RuntimeError as error:
                raise InputError(f"{image.name} has a colour profile that cannot be used; assign it another") from error
        if self.has_alpha:
            opacity = np.ones(1) if image.mask is None else opacity_of(image.mask).max(axis=2, keepdims=True)
            alpha = np.broadcast_to(as_type(opacity * full_scale(image.dtype), image.dtype), (*image.shape, 1))
            pixels = np.dstack([np.broadcast_to(pixels, (*image.shape, 3)), alpha])
        elif image.meaning.has_alpha and image.mask is not None and opacity_of(image.mask).min() < 1:
            raise InputError(
                f"{self.name} cannot hold the transparency (alpha) of frame {self.count + 1}; write "
                f"{'' if self.codec is FFV1 else 'an .mkv, or '}a folder of frames"
            )
        padding = (0, context.height - image.shape[0]), (0, context.width - image.shape[1]), (0, 0)
        return pixels if image.shape == (context.height, context.width) else np.pad(pixels, padding, mode="edge")

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = round(1 / (self.rate * as_fraction(packet.time_base)))
            self.file.mux(packet)

    def _set_up(self, image: Image) -> None:
        context, display, (height, width) = self.stream.codec_context, self.display, image.shape
        if (cicp := cicp_of(*image.meaning.cicp or (1, 1))) != display.cicp:
            primaries, curve = cicp or (1, 1)
            matrix = BT2020 if primaries == BT2020 else 1
            display = replace(display, color_primaries=primaries, color_trc=curve, colorspace=matrix)
        if self.codec is VP9 or (self.is_h264 and height % 4):  # neither can be coded as fields
            display = replace(display, first_field="")
        options = {"field_order": FIELDS[display.first_field], "flags": "+ildct"} if display.first_field else {}
        if self.codec is FFV1:
            self.has_alpha, display = image.meaning.has_alpha, replace(display, colorspace=2, color_range=FULL_RANGE)
            context.pix_fmt = LOSSLESS_PIXELS[image.dtype.name][2 if self.has_alpha else image.channels // 3]
        else:
            # Eight bits can show steps on an HDR screen, but PyAV's VP9 encoder has no more.
            is_deep = self.is_h264 and display.color_trc in HDR_CURVES and image.dtype != np.uint8
            context.pix_fmt = "yuv420p10le" if is_deep else "yuv420p"
            speed = {"preset": "veryfast"} if self.is_h264 else {"deadline": "realtime", "cpu-used": "6", "b": "0"}
            options |= {"crf": str(round(51 - 0.35 * self.quality)), **speed}
        if self.is_h264 and (height % 2 or width % 2):
            logger.info("H.264 needs even sizes, so the last row or column is repeated; .mkv keeps the size")
            height, width = height + height % 2, width + width % 2
        context.height, context.width, context.options, self.display = height, width, options, display
        context.thread_type = "AUTO"  # PyAV's default of slices packs worse, and waits for each frame
        context.time_base = self.stream.time_base = Fraction(1, TICKS)
        for name in ("color_primaries", "color_trc", "colorspace", "color_range", "sample_aspect_ratio"):
            setattr(context, name, getattr(display, name))
