"""The one place where values are given their meaning: units, types and luminance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.jobs.gaps import with_gaps_filled
from fuselet.jobs.pictures import Picture, same_size
from fuselet.pipeline.colour import Source, Units, luminance_shares
from fuselet.runtime.lazy import mapped, with_channels
from fuselet.runtime.samples import full_scale

DEPTHS: dict[int, np.dtype[Any]] = {8: np.dtype(np.uint8), 16: np.dtype(np.uint16), 32: np.dtype(np.float32)}


@dataclass(frozen=True)
class Target:
    """What the result is made of."""

    dtype: np.dtype[Any]
    units: Units
    limits: tuple[float, float]

    @property
    def in_unit_range(self) -> bool:
        return 0 <= self.limits[0] <= self.limits[1] <= 1

    def at_depth(self, depth: int | None) -> "Target":
        """In another type, by full scale. That of a float is 1."""
        if depth is None:
            return self
        if depth not in DEPTHS:
            raise InputError(f"depth must be 8, 16 or 32 (float), not {depth!r}")
        dtype = DEPTHS[depth]
        if dtype.kind == "u" and self.dtype.kind != "u" and not self.in_unit_range:
            raise InputError(
                f"{self.dtype.name} values from {self.units.black:g} to {self.units.white:g} have no plain "
                f"meaning in {depth} bits; keep their type, in a TIFF"
            )
        gain = full_scale(dtype) / full_scale(self.dtype)
        limits = (self.limits[0] * gain, self.limits[1] * gain)
        return Target(dtype, Units(self.units.black * gain, self.units.white * gain), limits)


@dataclass(frozen=True)
class Prepared:
    """Sources ready for the pipeline."""

    pictures: Sequence[Picture]
    """At the result's size, with their gaps."""
    sources: list[Source]
    target: Target
    infrared: int = 0


def in_common_units(pictures: Sequence[Picture], units: Units | None = None) -> Prepared:
    """Sources on one scale, on which their joint range, or else `units` of the result's type, is 0…1."""
    target = common_target(pictures, units)
    gains = [full_scale(target.dtype) / full_scale(picture.pixels.dtype) for picture in pictures]
    return Prepared(
        pictures,
        as_sources(pictures, [Units(target.units.black / gain, target.units.white / gain) for gain in gains]),
        target,
    )


def common_target(pictures: Sequence[Picture], units: Units | None = None) -> Target:
    dtype = common_dtype(pictures)
    black, white = _joint_range(pictures, dtype) if units is None or dtype.kind == "f" else (0, 0)
    units = units or Units(black, white if white > black else black + max(abs(black), 1))
    return Target(dtype, units, (black, white) if dtype.kind == "f" else integer_limits(dtype))


def _joint_range(pictures: Sequence[Picture], dtype: np.dtype[Any]) -> tuple[float, float]:
    ends = [
        end * full_scale(dtype) / full_scale(picture.pixels.dtype)
        for picture in pictures
        for end in picture.range or ()
    ] or [0]
    return min(ends), max(ends)


def as_sources(pictures: Sequence[Picture], units: Sequence[Units]) -> list[Source]:
    colour = [picture for picture in same_size(pictures) if not picture.is_grey]
    for picture in colour[1:]:
        if picture.channels != colour[0].channels:
            raise InputError(
                f"{picture.name} has {picture.channels} channels, but {colour[0].name} has "
                f"{colour[0].channels}; sources must have the same channels or be grey"
            )
    rgb = all(picture.rgb for picture in colour)
    sources = [as_source(picture, own, rgb) for picture, own in zip(pictures, units, strict=True)]
    return with_gaps_filled(sources, [picture.mask for picture in pictures])


def as_source(picture: Picture, units: Units, rgb: bool) -> Source:
    pixels, channels = with_channels(picture.pixels), picture.channels
    pixels = mapped(lambda own: own.astype(np.float32), pixels) if pixels.dtype == np.float16 else pixels
    if picture.is_grey:
        return Source(pixels, units, (1.0, 0.0, 0.0)[:channels], is_colour=False)
    return Source(pixels, units, luminance_shares(channels, rgb), is_colour=True)


def integer_limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    info = np.iinfo(dtype)
    # The largest 64-bit integer rounds up as a float, and would wrap.
    return float(info.min), float(info.max) if dtype.itemsize < 8 else float(np.nextafter(float(info.max), 0))


def common_dtype(pictures: Sequence[Picture]) -> np.dtype[Any]:
    dtype = np.result_type(*{picture.pixels.dtype for picture in pictures})
    for picture in pictures:
        for other in (other for other in pictures if other.pixels.dtype != picture.pixels.dtype):
            # Counts that fill only a corner of a wide type are not on its full scale.
            counts = picture.pixels.dtype == dtype and dtype.kind == "u" and not uses_full_scale(picture, other)
            if counts or other.pixels.dtype.kind != picture.pixels.dtype.kind:
                low, high = picture.range or (0, 0)
                raise InputError(
                    f"{picture.name} holds {picture.pixels.dtype} values from {low:g} to {high:g}, which cannot be "
                    f"compared with the {other.pixels.dtype} values of {other.name}; use --preset thermal or "
                    "--preset medical, which scale each source for display"
                )
    return dtype


def uses_full_scale(picture: Picture, beside: Picture | None = None) -> bool:
    """False for what is really 14 bits or fewer in a wider type, unless a narrower picture is as dark."""

    def peak(one: Picture) -> float:
        return (one.range or (0, 0))[1] / full_scale(one.pixels.dtype)

    return peak(picture) > 1 / 4 or peak(picture) == 0 or (beside is not None and peak(picture) > peak(beside) / 2)
