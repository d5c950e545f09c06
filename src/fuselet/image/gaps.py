"""Missing pixels. Each source's gaps are filled from the others, so that the engine never meets one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import cv2
import numpy as np

from fuselet.image.filters import blurred, each_map, window_max, window_min
from fuselet.image.lazy import Pixels, derived, mapped
from fuselet.image.samples import full_scale, opacity_of
from fuselet.image.windows import Patch, Window
from fuselet.runtime.memory import contiguous
from fuselet.runtime.types import Array

if TYPE_CHECKING:
    from fuselet.image.image import Image

FADE = 29  # pixels over which a source's own brightness gives way to the others' inside its gap


def with_gaps_filled(sources: Sequence["Image"]) -> list["Image"]:
    """A gap in a normalised source gets the others' detail, joined smoothly to its own level at the rim."""
    inputs = [source.pixels for source in sources]
    return [
        own
        if own.mask is None
        else replace(own, pixels=derived(partial(_gapless, sources, own), own.pixels.shape, own.dtype, inputs))
        for own in sources
    ]


def union_of(masks: Sequence[Pixels | None]) -> Pixels | None:
    """The greatest opacity, from 0 to 1; None if a source has no gaps."""
    if any(mask is None for mask in masks):
        return None
    return mapped(lambda *own: reduce(np.maximum, map(opacity_of, own)), *masks)


def with_gaps_cleared(image: Array, union: Array, originals: Sequence[Array]) -> Array:
    """NaN or 0 where no source has anything, unless they are one picture fused with itself."""
    missing = (union if union.shape[2] == image.shape[2] else union.max(axis=2, keepdims=True)) == 0
    alike = originals and all(own.dtype == image.dtype and np.array_equal(own, originals[0]) for own in originals)
    np.copyto(image, np.nan if image.dtype.kind == "f" else originals[0] if alike else 0, where=missing)
    return image


def _gapless(sources: Sequence["Image"], owner: "Image", tile: Window) -> Array:
    assert owner.mask is not None
    whole = owner.mask[tile.slices] >= full_scale(owner.mask.dtype)
    if whole.all():
        return owner.pixels[tile.slices]
    left, top, width, height = cv2.boundingRect((~whole).any(axis=2).view(np.uint8))
    gap = Window(top, top + height, left, left + width)
    window = gap.shifted(*tile.corner).grown(2 * FADE, owner.shape)
    own, cover = _planes(owner, window)
    total, weight, most = np.zeros_like(own), np.zeros_like(own), np.zeros_like(own)
    for source in sources:
        other, other_cover = (own, cover) if source is owner else _planes(source, window)
        if len(other) != len(own) or (owner.is_grey and not source.is_grey):
            other = np.tensordot(np.array(source.meaning.luminance, np.float32), other, 1)
            other_cover = other_cover.min(axis=0)
        total += other * other_cover
        weight += other_cover
        np.maximum(most, other_cover, out=most)
    consensus = total / (weight + 1e-20)
    if not weight.all():
        consensus = np.where(weight > 0, consensus, 0.5 + _spread(consensus - 0.5, np.minimum(weight, 1)))
    # A source that fades out by itself has no rim to join.
    near_rim = window_max((cover - window_min(cover, 3) > most / 3).astype(np.float32), 2 * FADE + 1)
    guess = consensus + _spread(own - consensus, cover * near_rim) if len(sources) > 1 else consensus
    joined = Patch(guess + cover / (most + 1e-20) * (own - guess), window.top, window.left)
    pixels, filled = owner.pixels[tile.slices].copy(), np.moveaxis(joined.crop(gap.shifted(*tile.corner)), 0, 2)
    np.copyto(pixels[gap.slices], owner.in_own_units(filled), where=~whole[gap.slices])
    return pixels


def _planes(source: "Image", window: Window) -> tuple[Array, Array]:
    """(C, h, w) values in 0…1, which are 0 in the gaps, and their opacity."""
    cover = np.ones((*window.shape, 1), np.float32) if source.mask is None else opacity_of(source.mask[window.slices])
    cover = contiguous(np.moveaxis(cover, 2, 0))
    with np.errstate(all="ignore"):  # anything may lie under a mask
        return np.where(cover > 0, source.planes(window), 0), cover


def _spread(values: Array, known: Array) -> Array:
    """Known values carried smoothly a little way into the unknown, where they fade to 0."""

    def wide(maps: Array) -> Array:
        return blurred(maps, 1.5) + 0.05 * each_map(
            lambda one, out: cv2.blur(cv2.blur(one, (FADE, FADE)), (FADE, FADE), out), maps
        )

    return wide(values * known) / (wide(known) + 0.002)
