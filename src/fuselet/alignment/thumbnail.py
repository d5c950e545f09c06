"""All that alignment needs of a picture: a small pyramid of its luminance."""

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from fuselet.image import Array, Image, Shape, Tags
from fuselet.image.filters import blurred, quantile, resized
from fuselet.image.luminance import read_planes
from fuselet.image.samples import full_scale
from fuselet.image.windows import strips

MOST_PIXELS = 1_600_000
ALL_PIXELS = 64_000_000  # of a job's thumbnails together
SMALLEST = 24  # pixels across the coarsest level
CELL = 8
EXTREME = 8  # times the usual range of values
BLANK = 0.25  # coarse detail as a share of the finest; white noise has 0.1


@dataclass(frozen=True, eq=False)
class Level:
    values: Array
    """16-bit, and blurred enough to be interpolated."""
    energy: Array
    """Of the finest detail, in each cell."""
    step: int
    origin: float
    """Where its first pixel lies in the picture."""
    ignored: Array | None = None
    """The cells that are not part of the scene."""

    def to_picture(self, points: Array) -> Array:
        return points * self.step + self.origin

    def from_picture(self, points: Array) -> Array:
        return (points - self.origin) / self.step


@dataclass(frozen=True, eq=False)
class Thumbnail:
    name: str
    shape: Shape
    """Of the picture."""
    levels: list[Level]
    """Finest first. A picture of a few pixels has none."""
    is_grey: bool
    tags: Tags
    brightness: float
    """Its mean, on its type's full scale."""
    unit: float
    """One step of the levels' values, on that scale."""
    grain: float
    """The size of its finest detail, on that scale."""
    structure: float
    """Likewise, of its coarser detail."""
    ignored: Array | None = None
    """From 0 to 1, spread over the picture: what is not part of the scene."""

    @property
    def is_blank(self) -> bool:
        """It is flat, or only noise."""
        return self.structure <= BLANK * self.grain

    @property
    def step(self) -> int:
        return self.levels[0].step if self.levels else 1

    def level_near(self, step: float) -> Level:
        return min(self.levels, key=lambda level: abs(math.log(level.step / step)))


def thumbnail_of(source: Image, count: int = 1) -> Thumbnail:
    """Of a source without gaps, which is one of so many."""
    (height, width), units = source.shape, source.meaning.units
    factor = min(math.ceil(math.sqrt(height * width / pixels_allowed(count))), height, width)
    grey = np.empty((height // factor, width // factor), np.float32)
    for strip in strips(grey.shape, (1 << 18) // factor**2):
        read_planes(source, strip.finer(factor), luminance := np.empty(strip.finer(factor).shape, np.float32))
        grey[strip.slices] = resized(luminance, strip.shape)
    rows = grey[:: 1 + len(grey) // 256]  # are enough for an average
    scale = units.span / full_scale(source.dtype)
    brightness = float(rows.mean()) * scale + units.black / full_scale(source.dtype)
    low, high = (quantile(grey, share) for share in (0.001, 0.999))
    if 0 < (span := EXTREME * (high - low)) < 1 / EXTREME:  # one wild value would leave the rest no levels
        np.clip((grey - low) / span + 0.25, 0, 1, out=grey)
        scale *= span
    grain = _size(np.diff(rows))
    pyramid = [cv2.GaussianBlur(grey, (5, 5), 0.9, grey)]
    while min(pyramid[-1].shape) >= SMALLEST:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    levels = [_level(*pair, factor << k, (factor - 1) / 2) for k, pair in enumerate(pairwise(pyramid))]
    half = pyramid[min(1, len(levels))]
    structure = _size(half - blurred(half, 4))
    return Thumbnail(
        source.name,
        source.shape,
        levels,
        source.is_grey,
        source.tags,
        brightness,
        scale / 65535,
        grain * scale,
        structure * scale,
    )


def pixels_allowed(count: int) -> int:
    return min(MOST_PIXELS, ALL_PIXELS // count)


def _size(values: Array) -> float:
    return math.sqrt(float(np.square(values).sum()) / max(values.size, 1))


def _level(grey: Array, coarser: Array, step: int, origin: float) -> Level:
    rows, columns = (side // CELL for side in grey.shape)
    detail = cv2.pyrUp(coarser, dstsize=grey.shape[::-1])
    detail -= grey
    energy = resized(np.square(detail, out=detail)[: rows * CELL, : columns * CELL], (rows, columns))
    return Level(cv2.multiply(grey, 65535, dtype=cv2.CV_16U), energy * np.float32(65535**2), step, origin)
