"""Presets: each puts unlike sources on a scale for display, and has a rule of its own."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import cv2
import numpy as np

from fuselet.alignment.warping import stretching, warped
from fuselet.errors import InputError, unknown_name
from fuselet.jobs.aligning import aligned
from fuselet.jobs.ghosts import without_ghosts
from fuselet.jobs.pictures import Picture
from fuselet.jobs.sources import Prepared, Target, as_sources, common_dtype, in_common_units, uses_full_scale
from fuselet.pipeline.colour import Source, Units, luminance_shares
from fuselet.rules.history import STILL, History
from fuselet.runtime.lazy import Lazy, Pixels, mapped, subsampled, with_channels
from fuselet.runtime.samples import full_scale
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Window, strips

INFRARED_WORDS = frozenset(["ir", "infrared", "inf", "thermal", "lwir", "mwir", "tir"])
INFRARED_SPAN = 0.8  # of the display's range, so that the scenery does not outweigh the visible picture's
ASPECT_TOLERANCE = 0.08  # lets 5:4 and 4:3 sensors share a field of view
HOUNSFIELD = Units(-200, 1200)  # air and fat are black, and bone is white


def check_preset(preset: str | None) -> str | None:
    if preset is not None and preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    return preset


def prepare(pictures: Sequence[Picture], preset: str | None, align: bool = False, history: History = STILL) -> Prepared:
    if check_preset(preset) == "thermal":
        return thermal(pictures, history, align)  # it has to make the sizes equal first
    return PRESETS.get(preset or "", plain)(aligned(pictures, 0, history) if align else pictures, history)


def plain(pictures: Sequence[Picture], history: History) -> Prepared:
    if history is STILL:
        return in_common_units(pictures)
    is_8_bit = common_dtype(pictures) == np.uint8
    return in_common_units(
        pictures, Units(0, 255) if is_8_bit else _steady(history, "range", in_common_units(pictures).target.units)
    )


def thermal(pictures: Sequence[Picture], history: History = STILL, align: bool = False) -> Prepared:
    """The result has the visible picture's size, and is 8-bit if that is, and otherwise 16-bit."""
    index = history.once("infrared", lambda: _infrared_index(pictures))
    visible = [picture for k, picture in enumerate(pictures) if k != index] or list(pictures)
    infrared, units = _stretched(pictures[index])
    units = _steady(history, "infrared", units)
    ordered = [*pictures[:index], _resized_to(infrared, visible[0]), *pictures[index + 1 :]]
    ordered = aligned(ordered, list(pictures).index(visible[0]), history) if align else ordered
    margin = units.span * (1 / INFRARED_SPAN - 1) / 2
    scales = [
        Units(units.black - margin, units.white + margin)
        if k == index
        else _steady(history, f"visible {k}", display_units(picture))
        for k, picture in enumerate(pictures)
    ]
    return Prepared(ordered, as_sources(ordered, scales), _display_target(visible), index)


def medical(pictures: Sequence[Picture], history: History) -> Prepared:
    """The result is 8-bit if every source is, and otherwise 16-bit."""
    windowed, scales = zip(*map(_windowed_scan, pictures), strict=True)
    steady = [_steady(history, f"scan {k}", units) for k, units in enumerate(scales)]
    return Prepared(windowed, as_sources(windowed, steady), _display_target(pictures))


def exposure(pictures: Sequence[Picture], history: History) -> Prepared:
    """The result has the sources' type and units."""
    prepared = in_common_units(pictures, _steady(history, "display", display_scale(pictures)))
    return replace(prepared, sources=without_ghosts(prepared.sources))


PRESETS: dict[str, Callable[[Sequence[Picture], History], Prepared]] = {
    "thermal": thermal,
    "medical": medical,
    "exposure": exposure,
}


def _steady(history: History, name: str, units: Units) -> Units:
    black = history.number(f"{name} black", units.black)
    return Units(black, black + history.number(f"{name} span", units.span))


def display_scale(pictures: Sequence[Picture]) -> Units:
    """Black and white for pictures that share their units, in their common type."""
    scale = full_scale(common_dtype(pictures))
    own = [(display_units(picture), scale / full_scale(picture.pixels.dtype)) for picture in pictures]
    return Units(min(units.black * gain for units, gain in own), max(units.white * gain for units, gain in own))


def display_units(picture: Picture) -> Units:
    """The type's full scale where the values plainly use it, and otherwise their own range."""
    dtype = picture.pixels.dtype
    if dtype == np.uint8:
        return Units(0, 255)
    low, high = picture.range or (0, 0)
    if uses_full_scale(picture) and 0 <= low <= high <= full_scale(dtype):
        return Units(0, full_scale(dtype))
    return Units(min(low, 0), high if high > min(low, 0) else high + 1)


def _display_target(pictures: Sequence[Picture]) -> Target:
    dtype: np.dtype[Any] = np.dtype(
        np.uint8 if all(picture.pixels.dtype == np.uint8 for picture in pictures) else np.uint16
    )
    return Target(dtype, Units(0, full_scale(dtype)), (0, full_scale(dtype)))


def _infrared_index(pictures: Sequence[Picture]) -> int:
    """Named so, or else grey, of fewer pixels, of more bits, or the first: the earliest clue that tells them apart."""

    def clues(k: int) -> tuple[bool, bool, int, int]:
        picture, path = pictures[k], PurePath(pictures[k].name.lower())
        words = {*re.findall("[a-z]+", path.stem), path.parent.name}
        height, width = picture.pixels.shape[:2]
        return bool(words & INFRARED_WORDS), picture.is_grey, -height * width, picture.pixels.dtype.itemsize

    return max(range(len(pictures)), key=clues)


def _tamed(picture: Picture, convert: Callable[[Array], Array]) -> Pixels:
    """A function of the pixels, once they have a harmless value in the gaps."""
    if picture.mask is None:
        return mapped(convert, picture.pixels)
    middle = picture.pixels.dtype.type(sum(picture.range or (0, 0)) / 2)
    return mapped(lambda pixels, mask: convert(np.where(mask > 0, pixels, middle)), picture.pixels, picture.mask)


def _stretched(picture: Picture) -> tuple[Picture, Units]:
    """An infrared picture in one channel, and its range, both without dead and hot pixels."""

    def in_grey(pixels: Array) -> Array:
        if picture.is_grey:
            return (
                np.ascontiguousarray(pixels[..., :1])
                if pixels.dtype == np.uint8
                else pixels[..., :1].astype(np.float32, "C")
            )
        grey, shares = np.empty(pixels.shape[:2], np.float32), luminance_shares(picture.channels)
        Source(pixels.astype(np.float32) if pixels.dtype == np.float16 else pixels, Units(0, 1), shares, True).read(
            Window.whole(grey.shape), grey
        )
        return grey[..., None]

    grey = _tamed(picture, in_grey)
    ends = [cv2.minMaxLoc(cv2.medianBlur(grey[strip.slices], 3))[:2] for strip in strips(picture.shape, 1 << 22)]
    low, high = float(np.min(ends)), float(np.max(ends))
    if grey.dtype != np.uint8:  # and therefore a copy
        grey = mapped(lambda own: np.clip(own, low - (high - low) / 8, high + (high - low) / 8, out=own), grey)
    mask = None if picture.mask is None else mapped(lambda own: (own > 0).all(axis=2, keepdims=True), picture.mask)
    units = Units(low, high) if high > low else Units(low - 1, high + 1)
    return replace(picture, pixels=grey[..., 0] if picture.pixels.ndim == 2 else grey, mask=mask), units


def _resized_to(picture: Picture, model: Picture) -> Picture:
    (height, width), (own_height, own_width) = model.pixels.shape[:2], picture.pixels.shape[:2]
    if (height, width) == (own_height, own_width):
        return picture
    if abs(np.log(own_width * height / (own_height * width))) > ASPECT_TOLERANCE:
        raise InputError(
            f"{picture.name} is {own_width}×{own_height} pixels and {model.name} {width}×{height}, so they cannot "
            "have the same field of view; crop them to one shape"
        )

    def scaled(image: Pixels, method: int) -> Pixels:
        if not isinstance(image, Lazy) and not isinstance(model.pixels, Lazy):
            return with_channels(
                cv2.resize(image, (width, height), interpolation=method if width > own_width else cv2.INTER_AREA)
            )
        warp = stretching(model.shape, picture.shape)
        return Lazy((height, width, 1), image.dtype, lambda window: warped(with_channels(image), warp, window, method))

    mask = (
        None
        if picture.mask is None
        else scaled(mapped(lambda own: own.astype(np.float32), picture.mask), cv2.INTER_LINEAR)
    )
    return replace(
        picture,
        pixels=scaled(picture.pixels, cv2.INTER_CUBIC),
        mask=None if mask is None else mapped(lambda own: own > 0.99, mask),
    )


def _windowed_scan(picture: Picture) -> tuple[Picture, Units]:
    """False colours and 8-bit pictures are ready for display. Other scans are windowed."""
    if picture.pixels.dtype == np.uint8 or not picture.is_grey:
        return picture, display_units(picture)
    low, high = picture.range or (0, 0)
    values = _tamed(picture, lambda own: own.astype(np.float32))
    if low < -500 and high > 0:  # only CT has air at −1000
        units = HOUNSFIELD
    else:
        white = float(np.quantile(subsampled(values, 1 + max(picture.shape) // 512), 0.999))
        units = Units(low, white if white > low else max(high, low + 1))
    # In place, since `_tamed` gives a copy.
    values = mapped(lambda own: np.clip(own, units.black, units.white, out=own), values)
    return replace(picture, pixels=values[..., 0] if picture.pixels.ndim == 2 else values), units
