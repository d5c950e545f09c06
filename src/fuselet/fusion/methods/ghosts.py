"""Remove from a bracket of exposures what moved between them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from fuselet.image import Array, Image, Window
from fuselet.image.filters import blurred, inpainted, resized, window_max, window_min
from fuselet.image.lazy import derived, subsampled
from fuselet.image.warping import source_window, stretching, warped
from fuselet.image.windows import strips
from fuselet.rules.arithmetic import ramp
from fuselet.runtime.memory import contiguous
from fuselet.runtime.threads import shared

WORKING_PIXELS = 150_000
STEPS = 64  # points on a curve between two exposures
SLACK = 0.03  # of full scale: by how much either exposure may be off without anything having moved
CLEAR = 0.09  # beyond the slack: certainly something else
CLIPPED = (0.42, 0.47)  # from mid-grey: where a frame ceases to say what another would show
STRAIGHT = 0.75  # above this a camera compresses its highlights, so a value says only that the scene is brighter
LEAST_CORE = 3  # working pixels across: anything thinner is an edge slightly out of register


def without_ghosts(sources: Sequence[Image], repair: bool) -> list[Image]:
    """Where a frame contradicts its neighbour nearer the best exposed one, that neighbour, re-exposed, replaces it.

    Even without `repair`, it does so where the frame has a gap, as at the border of an aligned one.
    """
    sources = list(sources)
    if len({(source.pixels.shape, source.is_grey) for source in sources}) > 1:
        return sources
    small = shared(_reduced, sources)
    whole = [_without_gaps(source, small[0].shape[1:]) for source in sources]
    order = sorted(range(len(sources)), key=lambda k: float(small[k].mean()))
    middle = order.index(best_exposed(sources))
    for run in (order[middle:], order[middle::-1]):
        for trusted, other in pairwise(run):
            curves = shared(lambda pair: _curve(*pair), list(zip(small[trusted], small[other], strict=True)))
            if not whole[other].all():
                sources[other] = _completed(
                    sources[other], sources[trusted], small[other], small[trusted], whole[other], curves
                )
                small[other] = _reduced(sources[other])
            known = whole[other] * whole[trusted]
            if repair and (moved := _contradiction(small[trusted], small[other], curves, known)).any():
                sources[other] = _repaired(sources[other], sources[trusted], moved, curves)
                small[other] = _reduced(sources[other])
    return sources


def best_exposed(sources: Sequence[Image]) -> int:
    def distance_from_grey(source: Image) -> float:
        sample, units = subsampled(source.pixels, max(min(source.shape) // 128, 1)), source.meaning.units
        return float(np.abs(np.nan_to_num((sample - np.float32(units.black)) / units.span) - 0.5).mean())

    return int(np.argmin(list(map(distance_from_grey, sources))))


def _reduced(source: Image) -> Array:
    """(channels, h, w) in 0…1."""
    height, width = source.shape
    factor = min(max(round(np.sqrt(height * width / WORKING_PIXELS)), 1), height, width)
    sample, units = subsampled(source.pixels, max(factor // 3, 1)), source.meaning.units
    planes = shared(
        lambda channel: resized(sample[..., channel].astype(np.float32), (height // factor, width // factor)),
        range(source.channels),
        sample[..., 0].size,
    )
    return blurred((np.array(planes) - np.float32(units.black)) / np.float32(units.span), 0.8)


def _curve(trusted: Array, other: Array) -> Array:
    """The other frame's usual value at even steps of the trusted one's: medians, which moving things do not shift."""
    steps = np.rint(np.clip(trusted, 0, 1) * STEPS).ravel()
    ordered = np.sort(2 * steps + np.clip(other, 0, 1).ravel())
    present, starts, counts = np.unique(np.floor(ordered / 2), return_index=True, return_counts=True)
    # A value that only a moving thing has would vouch for itself, so rare ones are taken from the histograms.
    ranked = np.sort(other, axis=None)[starts + counts // 2]
    typical = np.where(counts > trusted.size / 50, ordered[starts + counts // 2] - 2 * present, ranked)
    return np.maximum.accumulate(np.interp(np.arange(STEPS + 1), present, typical))


def _applied(curve: Array, values: Array, beyond: tuple[float | None, float | None] = (None, None)) -> Array:
    places = np.clip(values, 0, 1).astype(np.float32) * np.float32(STEPS)
    before = np.minimum(places.astype(np.intp), STEPS - 1)
    found = (
        curve.astype(np.float32)[before]
        + (places - before.astype(np.float32)) * np.diff(curve).astype(np.float32)[before]
    )
    for end, is_past in zip(beyond, (np.less(values, 0), np.greater(values, 1)), strict=True):
        if end is not None:
            found[is_past] = end
    return found


def _contradiction(trusted: Array, other: Array, curves: list[Array], known: Array) -> Array:
    """From 0 to 1. A clipped value contradicts nothing that lies beyond it."""
    excess = [
        np.maximum(_applied(curve, low, (0, None)) - own, own - _applied(curve, high, (None, 1))) - SLACK
        for curve, own, low, high in zip(
            curves,
            other,
            np.minimum(window_min(trusted, 3) - SLACK, STRAIGHT),
            window_max(trusted, 3) + SLACK,
            strict=True,
        )
    ]
    doubt = np.max(excess, axis=0) * known
    _, regions = cv2.connectedComponents(window_max((doubt > 0).astype(np.uint8), 3))
    certain = np.unique(regions[window_min(doubt, LEAST_CORE) > CLEAR])
    return ramp(blurred(window_max(np.isin(regions, certain).astype(np.float32), 5), 1.5), 0.05, 0.8)


def _repaired(source: Image, trusted: Image, moved: Array, curves: list[Array]) -> Image:
    return _mixed(source, trusted, moved[None], lambda _, model: _re_exposed(curves, model))


def _without_gaps(source: Image, shape: tuple[int, ...]) -> Array:
    """1 in the cells that are well clear of them."""
    gaps = np.zeros(shape, np.float32)
    if source.mask is None:
        return 1 - gaps
    for strip in strips(source.shape, 1 << 20):
        rows, columns, _ = np.unravel_index(np.flatnonzero((mask := source.mask[strip.slices]) == 0), mask.shape)
        gaps[(rows + strip.top) * shape[0] // source.shape[0], columns * shape[1] // source.shape[1]] = 1
    return 1 - window_max(gaps, 7)


def _completed(source: Image, trusted: Image, own: Array, model: Array, whole: Array, curves: list[Array]) -> Image:
    """In its gaps: the trusted frame, re-exposed and joined to its level; where that is clipped, the level alone."""
    errors = own - np.array([_applied(*pair) for pair in zip(curves, model, strict=True)])
    maps = np.concatenate(
        [np.minimum(2 * blurred(1 - whole, 1.5), 1)[None], inpainted(np.concatenate([own, errors]), whole)]
    )

    def stand_in(levels: Array, values: Array) -> Array:
        level, error = np.split(levels, 2, axis=1)
        is_clipped = ramp(np.abs(values - 0.5).max(axis=1, keepdims=True), *CLIPPED)
        return is_clipped * level + (1 - is_clipped) * (_re_exposed(curves, values) + error)

    return _mixed(source, trusted, maps, stand_in)


def _re_exposed(curves: list[Array], values: Array) -> Array:
    return np.column_stack([_applied(curve, channel) for curve, channel in zip(curves, values.T, strict=True)])


def _mixed(source: Image, trusted: Image, maps: Array, stand_in: Callable[[Array, Array], Array]) -> Image:
    """The first map is the stand-in's share. That is made from the other maps and the trusted values, each (N, C)."""
    warp, cells = stretching(source.shape, maps.shape[1:]), contiguous(np.moveaxis(maps, 0, 2))

    def read(window: Window) -> Array:
        if not maps[0][source_window(warp, window, 1, cells.shape[:2]).slices].any():
            return source.pixels[window.slices]
        share, pixels = warped(cells[..., :1], warp, window, cv2.INTER_LINEAR), source.pixels[window.slices].copy()
        if (where := share[..., 0] > 0).any():
            others = warped(cells, warp, window, cv2.INTER_LINEAR)[where][:, 1:]
            model = (trusted.pixels[window.slices][where] - trusted.meaning.units.black) / trusted.meaning.units.span
            own = (pixels[where] - source.meaning.units.black) / source.meaning.units.span
            pixels[where] = source.in_own_units(own + share[where] * (stand_in(others, model) - own))
        return pixels

    return replace(source, pixels=derived(read, source.pixels.shape, source.dtype, [source.pixels, trusted.pixels]))
