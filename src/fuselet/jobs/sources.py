"""The one place where arrays' shapes, types and ranges are checked and given their meaning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fuselet.errors import InputError
from fuselet.pipeline.colour import RGB, Source, Units
from fuselet.runtime.kernel import Array
from fuselet.runtime.windows import strips

MOST_BANDS = 512
DEPTHS: dict[int, np.dtype[Any]] = {8: np.dtype(np.uint8), 16: np.dtype(np.uint16), 32: np.dtype(np.float32)}


@dataclass(frozen=True, eq=False)
class Picture:
    """An array with what a bare array cannot say. Every job takes either."""

    pixels: Array
    name: str = ""
    """What errors call it."""
    rgb: bool = True
    """False if three channels are not red, green and blue, and should weigh equally."""


@dataclass(frozen=True)
class Target:
    """What the result is made of."""

    dtype: np.dtype[Any]
    units: Units
    limits: tuple[float, float]

    def at_depth(self, depth: int | None) -> "Target":
        """In another type, by full scale. That of a float is 1."""
        if depth is None:
            return self
        if depth not in DEPTHS:
            raise InputError(f"depth must be 8, 16 or 32 (float), not {depth!r}")
        dtype = DEPTHS[depth]
        if dtype.kind == "u" and self.dtype.kind != "u" and not 0 <= self.limits[0] <= self.limits[1] <= 1:
            raise InputError(
                f"{self.dtype.name} values from {self.units.black:g} to {self.units.white:g} have no plain "
                f"meaning in {depth} bits; keep their type, in a TIFF"
            )
        gain = full_scale(dtype) / full_scale(self.dtype)
        limits = (self.limits[0] * gain, self.limits[1] * gain)
        return Target(dtype, Units(self.units.black * gain, self.units.white * gain), limits)


def checked(images: Iterable[ArrayLike | Picture]) -> list[Picture]:
    """Named pictures of one size, each (H, W) or (H, W, C) of real numbers."""
    if not isinstance(images, Iterable) or isinstance(images, str) or getattr(images, "ndim", 3) < 3:
        raise InputError("give the sources as a list of arrays, such as [a, b]; for files, use fuselet.files")
    pictures = [as_picture(image, f"source {number}") for number, image in enumerate(images, 1)]
    if not pictures:
        raise InputError("there are no sources; give at least one")
    for picture in pictures[1:]:
        require_same_size(picture, pictures[0])
    return pictures


def as_picture(image: ArrayLike | Picture, name: str) -> Picture:
    pixels, name, rgb = (
        (image.pixels, image.name or name, image.rgb) if isinstance(image, Picture) else (image, name, True)
    )
    pixels = np.asarray(pixels)
    if pixels.dtype.kind not in "uif":
        hint = "; for files, use fuselet.files" if pixels.dtype.kind in "UO" else "; convert it with astype"
        raise InputError(f"{name} must be an array of integers or floats, not of {pixels.dtype}{hint}")
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.size > MOST_BANDS * pixels.shape[0] * pixels.shape[1]:
        raise InputError(
            f"{name} has shape {pixels.shape}; it must be (height, width) or (height, width, channels), "
            f"with at least one pixel and at most {MOST_BANDS} channels"
        )
    return Picture(pixels, name, rgb)


def require_same_size(picture: Picture, first: Picture) -> None:
    if picture.pixels.shape[:2] != first.pixels.shape[:2]:
        raise InputError(
            f"{picture.name} is {_size(picture)} pixels, but {first.name} is {_size(first)}; "
            "crop or resize them to one size"
        )


def in_common_units(pictures: Sequence[Picture]) -> tuple[list[Source], Target]:
    """Sources on one scale, on which their joint range is 0…1."""
    dtype = common_dtype(pictures)
    gains = [full_scale(dtype) / full_scale(picture.pixels.dtype) for picture in pictures]
    ranges = [value_range(picture) for picture in pictures]
    black = min(low * gain for (low, _), gain in zip(ranges, gains, strict=True))
    white = max(high * gain for (_, high), gain in zip(ranges, gains, strict=True))
    units = Units(black, white if white > black else black + max(abs(black), 1))
    sources = as_sources(pictures, [Units(units.black / gain, units.white / gain) for gain in gains])
    limits = (black, white) if dtype.kind == "f" else integer_limits(dtype)
    return sources, Target(dtype, units, limits)


def as_sources(pictures: Sequence[Picture], units: Sequence[Units]) -> list[Source]:
    sources = [_source(picture, own) for picture, own in zip(pictures, units, strict=True)]
    colour = [picture for picture, source in zip(pictures, sources, strict=True) if source.is_colour]
    for picture in colour[1:]:
        if picture.pixels.shape[2] != colour[0].pixels.shape[2]:
            raise InputError(
                f"{picture.name} has {picture.pixels.shape[2]} channels, but {colour[0].name} has "
                f"{colour[0].pixels.shape[2]}; sources must have the same channels or be grey"
            )
    return sources


def full_scale(dtype: np.dtype[Any]) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind == "u" else 1.0


def integer_limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    info = np.iinfo(dtype)
    # The largest 64-bit integer rounds up as a float, and would wrap.
    return float(info.min), float(info.max) if dtype.itemsize < 8 else float(np.nextafter(float(info.max), 0))


def value_range(picture: Picture) -> tuple[float, float]:
    low, high = float(picture.pixels.min()), float(picture.pixels.max())
    if not np.isfinite(high - low):
        raise InputError(f"{picture.name} holds NaN or infinite values; replace them")
    return low, high


def _source(picture: Picture, units: Units) -> Source:
    pixels = np.atleast_3d(picture.pixels)
    pixels = pixels.astype(np.float32) if pixels.dtype.kind == "f" and pixels.itemsize == 2 else pixels
    channels = pixels.shape[2]
    if channels == 1 or (channels == 3 and _is_grey(pixels)):
        return Source(pixels, units, (1.0, 0.0, 0.0)[:channels], is_colour=False)
    return Source(pixels, units, RGB if channels == 3 and picture.rgb else (1 / channels,) * channels, is_colour=True)


def _is_grey(pixels: Array) -> bool:
    for strip in strips(pixels.shape[:2], 1 << 16):
        # Each value but a pixel's first must repeat the one before; contiguous runs compare fastest.
        values = pixels[strip.slices].ravel()
        changes = values[1:] != values[:-1]
        changes[2::3] = False
        if changes.any():
            return False
    return True


def common_dtype(pictures: Sequence[Picture]) -> np.dtype[Any]:
    first = pictures[0]
    for picture in pictures[1:]:
        if picture.pixels.dtype.kind != first.pixels.dtype.kind:
            raise InputError(
                f"{picture.name} holds {picture.pixels.dtype.name} values and {first.name} "
                f"{first.pixels.dtype.name}, which cannot be compared; convert them to one type"
            )
    return np.result_type(*(picture.pixels.dtype.newbyteorder("=") for picture in pictures))


def _size(picture: Picture) -> str:
    return f"{picture.pixels.shape[1]}×{picture.pixels.shape[0]}"
