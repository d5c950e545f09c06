"""The one place where arrays' shapes, types and gaps are checked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuselet.errors import InputError
from fuselet.runtime.lazy import Lazy, Pixels, windows_of
from fuselet.runtime.limits import check_size
from fuselet.runtime.samples import full_scale, native, opacity_of
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Shape, Window, strips

CACHED_BYTES = 1 << 19

Masks = Iterable[ArrayLike | None] | None


@dataclass(frozen=True, eq=False)
class Picture:
    """An array with what a bare array cannot say. Every job takes either."""

    pixels: Pixels
    name: str = ""
    """What errors call it."""
    rgb: bool = True
    """False if three channels are not red, green and blue, and should weigh equally."""
    mask: Pixels | None = None
    """(H, W) or (H, W, C): False or 0 where there is nothing, and otherwise the opacity."""
    has_alpha: bool = False
    """Whether it came with an alpha channel, even an opaque one."""
    scan: "Scan | None" = None
    """For pixels that are not in memory: what a pass over them found."""

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[:2]

    @property
    def channels(self) -> int:
        return self.pixels.shape[2] if self.pixels.ndim == 3 else 1

    @cached_property
    def range(self) -> tuple[float, float] | None:
        """Of the values that are there; None if none is."""
        if self.scan:
            return self.scan.range
        found = self.pixels if self.mask is None else np.atleast_3d(self.pixels)[self.present]
        if not found.size:
            return None
        # Each piece comes from memory once, and serves both ends.
        pieces = np.array_split(found, min(1 + found.nbytes // CACHED_BYTES, len(found)))
        ends = np.array([(piece.min(), piece.max()) for piece in pieces])
        return float(ends.min()), float(ends.max())

    @property
    def present(self) -> Array:
        """(H, W, C) booleans."""
        return np.broadcast_to(
            True if self.mask is None else np.atleast_3d(self.mask) > 0, (*self.shape, self.channels)
        )

    @cached_property
    def is_grey(self) -> bool:
        """One channel, or three that are equal wherever there is something."""
        if self.channels != 3 or self.scan:
            return self.channels == 1 or bool(self.scan and self.scan.is_grey)
        present = self.present
        for strip in strips(self.shape, 1 << 16):
            # Each value but a pixel's first must repeat the one before; contiguous runs compare fastest.
            values = self.pixels[strip.slices].ravel()
            changes = values[1:] != values[:-1]
            changes[2::3] = False
            if changes.any() and (self.mask is None or (changes & present[strip.slices].ravel()[1:]).any()):
                return False
        return True


class Scan(NamedTuple):
    range: tuple[float, float] | None
    is_grey: bool


Image = ArrayLike | Picture


def scanned(
    read: Callable[[Window], tuple[Array, Array | None]], shape: Shape, name: str, rgb: bool, workers: Workers
) -> Picture:
    """A picture that stays where it is, given a function for any window's (h, w, C) pixels and their mask."""

    def piece(window: Window) -> Picture:
        pixels, mask = read(window)
        return as_picture(Picture(pixels, name, rgb, mask), name)

    def look(window: Window) -> tuple[Scan, int]:
        found = piece(window)
        return Scan(found.range, found.is_grey), 0 if found.mask is None else found.mask.shape[2]

    def opacity(window: Window) -> Array:
        mask = piece(window).mask
        own = np.float32(1) if mask is None else opacity_of(mask)
        return np.broadcast_to(own, (*window.shape, max(masks)))

    corner, corner_mask = read(Window(0, 1, 0, 1))
    pixels = Lazy((*shape, corner.shape[2]), native(corner).dtype, lambda window: native(read(window)[0]))
    scans, masks = zip(*workers.distribute(look, windows_of(pixels)), strict=True)
    ends = [end for scan in scans for end in scan.range or ()]
    scan = Scan((min(ends), max(ends)) if ends else None, all(scan.is_grey for scan in scans))
    mask = Lazy((*shape, max(masks)), np.dtype(np.float32), opacity) if any(masks) else None
    return Picture(pixels, name, rgb, mask, corner_mask is not None and corner_mask.dtype != bool, scan)


def checked(images: Iterable[Image], masks: Masks = None) -> list[Picture]:
    if not isinstance(images, Iterable) or isinstance(images, str) or getattr(images, "ndim", 3) < 3:
        raise InputError("give the sources as a list of arrays, such as [a, b]; for files, use fuselet.files")
    images = list(images)
    if not images:
        raise InputError("there are no sources; give at least one")
    given = [None] * len(images) if masks is None else list(masks)
    if len(given) != len(images):
        raise InputError(f"there are {len(images)} sources but {len(given)} masks; give None for a source without one")
    return [as_picture(image, f"source {k + 1}", given[k]) for k, image in enumerate(images)]


def as_picture(image: Image, name: str, mask: ArrayLike | None = None) -> Picture:
    """A named picture of real numbers in native order, whose mask covers every kind of gap, or is None."""
    given: Any = image if isinstance(image, Picture) else Picture(image)
    if given.scan:
        return given
    name, pixels = given.name or name, _as_array(given.pixels, given.name or name)
    mask = given.mask if mask is None else mask
    coverage = None if mask is None else _as_mask(np.asarray(mask), pixels, name)
    gaps = np.ma.getmask(given.pixels)
    if pixels.dtype.kind == "f" and not (np.isfinite(pixels.min()) and np.isfinite(pixels.max())):
        gaps = gaps | ~np.isfinite(pixels)
    if np.any(gaps):
        coverage = np.atleast_3d(~gaps) if coverage is None else coverage * np.atleast_3d(~gaps)
    if coverage is not None and coverage.min() >= full_scale(coverage.dtype):
        coverage = None
    return replace(given, pixels=pixels, name=name, mask=coverage)


def same_size(pictures: Sequence[Picture]) -> Sequence[Picture]:
    for picture in pictures[1:]:
        require_same_size(picture.name, picture.shape, pictures[0].name, pictures[0].shape)
    return pictures


def require_same_size(name: str, shape: Shape, first_name: str, first: Shape) -> None:
    if shape != first:
        raise InputError(
            f"{name} is {shape[1]}×{shape[0]} pixels, but {first_name} is {first[1]}×{first[0]}; "
            "crop or resize them to one size"
        )


def _as_array(pixels: Any, name: str) -> Array:
    try:
        array = np.asarray(pixels)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if array.dtype.kind not in "uif" or array.itemsize > 8:
        hint = "for files, use fuselet.files" if array.dtype.kind in "UO" else "convert it with astype"
        raise InputError(f"{name} must be an array of integers or floats, not of {array.dtype}; {hint}")
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            f"{name} has shape {array.shape}; it must be (height, width) or (height, width, channels), "
            "with at least one pixel"
        )
    check_size(name, array.shape)
    return native(array)


def _as_mask(mask: Array, pixels: Array, name: str) -> Array:
    if mask.shape not in (pixels.shape, pixels.shape[:2], (*pixels.shape[:2], 1)) or mask.dtype.kind not in "buif":
        raise InputError(
            f"the mask of {name} must be booleans of shape {pixels.shape[:2]}, not {mask.dtype} of shape {mask.shape}"
        )
    # Zeros and ones are a yes-or-no mask in any type.
    return np.atleast_3d(mask if mask.dtype.kind in "uf" and (mask.dtype.kind == "f" or mask.max() > 1) else mask > 0)
