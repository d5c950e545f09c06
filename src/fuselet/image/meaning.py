"""What an image's values stand for, and what else its file said."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from fuselet.image.cicp import SRGB, code_points


@dataclass(frozen=True)
class Units:
    """The values that stand for 0 and 1."""

    black: float
    white: float

    @classmethod
    def spanning(cls, low: float, high: float) -> "Units":
        return cls(low, high if high > low else low + max(abs(low), 1))

    @property
    def span(self) -> float:
        return self.white - self.black

    def times(self, gain: float) -> "Units":
        return Units(self.black * gain, self.white * gain)

    def over(self, gain: float) -> "Units":
        return Units(self.black / gain, self.white / gain)


@dataclass(frozen=True)
class Meaning:
    rgb: bool = True
    """False if three channels are not red, green and blue, and should weigh equally."""
    profile: bytes = b""
    """ICC."""
    cicp: tuple[int, int] | None = None
    """The primaries and the transfer curve, by their numbers in ITU-T H.273, if the file gives them so."""
    has_alpha: bool = False
    """Whether its file has an alpha channel, even an opaque one."""
    has_channel_axis: bool = True
    """False for an array that was given as (H, W)."""
    nodata: float | None = None
    bands: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    """A GeoTIFF's descriptions, units, scales, offsets, colorinterp and tags."""
    channels: Mapping[str, Any] = field(default_factory=dict)
    """A microscope's names, colours and display ranges, as tifffile writes them."""

    modality: str = ""
    """Of a medical scan, by DICOM's code, such as CT, MR or PT."""
    window: Units | None = None
    """The values that a scan is shown between, if its file or its whole series says."""
    # The rest is decided by the job.
    units: Units = Units(0, 1)
    limits: tuple[float, float] = (-math.inf, math.inf)
    """The least and greatest value that a result may take."""
    luminance: tuple[float, ...] = ()
    """Each channel's share of it. A grey image has only the first."""
    role: Literal["", "infrared", "background"] = ""
    """A background is the same in every frame of a video."""

    def rescaled(self, gain: float) -> "Meaning":
        """For values multiplied by `gain`, so that they stand for the same quantities."""
        bands = dict(self.bands)
        if "scales" in bands:
            bands["scales"] = tuple(scale / gain for scale in bands["scales"])
        limits = self.limits[0] * gain, self.limits[1] * gain
        return replace(self, bands=bands, units=self.units.times(gain), limits=limits)

    @property
    def calibration(self) -> set[tuple[float, float]]:
        return set(zip(self.bands.get("scales", [1]), self.bands.get("offsets", [0]), strict=True))

    @property
    def colour_space(self) -> bytes:
        """Equal for descriptions that mean the same, and empty for sRGB, of which there are many spellings."""
        cicp = code_points(self.cicp or SRGB)
        if cicp != SRGB:
            return bytes(cicp)
        text = self.profile.replace(b"\0", b"").lower()
        is_srgb = b"srgb" in text and not any(word in text for word in (b"linear", b"g10", b"p3", b"2020"))
        return b"" if is_srgb else self.profile[128:]  # the header holds only dates and makers


@dataclass(frozen=True)
class Tags:
    """Where an image came from, and what passes to its result unread."""

    path: Path = Path()
    files: tuple[Path, ...] = ()
    """If it is part of a set: the files that it is read from."""
    side_files: tuple[Path, ...] = ()
    """Others that it depends on, such as a world file or a VRT's sources."""
    exif: Mapping[int, Any] = field(default_factory=dict)
    xmp: bytes = b""
    gdal: Mapping[str, str] = field(default_factory=dict)
    series: str = ""
    """A DICOM file's."""
    stack_format: Literal["", "imagej", "ome"] = ""
    focal_length: float | None = None
    """In mm, as for a 35 mm frame."""
    zoom: float | None = None
    """Of a thermal picture: how many times narrower its view is than its camera's photo."""
    is_output: bool = False
    """Whether fuselet wrote the file."""
