"""From FFmpeg's decoded frames to upright images."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from fuselet.formats import yuv
from fuselet.image import Array, Image, Meaning
from fuselet.image.cicp import HLG, PQ

NEUTRAL = 2  # of 255: chroma this near to none is a codec's noise on a grey picture
# By their numbers in ITU-T H.273.
UNSPECIFIED = 2
MATRICES = (1, 4, 5, 6, 7, 9)  # those that the scaler knows
PLAIN_PRIMARIES = (0, 1, 2, 3, 5, 6, 7, 22)  # television's, which pass for sRGB's
PLAIN_CURVES = (0, 1, 2, 3, 4, 5, 6, 7, 11, 12, 13, 14, 15)
HDR_CURVES = (PQ, HLG)
# By the type of a sample: FFmpeg's names for grey, colour, and colour with alpha.
PIXEL_FORMATS = {
    "uint8": ("gray", "rgb24", "rgba"),
    "uint16": ("gray16le", "rgb48le", "rgba64le"),
    "float32": ("grayf32le", "gbrpf32le", "gbrapf32le"),
}


@dataclass(frozen=True)
class Display:
    """How a video's values are to be shown, in FFmpeg's names and numbers. By default, as HDTV."""

    color_primaries: int = 1
    color_trc: int = 1
    colorspace: int = 1
    color_range: int = 1
    sample_aspect_ratio: Fraction = Fraction(0)
    """An upright pixel's width over its height; 0 if that is not stated."""
    first_field: str = ""
    """Of interlaced video: tff for the top one, or bff."""

    @property
    def cicp(self) -> tuple[int, int] | None:
        return cicp_of(self.color_primaries, self.color_trc)

    @property
    def is_tagged(self) -> bool:
        return bool({self.color_primaries, self.color_trc} - {0, UNSPECIFIED})


@dataclass(frozen=True)
class Form:
    """What a video's first frame is like. As in a player, later frames of another size or format are made to match."""

    size: tuple[int, int]
    """Width and height, as stored."""
    dtype: str
    is_grey: bool
    is_full_scale: bool
    """False if its values may be counts, which fill only a corner of their type."""
    turn: tuple[bool, int, int]
    """Whether rows become columns, and then the steps down and across."""
    meaning: Meaning
    display: Display

    @classmethod
    def of(cls, frame: Any, stream: Any) -> "Form":
        kind = frame.format
        matrix, profile = (bytes(frame.side_data.get(name, b"")) for name in ("DISPLAYMATRIX", "ICC_PROFILE"))
        bits = 16 if kind.is_bayer and "16" in kind.name else max(part.bits for part in kind.components)
        dtype = "float32" if "f16" in kind.name or "f32" in kind.name else "uint16" if bits > 8 else "uint8"
        is_grey = len(kind.components) < 3 and not kind.has_palette
        is_yuv = not (is_grey or kind.is_rgb or kind.has_palette or kind.name.startswith("xyz"))
        has_alpha = len(kind.components) in (2, 4)
        if has_alpha and stream.container.format.name == "avi":  # whose fourth byte is often mere padding
            has_alpha = bool(frame.to_ndarray(format="rgba")[..., 3].any())
        turn = _turn(matrix) if matrix else (False, 1, 1)
        aspect = as_fraction(stream.sample_aspect_ratio)
        display = Display(
            frame.color_primaries,
            frame.color_trc,
            sample_aspect_ratio=1 / aspect if aspect and turn[0] else aspect,
            first_field=_first_field(frame) if frame.interlaced_frame and turn[:2] == (False, 1) else "",
        )
        if is_yuv:
            known = frame.colorspace if frame.colorspace in MATRICES else UNSPECIFIED
            display = replace(display, colorspace=known, color_range=frame.color_range)
        elif kind.name.startswith("xyz"):  # the scaler makes it sRGB
            display = replace(display, color_primaries=1, color_trc=13)
        meaning = Meaning(profile=profile, cicp=display.cicp, has_alpha=has_alpha)
        is_full_scale = dtype != "float32" and (is_yuv or bits < 16)
        return cls((frame.width, frame.height), dtype, is_grey, is_full_scale, turn, meaning, display)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size if self.turn[0] else self.size[::-1]

    def image(self, frame: Any) -> Image:
        grey, colour, with_alpha = PIXEL_FORMATS[self.dtype]
        channels, mask = 1 if self.is_grey else 3, None
        if frame.colorspace == 3:  # a reserved number, which says nothing
            frame.colorspace = UNSPECIFIED

        def converted(name: str, **options: Any) -> Array:
            if yuv.suits(frame, self.size) and name in ("gray", "rgb24"):
                pixels = yuv.to_grey(frame) if name == "gray" else yuv.to_rgb(frame)
            else:
                pixels = np.atleast_3d(
                    frame.to_ndarray(width=self.size[0], height=self.size[1], format=name, **options)
                )
            return (pixels.swapaxes(0, 1) if self.turn[0] else pixels)[:: self.turn[1], :: self.turn[2]]

        if self.meaning.has_alpha:
            both = converted(with_alpha, interpolation=exactly(self.dtype != "uint8"))
            pixels, mask = both[..., :channels], both[..., 3:]
        elif self.is_grey or _is_neutral(frame):
            pixels = converted(grey, dst_color_range="JPEG")
            pixels = pixels if self.is_grey else np.broadcast_to(pixels, (*self.shape, 3))
        else:
            pixels = converted(colour, interpolation=exactly(self.dtype != "uint8"))
        return Image(pixels, mask, self.meaning)


def cicp_of(primaries: int, curve: int) -> tuple[int, int] | None:
    """None for ordinary video. If only one of the two is given, the other is the usual one."""
    if primaries in PLAIN_PRIMARIES and curve in PLAIN_CURVES:
        return None
    usual = 9 if curve in HDR_CURVES else 1
    return usual if primaries in (0, UNSPECIFIED) else primaries, 1 if curve in (0, UNSPECIFIED) else curve


def exactly(is_deep: bool) -> int:
    """The scaler's flags for conversions that do not darken the picture by rounding down."""
    from av.video.reformatter import Interpolation

    # Its bilinear path from 4:2:0 to 16-bit RGB gives wrong colours.
    kernel = Interpolation.BICUBIC if is_deep else Interpolation.BILINEAR
    return int(kernel | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT)


def as_fraction(ratio: Any) -> Fraction:
    """One of FFmpeg's; 0 if it is not known."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def square_shape(shape: tuple[int, int], aspect: Fraction) -> tuple[int, int]:
    """The shape that shows the same in square pixels. No side shrinks."""
    return (round(shape[0] / aspect), shape[1]) if 0 < aspect < 1 else (shape[0], round(shape[1] * (aspect or 1)))


def squared(image: Image, aspect: Fraction) -> Image:
    shape = square_shape(image.shape, aspect)
    return image if shape == image.shape else image.resized(shape)


def filtered(frame: Any, name: str, arguments: str) -> Any:
    """Through one of FFmpeg's filters, which alone can read or set some flags. None if it drops the frame."""
    from av.filter import Graph

    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(frame, time_base=frame.time_base or Fraction(1))
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).push(frame)
    try:
        return graph.pull()
    except BlockingIOError:
        return None


def _first_field(frame: Any) -> str:
    """Containers often have it wrong."""
    return "bff" if filtered(frame, "select", "eq(interlace_type,TOPFIRST)") is None else "tff"


def _turn(matrix: bytes) -> tuple[bool, int, int]:
    """A display matrix takes (x, y) to (ax + cy, bx + dy)."""
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    down, across = (b, c) if abs(b) > abs(a) else (d, a)
    return abs(b) > abs(a), -1 if down < 0 else 1, -1 if across < 0 else 1


def _is_neutral(frame: Any) -> bool:
    name, bits = frame.format.name, frame.format.components[0].bits
    if not name.startswith("yuv") or "msb" in name or len(frame.planes) < 3:
        return False
    dtype = np.dtype("u1" if bits == 8 else ">u2" if frame.format.is_big_endian else "<u2")
    low, high = (128 - NEUTRAL) << (bits - 8), (128 + NEUTRAL) << (bits - 8)
    chroma = (np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes[1:3])
    return all(values.min() >= low and values.max() <= high for values in chroma)
