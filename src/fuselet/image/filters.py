"""Filtering and resizing stacks of maps, whose last two axes are rows and columns."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from fuselet.image.windows import Patch, Shape, Window, strips
from fuselet.runtime.threads import shared
from fuselet.runtime.types import Array

STRIP = 1 << 16  # cells


def each_map(function: Callable[[Array, Array], object], maps: Array, shape: Shape | None = None) -> Array:
    """Call function(map, out) for every map of a stack."""
    out = np.empty((*maps.shape[:-2], *(shape or maps.shape[-2:])), maps.dtype)
    if maps.ndim == 2:
        function(maps, out)
    else:
        size = max(math.prod(own.shape[-2:]) for own in (maps, out))
        shared(lambda index: function(maps[index], out[index]), list(np.ndindex(maps.shape[:-2])), size)
    return out


def by_rows(function: Callable[..., Array], *maps: Array) -> Array:
    """A function of single cells, in strips that stay in the cache and are shared between the workers."""
    first, *others = strips(maps[0].shape[-2:], STRIP)
    if not others:
        return function(*maps)
    top = function(*(own[..., first.slices[0], :] for own in maps))
    out = np.empty((*top.shape[:-2], *maps[0].shape[-2:]), top.dtype)
    out[..., first.slices[0], :] = top

    def fill(strip: Window) -> None:
        out[..., strip.slices[0], :] = function(*(own[..., strip.slices[0], :] for own in maps))

    shared(fill, others)
    return out


def window_mean(maps: Array, size: int) -> Array:
    """The mean over size × size, mirrored at the edges with the end sample repeated."""
    # Not a box filter, whose running sums leave a large value's rounding error among the small ones after it.
    taps = np.full(size, 1 / size, maps.dtype)
    return each_map(lambda one, out: cv2.sepFilter2D(one, -1, taps, taps, out, borderType=cv2.BORDER_REFLECT), maps)


def window_max(maps: Array, size: int) -> Array:
    return each_map(lambda one, out: cv2.dilate(one, np.ones((size, size), np.uint8), out), maps)


def window_min(maps: Array, size: int) -> Array:
    return each_map(lambda one, out: cv2.erode(one, np.ones((size, size), np.uint8), out), maps)


def blurred(maps: Array, sigma: float) -> Array:
    """A Gaussian blur, done at a lower resolution if it is wide."""
    shape = maps.shape[-2:]
    factor = min(int(sigma / 2), *shape)
    if factor > 1:
        return resized(blurred(resized(maps, (shape[0] // factor, shape[1] // factor)), sigma / factor), shape)
    return each_map(lambda one, out: cv2.GaussianBlur(one, (0, 0), sigma, out, borderType=cv2.BORDER_REFLECT), maps)


def inpainted(maps: Array, known: Array) -> Array:
    """Where `known` falls short of 1, the rest is made up smoothly from the known values around."""
    shape = known.shape[-2:]
    if max(shape) == 1:
        return maps
    half = (shape[0] + 1) // 2, (shape[1] + 1) // 2
    weight = known + np.float32(1e-12)
    support = blurred(resized(weight, half), 0.7)
    coarse = inpainted(blurred(resized(maps * weight, half), 0.7) / support, np.minimum(2 * support, 1))
    smooth = resized(coarse, shape)
    return smooth + known * (maps - smooth)


def quantile(values: Array, share: float) -> float:
    """Of a map, from at most about 30,000 evenly spread samples."""
    step = 1 + int(np.sqrt(values.size / 30_000))
    ordered = np.sort(values[..., ::step, ::step], axis=None)
    return float(ordered[round(share * (ordered.size - 1))])


def sampled(maps: Array, shape: Shape, window: Window) -> Patch:
    """A patch that covers a window of `resized(maps, shape)`, for maps smaller by a whole factor."""
    factor = shape[0] // maps.shape[-2]
    if factor == 1:
        return Patch(maps)
    coarse = window.coarser(factor).grown(1, maps.shape[-2:])
    fine = coarse.finer(factor)
    return Patch(resized(Patch(maps).crop(coarse), fine.shape), fine.top, fine.left)


def resized(maps: Array, shape: Shape) -> Array:
    """Averaged when shrinking, interpolated when growing."""
    if maps.shape[-2:] == shape:
        return maps
    method = cv2.INTER_AREA if shape < maps.shape[-2:] else cv2.INTER_LINEAR
    return each_map(lambda one, out: cv2.resize(one, shape[::-1], out, interpolation=method), maps, shape)


def pooled(maps: Array, halvings: int) -> Array:
    """Means over blocks of 2 ** halvings squared; unchanged if that is not positive."""
    halvings = max(halvings, 0)
    return resized(maps, (maps.shape[-2] >> halvings, maps.shape[-1] >> halvings))


def smoothed(maps: Array) -> Array:
    """By 1, 2, 1 each way."""
    return each_map(lambda one, out: cv2.GaussianBlur(one, (3, 3), 0, out, borderType=cv2.BORDER_REPLICATE), maps)


def halved(maps: Array) -> Array:
    """Means of 2×2. An odd last row or column is repeated."""
    rows, columns = (side % 2 for side in maps.shape[-2:])
    if rows or columns:
        maps = np.pad(maps, [(0, 0)] * (maps.ndim - 2) + [(0, rows), (0, columns)], mode="edge")
    return pooled(maps, 1)


def doubled(maps: Array, shape: tuple[int, ...]) -> Array:
    """Back to the shape that they had before `halved`."""
    return resized(maps, (2 * maps.shape[-2], 2 * maps.shape[-1]))[..., : shape[0], : shape[1]]
