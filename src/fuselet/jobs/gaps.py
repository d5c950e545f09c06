"""Missing pixels. Each source's gaps are filled from the others, so that the pipeline never meets one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import cv2
import numpy as np

from fuselet.pipeline.colour import Source
from fuselet.rules.maps import blurred, each_map
from fuselet.runtime.lazy import Pixels, derived, mapped
from fuselet.runtime.memory import contiguous
from fuselet.runtime.samples import full_scale, opacity_of
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Patch, Window

FADE = 29  # pixels over which a source's own brightness gives way to the others' inside its gap


def with_gaps_filled(sources: Sequence[Source], masks: Sequence[Pixels | None]) -> list[Source]:
    """A gap gets the other sources' detail, joined smoothly to the source's own level at the rim."""
    inputs = [source.pixels for source in sources]
    return [
        source
        if masks[k] is None
        else replace(
            source,
            pixels=derived(partial(_filled, sources, masks, k), source.pixels.shape, source.pixels.dtype, inputs),
        )
        for k, source in enumerate(sources)
    ]


def union_of(masks: Sequence[Pixels | None]) -> Pixels | None:
    """The greatest opacity, from 0 to 1; None if a source has no gaps."""
    if any(mask is None for mask in masks):
        return None
    return mapped(lambda *own: reduce(np.maximum, map(opacity_of, own)), *masks)


def blank_gaps(image: Array, union: Array, originals: Sequence[Array]) -> Array:
    """NaN or 0 where no source has anything, unless they are one picture fused with itself."""
    missing = (union if union.shape[2] == image.shape[2] else union.max(axis=2, keepdims=True)) == 0
    alike = all(own.dtype == image.dtype and np.array_equal(own, originals[0]) for own in originals)
    np.copyto(image, np.nan if image.dtype.kind == "f" else np.atleast_3d(originals[0]) if alike else 0, where=missing)
    return image


def _filled(sources: Sequence[Source], masks: Sequence[Pixels | None], k: int, tile: Window) -> Array:
    owner, mask = sources[k], masks[k]
    assert mask is not None
    whole = mask[tile.slices] >= full_scale(mask.dtype)
    if whole.all():
        return owner.pixels[tile.slices]
    window = tile.grown(2 * FADE, owner.pixels.shape[:2])
    own, cover = _planes(owner, mask, window)
    total, weight, most = np.zeros_like(own), np.zeros_like(own), np.zeros_like(own)
    for source, other_mask in zip(sources, masks, strict=True):
        other, other_cover = (own, cover) if source is owner else _planes(source, other_mask, window)
        if len(other) != len(own) or (source.is_colour and not owner.is_colour):
            other, other_cover = np.tensordot(np.array(source.luminance, np.float32), other, 1), other_cover.min(axis=0)
        total += other * other_cover
        weight += other_cover
        np.maximum(most, other_cover, out=most)
    consensus = total / (weight + 1e-20)
    if not weight.all():
        consensus = np.where(weight > 0, consensus, 0.5 + _spread(consensus - 0.5, np.minimum(weight, 1)))
    guess = consensus + _spread(own - consensus, cover) if len(sources) > 1 else consensus
    filled = Patch(guess + cover / (most + 1e-20) * (own - guess), window.top, window.left).crop(tile)
    return np.where(whole, owner.pixels[tile.slices], owner.in_own_units(np.moveaxis(filled, 0, 2)))


def _planes(source: Source, mask: Pixels | None, window: Window) -> tuple[Array, Array]:
    """(C, h, w) values in 0…1, which are 0 in the gaps, and their opacity."""
    cover = np.ones((*window.shape, 1), np.float32) if mask is None else opacity_of(mask[window.slices])
    cover = contiguous(np.moveaxis(cover, 2, 0))
    with np.errstate(all="ignore"):  # anything may lie under a mask
        return np.where(cover > 0, source.channels(window), 0), cover


def _spread(values: Array, known: Array) -> Array:
    """Known values carried smoothly a little way into the unknown, where they fade to 0."""

    def wide(maps: Array) -> Array:
        return blurred(maps, 1.5) + 0.05 * each_map(
            lambda one, out: cv2.blur(cv2.blur(one, (FADE, FADE)), (FADE, FADE), out), maps
        )

    return wide(values * known) / (wide(known) + 0.002)
