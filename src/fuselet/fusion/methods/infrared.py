"""Which source is the infrared, and how it is made ready to lie on the visible one."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import cv2
import numpy as np

from fuselet.errors import InputError
from fuselet.fusion.methods.display import with_neutral_gaps
from fuselet.fusion.methods.palettes import heat_of, is_gaudy, palette_of, sample_of
from fuselet.image import Array, Image, Units, Window
from fuselet.image.filters import blurred, inpainted, window_min
from fuselet.image.lazy import derived, mapped, subsampled
from fuselet.image.luminance import read_planes
from fuselet.image.samples import as_type, luminance_shares, opacity_of
from fuselet.image.warping import stretching, warped
from fuselet.image.windows import strips
from fuselet.runtime.threads import shared

INFRARED_WORDS = frozenset(["ir", "infrared", "inf", "thermal", "lwir", "mwir", "tir"])
SMOOTHER = 8  # in the wrong order of bytes, noise is up to 256 times as strong
WHITE, RIM, CONVEX = 245, 6, 0.98  # as JPEG leaves white; the pixels that it rings over; a share of the hull
ASPECT_TOLERANCE = 0.08  # lets 5:4 and 4:3 sensors share a field of view


def infrared_among(images: Sequence[Image]) -> int:
    """Named so, or else in false colours, grey, of fewer pixels, of more bits, or the first: by the earliest clue."""

    def clues(k: int) -> tuple[int, ...]:
        image, path = images[k], PurePath(images[k].name.lower())
        words = {*re.findall("[a-z]+", path.stem), path.parent.name}
        is_named = bool(words & INFRARED_WORDS or re.search(r"\d_t(_|$)", path.stem))
        looks = palette_of(sample_of(image)) is not None, image.is_grey, -math.prod(image.shape), image.dtype.itemsize
        return image.meaning.role == "infrared", is_named, *looks

    return max(range(len(images)), key=clues)


def reading_of(image: Image) -> Callable[[Array], Array] | None:
    """What turns its pixels into values that rise with heat, if they do not already."""
    if image.dtype == np.uint16 and image.is_grey:
        rows = image.pixels[image.shape[0] // 3 : image.shape[0] // 3 + 32, :1024]
        as_given, swapped = (np.abs(np.diff(own.astype(np.float32), axis=1)).sum() for own in (rows, rows.byteswap()))
        return np.ndarray.byteswap if SMOOTHER * swapped < as_given else None
    if (palette := palette_of(colours := sample_of(image))) is not None:
        return partial(heat_of, palette)
    if is_gaudy(colours):
        raise InputError(
            f"{image.name} is in false colours of an unknown palette, so what is warm cannot be told; save it in grey"
        )
    return None


def without_margin(image: Image) -> Image:
    """A picture that was warped onto another's view is often padded with white, which would pass for heat.

    Padding holds the corners, and leaves a convex view. Nothing that is really hot has that shape.
    """
    pixels = image.pixels
    if image.mask is not None or image.dtype != np.uint8 or not isinstance(pixels, np.ndarray):
        return image
    rows, columns = (0, 0, -1, -1), (0, -1, 0, -1)
    if (pixels[rows, columns].min(axis=1) >= WHITE).sum() < 3:
        return image
    labels = cv2.connectedComponents((pixels.min(axis=2) >= WHITE).view(np.uint8))[1]
    margin = np.isin(labels, labels[rows, columns]) & (labels > 0)
    view = window_min((~margin).view(np.uint8), 2 * RIM + 1)
    if view.mean() < 0.25 or view.sum() < CONVEX * cv2.contourArea(cv2.convexHull(cv2.findNonZero(view))):
        return image
    return replace(image, mask=view[..., None] > 0)


def stretched(image: Image) -> tuple[Image, Units]:
    """An infrared picture in one channel, and its range, both without dead and hot pixels."""

    def in_grey(pixels: Array) -> Array:
        if image.is_grey:
            return pixels[..., :1].astype(
                np.uint8 if pixels.dtype == np.uint8 else np.float32, "C", copy=pixels.dtype != np.uint8
            )
        grey = np.empty(pixels.shape[:2], np.float32)
        colour = Image(pixels).with_meaning(luminance=luminance_shares(image.channels)).normalised(Units(0, 1))
        shared(lambda strip: read_planes(colour, strip, grey[strip.slices]), strips(colour.shape, 1 << 20))
        return grey[..., None]

    grey = with_neutral_gaps(image, in_grey)
    ends = shared(lambda strip: cv2.minMaxLoc(cv2.medianBlur(grey[strip.slices], 3))[:2], strips(image.shape, 1 << 20))
    low, high = float(np.min(ends)), float(np.max(ends))
    if grey.dtype != np.uint8:  # and therefore a copy
        grey = mapped(lambda own: np.clip(own, low - (high - low) / 8, high + (high - low) / 8, out=own), grey)
    mask = None if image.mask is None else mapped(lambda own: (own > 0).all(axis=2, keepdims=True), image.mask)
    units = Units(low, high) if high > low else Units(low - 1, high + 1)
    return replace(image, pixels=grey, mask=mask).with_meaning(role="infrared"), units


def continued(image: Image) -> Image:
    """Smoothly, beyond its view. Filled from the visible picture, as gaps are, it would show bright things as warm."""
    step = max(max(image.shape) // 192, 1)
    values, known = (subsampled(own, step)[..., 0].astype(np.float32) for own in (image.pixels, image.mask))
    known = (known > 0).astype(np.float32)
    smooth = blurred(inpainted(values, known), 3)[..., None]
    warp, mask = stretching(image.shape, known.shape), image.mask
    assert mask is not None

    def read(window: Window) -> Array:
        beyond = warped(smooth, warp, window, cv2.INTER_LINEAR)
        return as_type(beyond + opacity_of(mask[window.slices]) * (image.pixels[window.slices] - beyond), image.dtype)

    return replace(image, pixels=derived(read, image.pixels.shape, image.dtype, [image.pixels]), mask=None)


def resized_to(image: Image, model: Image) -> Image:
    (height, width), (own_height, own_width) = model.shape, image.shape
    if abs(np.log(own_width * height / (own_height * width))) > ASPECT_TOLERANCE:
        raise InputError(
            f"{image.name} is {own_width}×{own_height} pixels and {model.name} {width}×{height}, so they cannot "
            "have the same field of view; crop them to one shape, or align them"
        )
    return image if image.shape == model.shape else image.resized(model.shape)
