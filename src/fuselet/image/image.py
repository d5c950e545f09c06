"""The one image type: pixels, their mask, their meaning and their geometry."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from fuselet.image import warping
from fuselet.image.gaps import with_gaps_filled
from fuselet.image.geometry import Geometry
from fuselet.image.lazy import Lazy, Pixels, derived, mapped, part_of
from fuselet.image.meaning import Meaning, Tags, Units
from fuselet.image.samples import as_type, exact_type, luminance_shares, opacity_of
from fuselet.image.windows import Shape, Window, read_mirrored, strips
from fuselet.runtime.memory import contiguous
from fuselet.runtime.threads import shared
from fuselet.runtime.types import Array

CACHED_BYTES = 1 << 20


class Statistics(NamedTuple):
    range: tuple[float, float] | None
    is_grey: bool


@dataclass(frozen=True, eq=False)
class Image:
    """An array with what a bare array cannot say. Every job takes either."""

    pixels: Pixels
    """(H, W, C), upright and not premultiplied: an array, a `Lazy`, or until it is loaded, a `Stored`."""
    mask: Pixels | None = None
    """(H, W, 1) or (H, W, C): False or 0 where there is nothing, and otherwise the opacity."""
    meaning: Meaning = field(default_factory=Meaning)
    geometry: Geometry = field(default_factory=Geometry)
    tags: Tags = field(default_factory=Tags)
    name: str = ""
    """What errors call it."""
    statistics: Statistics | None = None
    """For pixels that are not in memory: what a pass over them found."""

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[:2]

    @property
    def channels(self) -> int:
        return self.pixels.shape[2]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pixels.dtype

    @property
    def bytes(self) -> int:
        return math.prod(self.pixels.shape) * self.dtype.itemsize

    @property
    def is_measured(self) -> bool:
        """Whether it comes from a map or a microscope, whose values are data."""
        return bool(self.geometry.place or self.tags.stack_format)

    @cached_property
    def range(self) -> tuple[float, float] | None:
        """Of the values that are there; None if none is."""
        if self.statistics:
            return self.statistics.range

        def ends_in(strip: Window) -> list[float]:
            part = self.read(strip)
            values = part.pixels if part.mask is None or part.mask.min() > 0 else part.pixels[part._present]
            return [float(values.min()), float(values.max())] if values.size else []

        # Each piece comes from memory once, and serves both ends.
        pieces = strips(self.shape, CACHED_BYTES // (self.channels * self.dtype.itemsize))
        ends = [end for own in shared(ends_in, pieces, self.bytes // 32) for end in own]
        return (min(ends), max(ends)) if ends else None

    @cached_property
    def is_grey(self) -> bool:
        """One channel, or three that are equal wherever there is something."""
        if self.meaning.luminance:
            return not any(self.meaning.luminance[1:])
        if self.channels != 3 or self.statistics:
            return self.channels == 1 or bool(self.statistics and self.statistics.is_grey)
        if isinstance(self.pixels, np.ndarray) and not self.pixels.strides[2]:
            return True
        for strip in strips(self.shape, 1 << 16):
            # Each value but a pixel's first must repeat the one before; contiguous runs compare fastest.
            values = self.pixels[strip.slices].ravel()
            changes = values[1:] != values[:-1]
            changes[2::3] = False
            if changes.any() and (self.mask is None or (changes & self.read(strip)._present.ravel()[1:]).any()):
                return False
        return True

    @property
    def _present(self) -> Array:
        return np.broadcast_to(True if self.mask is None else self.mask > 0, self.pixels.shape)

    def with_meaning(self, **changes: Any) -> "Image":
        return replace(self, meaning=replace(self.meaning, **changes))

    def read(self, window: Window) -> "Image":
        """Just the pixels and mask of a window, in memory."""
        return Image(self.pixels[window.slices], None if self.mask is None else self.mask[window.slices])

    def planes(self, window: Window) -> Array:
        """(C, h, w) values in 0…1."""
        block, units = np.moveaxis(read_mirrored(self.pixels, window), 2, 0), self.meaning.units
        real = exact_type(self.dtype)
        return contiguous((block - real(units.black)) * real(1 / units.span))

    def in_own_units(self, values: Array) -> Array:
        """Values in 0…1 as pixels of this image."""
        return as_type(values * np.float64(self.meaning.units.span) + self.meaning.units.black, self.dtype)

    def normalised(self, units: Units | None = None, rgb: bool = True) -> "Image":
        """As the kernels take it, with its luminance decided and these units, or else its own range, as 0…1."""
        shares = (1.0, 0.0, 0.0) if self.is_grey else luminance_shares(self.channels, rgb and self.meaning.rgb)
        image = self.with_meaning(
            units=units or Units.spanning(*self.range or (0, 0)), luminance=shares[: self.channels]
        )
        if self.dtype == np.float16:
            return replace(image, pixels=mapped(lambda own: own.astype(np.float32), self.pixels))
        return image

    def without_gaps(self) -> "Image":
        """Normalised, with smooth values under its mask."""
        return with_gaps_filled([self.normalised()])[0]

    def cropped(self, window: Window) -> "Image":
        geometry = self.geometry.resampled(warping.shifting(window.left, window.top))
        mask = None if self.mask is None else part_of(self.mask, window)
        return replace(self, pixels=part_of(self.pixels, window), mask=mask, geometry=geometry)

    def resized(self, shape: Shape) -> "Image":
        """Of the same ground. A pixel that draws on a gap becomes one."""

        def resize(pixels: Pixels, method: int) -> Pixels:
            if isinstance(pixels, Lazy):
                read = partial(warping.rescaled, pixels, shape, method=method)
                return derived(read, (*shape, pixels.shape[2]), pixels.dtype, [pixels])
            method = method if shape[1] > self.shape[1] else cv2.INTER_AREA
            return np.atleast_3d(cv2.resize(pixels, shape[::-1], interpolation=method))

        mask = None if self.mask is None else resize(mapped(opacity_of, self.mask), cv2.INTER_LINEAR)
        mask = None if mask is None else mapped(lambda own: own > 0.99, mask)
        pixels = resize(self._pixels_to_interpolate(), cv2.INTER_CUBIC)
        return replace(
            self, pixels=pixels, mask=mask, geometry=self.geometry.resampled(warping.stretching(shape, self.shape))
        )

    def warped(
        self, warp: Array, onto: Geometry, window: Window | None = None, bend: warping.Bend | None = None
    ) -> "Image":
        """Onto a window of another picture, whose geometry it takes. What it does not cover is a gap."""
        window, gapless = window or Window.whole(self.shape), self._pixels_to_interpolate()

        def pixels(own: Window) -> Array:
            return as_type(warping.warped(gapless, warp, own.shifted(*window.corner), bend=bend), self.dtype)

        def mask(own: Window) -> Array:
            own = own.shifted(*window.corner)
            inside = warping.covered(warp, self.shape, own)[..., None]
            if self.mask is None:
                return inside
            return inside & (warping.warped(self.mask, warp, own, cv2.INTER_NEAREST, bend) > 0)

        geometry = onto.completed_by(self.geometry.resampled(warping.nearest_affine(warp, self.shape)))
        return replace(
            self,
            pixels=derived(pixels, (*window.shape, self.channels), self.dtype, [gapless]),
            mask=derived(mask, (*window.shape, 1 if self.mask is None else self.mask.shape[2]), bool, [gapless]),
            geometry=geometry.resampled(warping.shifting(window.left, window.top)),
        )

    def _pixels_to_interpolate(self) -> Pixels:
        return self.pixels if self.mask is None else self.without_gaps().pixels
