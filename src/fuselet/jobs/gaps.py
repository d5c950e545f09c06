"""Missing pixels. Each source's gaps are filled from the others, so that the pipeline never meets one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from fuselet.jobs.pictures import Picture, full_scale
from fuselet.pipeline.colour import Source
from fuselet.rules.maps import blurred
from fuselet.runtime.kernel import Array
from fuselet.runtime.windows import Patch, Window, tiles

TILE = (768, 768)
MARGIN = 96
FADE = 12  # pixels over which a source's own brightness gives way to the others' inside its gap


def with_gaps_filled(sources: Sequence[Source], masks: Sequence[Array | None]) -> list[Source]:
    """A gap gets the other sources' detail, joined smoothly to the source's own level at the rim."""
    if all(mask is None for mask in masks):
        return list(sources)
    shape = sources[0].pixels.shape[:2]
    copies = [
        source.pixels if mask is None else source.pixels.copy() for source, mask in zip(sources, masks, strict=True)
    ]
    for tile in (tile for row in tiles(shape, TILE) for tile in row):
        if all(mask is None or mask[tile.slices].min() >= full_scale(mask.dtype) for mask in masks):
            continue
        window = tile.grown(MARGIN, shape)
        for source, mask, copy, planes in zip(sources, masks, copies, _filled(sources, masks, window), strict=True):
            if mask is not None:
                values = np.moveaxis(Patch(planes, window.top, window.left).crop(tile), 0, 2)
                np.copyto(
                    copy[tile.slices], source.in_own_units(values), where=mask[tile.slices] < full_scale(mask.dtype)
                )
    return [replace(source, pixels=copy) for source, copy in zip(sources, copies, strict=True)]


def union_of(masks: Sequence[Array | None]) -> Array | None:
    """The greatest opacity, from 0 to 1; None if a source has no gaps."""
    given = [mask for mask in masks if mask is not None]
    if len(given) < len(masks):
        return None
    return reduce(np.maximum, (np.divide(mask, full_scale(mask.dtype), dtype=np.float32) for mask in given))


def restore_gaps(image: Array, pictures: Sequence[Picture]) -> Array | None:
    """Blank what no source has, and return the union of their masks."""
    union = union_of([picture.mask for picture in pictures])
    if union is None:
        return None
    union = union if union.shape[2] == image.shape[2] else union.max(axis=2, keepdims=True)
    missing, first = np.broadcast_to(union == 0, image.shape), np.atleast_3d(pictures[0].pixels)
    image[missing] = np.nan if image.dtype.kind == "f" else 0
    if image.dtype.kind != "f" and all(np.array_equal(picture.pixels, pictures[0].pixels) for picture in pictures):
        np.copyto(image, first, "unsafe", missing & (first.dtype == image.dtype))  # a picture fused with itself
    return union


def _filled(sources: Sequence[Source], masks: Sequence[Array | None], window: Window) -> list[Array]:
    """Every source's (C, h, w) planes in 0…1."""
    values, covers = [], []
    for source, mask in zip(sources, masks, strict=True):
        cover = (
            np.ones((1, *window.shape), np.float32)
            if mask is None
            else _planes(mask, window, 0, full_scale(mask.dtype))
        )
        values.append(np.where(cover > 0, _planes(source.pixels, window, source.units.black, source.units.span), 0))
        covers.append(cover)
    filled = []
    for owner, own, cover in zip(sources, values, covers, strict=True):
        total, weight, most = np.zeros_like(own), np.zeros_like(own), np.zeros_like(own)
        for source, other, other_cover in zip(sources, values, covers, strict=True):
            if len(other) != len(own) or (source.is_colour and not owner.is_colour):
                other, other_cover = (
                    np.tensordot(np.array(source.luminance, np.float32), other, 1),
                    other_cover.min(axis=0),
                )
            total += other * other_cover
            weight += other_cover
            np.maximum(most, other_cover, out=most)
        consensus = total / (weight + 1e-20)
        consensus = np.where(weight > 0, consensus, 0.5 + _spread(consensus - 0.5, np.minimum(weight, 1)))
        guess = consensus + _spread(own - consensus, cover)
        filled.append(guess + cover / (most + 1e-20) * (own - guess))
    return filled


def _planes(pixels: Array, window: Window, black: float, span: float) -> Array:
    with np.errstate(all="ignore"):  # anything may lie under a mask
        return np.moveaxis((pixels[window.slices] - np.float64(black)) / span, 2, 0).astype(np.float32, order="C")


def _spread(values: Array, known: Array) -> Array:
    """Known values carried smoothly a little way into the unknown, where they fade to 0."""

    def wide(maps: Array) -> Array:
        return blurred(maps, 1.5) + 0.05 * blurred(maps, FADE)

    return wide(values * known) / (wide(known) + 0.002)
