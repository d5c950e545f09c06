"""Read back what users paint on a depth map."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from fuselet.errors import InputError
from fuselet.image import Pixels, Shape, Window
from fuselet.image.filters import window_max
from fuselet.image.lazy import subsampled
from fuselet.image.warping import shifting
from fuselet.runtime.types import Array
from fuselet.stacking.heights import coloured, palette

ROUNDING, LOSSY = 2, 24  # a colour's error in a lossless file, and in a JPEG
EXACT, ROUGH = 0.01, 0.75  # frames by which untouched places differ: in this very map, and in another of the stack
SAME_STACK = 0.25  # the correlation of two maps' patterns, or half that of their values
SAME_CROP = 0.005  # of the size: a map so near the result's is centred on it, if its pattern says nothing
BRUSH_EDGE = 2  # pixels
FRAYED = 17  # pixels
SAMPLES, MOST_BRUSHES = 4000, 32


class Strokes(NamedTuple):
    """Over the result."""

    numbers: Array
    """The frame that each pixel was painted with, from 1; or 0."""
    opacity: Array
    """From 0 to 255."""
    edge: int = 1
    """The blur of their edges, in pixels."""


def brushed(numbers: Array) -> Strokes:
    """The viewer's strokes are solid, so they are given a softer edge than a paint program's."""
    return Strokes(numbers, np.broadcast_to(np.uint8(255), numbers.shape), BRUSH_EDGE)


def is_numbered(painted: Array) -> bool:
    """Whether it holds frames' numbers, as the viewer saves them, and not a depth map."""
    return painted.dtype == np.uint16 and np.atleast_3d(painted).shape[2] == 1


def numbers_in(painted: Array, shape: Shape, count: int, name: str) -> Array:
    if not is_numbered(painted) or painted.shape[:2] != shape or painted.max() > count:
        raise InputError(
            f"{name} does not hold strokes for {count} frames of {shape[1]}×{shape[0]} pixels; "
            "use the frames and options that they were painted with"
        )
    return painted.reshape(shape)


def recropped(painted: Array, heights: Pixels, window: Window, count: int, name: str) -> Array:
    """Over the window. A map of another crop, as another alignment gives, is sought in the whole frame's."""
    if painted.shape[:2] == window.shape:
        return painted
    painted, step = np.atleast_3d(painted), 1 + max(window.shape) // 1500
    own, whole = painted[::step, ::step, :3].astype(np.float32), subsampled(heights, step)
    whole = whole if painted.dtype.kind == "f" else coloured(whole[..., 0], count).astype(np.float32)
    best, (left, top) = 0.0, (0, 0)
    if own.shape[2] == whole.shape[2] and all(
        side / 2 < part <= side for part, side in zip(painted.shape[:2], heights.shape[:2], strict=True)
    ):
        scores = cv2.matchTemplate(_pattern(whole), _pattern(own), cv2.TM_CCOEFF_NORMED)
        _, best, _, (left, top) = cv2.minMaxLoc(scores)
        under = whole[top : top + own.shape[0], left : left + own.shape[1]]
        best = max(best, float(cv2.matchTemplate(under, np.nan_to_num(own), cv2.TM_CCOEFF_NORMED).max()) / 2)
    corner, excess = (left * step - window.left, top * step - window.top), np.subtract(window.shape, painted.shape[:2])
    if best < SAME_STACK and own.shape[2] == whole.shape[2] and (np.abs(excess) <= SAME_CROP * max(window.shape)).all():
        corner = excess[1] // 2, excess[0] // 2
    elif best < SAME_STACK:
        raise InputError(
            f"{name} is {painted.shape[1]}×{painted.shape[0]} pixels, but the result is "
            f"{window.shape[1]}×{window.shape[0]}; paint on the depth map of this stack, made with the same options"
        )
    solid = np.dstack([painted, np.full_like(painted[..., :1], 255)]) if painted.shape[2] == 3 else painted
    untouched = (np.nan if painted.dtype.kind == "f" else 0,) * 4
    moved = shifting(*corner)[:2]
    return cv2.warpAffine(solid, moved, window.shape[::-1], flags=cv2.INTER_NEAREST, borderValue=untouched)


def strokes_in(painted: Array, heights: Array, count: int, name: str) -> Strokes:
    """The map is in frames, with NaN for untouched, or is an 8-bit colour picture, perhaps with alpha."""
    if painted.dtype.kind == "f" and painted.size == heights.size:
        return _in_floats(painted.reshape(heights.shape), heights, count)
    if painted.dtype == np.uint8 and painted.shape[2:] in ((3,), (4,)):
        return _in_colours(painted, coloured(heights, count), count)
    raise InputError(f"{name} must be a float depth map or an 8-bit colour one, as --depth-map writes them")


def _in_floats(painted: Array, heights: Array, count: int) -> Strokes:
    gaps, values, there = np.abs(painted - heights), np.nan_to_num(painted.astype(np.float32)), np.isfinite(painted)
    steps = _steps(np.where(there, values, np.float32(-1)))
    if there.mean() < 0.5:
        changed = there
    elif _is_todays(gaps <= EXACT, there & (_steps(heights) > EXACT)):
        changed = _without_holes(gaps > EXACT, steps <= EXACT)
    else:
        changed = _without_holes(_plateaus(there, steps <= EXACT, _is_abrupt(values, ROUGH)) > 0, steps <= EXACT)
    frames = np.where(changed & there, np.clip(np.rint(values), 0, count - 1), -1).astype(np.int32)
    return Strokes(frames + 1, (frames >= 0) * np.uint8(255))


def _in_colours(painted: Array, exported: Array, count: int) -> Strokes:
    colours = np.ascontiguousarray(painted[..., :3])
    alpha = painted[..., 3] if painted.shape[2] == 4 else np.full(painted.shape[:2], 255, np.uint8)
    gaps, steps, there = _greatest(cv2.absdiff(colours, exported)), _steps(colours), alpha > 0
    differs, shares = there & (gaps > min(LOSSY, 600 / count)), np.ones(1)
    if there.mean() < 0.5:  # a layer of strokes alone
        changed, entries = there, _nearest(colours[there])[0]
    elif _is_todays(gaps == 0, there & (_steps(exported) > 0)):
        changed = _without_holes(there & (gaps > 0), steps == 0) & there
        is_solid = window_max((steps == 0).view(np.uint8), 3)[changed] > 0
        entries, shares = _unmixed(exported[changed], colours[changed], is_solid)
    elif np.median(_nearest(colours[::8, ::8][there[::8, ::8]])[1]) == 0:
        is_mixed = np.zeros_like(there)
        is_mixed[differs] = _nearest(colours[differs])[1] > 0
        changed = (
            _without_holes(_plateaus(there, steps == 0, is_mixed | _is_abrupt(colours, LOSSY)) > 0, steps == 0) & there
        )
        entries = _nearest(colours[changed])[0]
    else:
        changed, entries, shares = _in_lossy_colours(colours, exported, differs, steps)
    frames, opacity = np.full(changed.shape, -1, np.int32), np.zeros(changed.shape, np.uint8)
    frames[changed], opacity[changed] = np.rint(entries * ((count - 1) / 255)), np.rint(shares * alpha[changed])
    return Strokes(frames + 1, opacity)


def _in_lossy_colours(colours: Array, exported: Array, differs: Array, steps: Array) -> tuple[Array, Array, Array]:
    """JPEG frays a stroke's rim, so each takes its usual colour. A gentle slope has no such colour."""
    labels = window_max(_plateaus(differs, steps <= LOSSY // 2, steps > LOSSY).astype(np.float32), FRAYED)
    changed = differs & (labels > 0)
    which, found = np.unique(labels[changed], return_inverse=True)[1], _nearest(colours[changed])[0]
    counts = np.bincount(256 * which + found, minlength=256 * (which.max(initial=0) + 1)).reshape(-1, 256)
    entries = counts.argmax(axis=1)[which]
    shares = _mixture(exported[changed].astype(np.float32), colours[changed], palette()[entries])[0].round()
    is_solid = np.bincount(which, shares * (np.abs(found - entries) <= ROUNDING)) > np.bincount(which, shares) * 2 / 3
    return changed, entries, shares * is_solid[which]


def _is_todays(agrees: Array, varies: Array) -> bool:
    """Whether the map under the paint is this very one. Any two may agree where they are level."""
    return bool(3 * (agrees & varies).sum() >= varies.sum())


def _unmixed(before: Array, after: Array, is_solid: Array) -> tuple[Array, Array]:
    """Entries of the palette, and their shares. A soft brush mixes its colour with the map's, into that of no frame."""
    (entries, distances), shares = _nearest(after), np.ones(len(after))
    places = np.flatnonzero((distances > 0) | ~is_solid)
    before, after = before[places].astype(np.float32), after[places].astype(np.float32)
    least = np.full(len(places), np.float32(2 * ROUNDING))
    for brush in _brushes(before, after):
        share, misfit = _mixture(before, after, palette()[brush])
        better = misfit < least - 1
        entries[places[better]], shares[places[better]], least[better] = brush, share[better], misfit[better]
    return entries, shares


def _brushes(before: Array, after: Array) -> Iterator[int]:
    """The fewest entries of the palette that explain the mixtures; of equals, the one that is laid on thickest."""
    before, after = (own[:: 1 + len(own) // SAMPLES] for own in (before, after))
    shares, misfits = _mixture(before, after, palette()[:, None])
    explains, left = misfits <= ROUNDING, np.ones(len(before), bool)
    for _ in range(MOST_BRUSHES):
        scores = (explains * (100 + shares))[:, left].sum(axis=1)
        if scores.max() <= len(before) / 10:
            return
        yield int(scores.argmax())
        left &= ~explains[scores.argmax()]


def _mixture(before: Array, after: Array, brush: Array) -> tuple[Array, Array]:
    """The share of a brush's colour that comes nearest to each change, and by how much it misses."""
    way, change = brush - before, after - before
    share = np.clip((way * change).sum(axis=-1) / (np.square(way).sum(axis=-1) + 1e-6), 0, 1)
    return share, np.abs(change - share[..., None] * way).max(axis=-1)


def _nearest(colours: Array) -> tuple[Array, Array]:
    """Each colour's entry in the palette, and its distance from that."""
    codes, which = np.unique(colours @ np.array([1 << 16, 1 << 8, 1]), return_inverse=True)
    own, entries, least = (
        (codes[:, None] >> np.array([16, 8, 0]) & 255).astype(np.int16),
        np.zeros(len(codes), int),
        np.full(len(codes), 999),
    )
    for entry, colour in enumerate(palette()):
        distance = np.abs(own - colour).sum(axis=1)
        entries[distance < least], least = entry, np.minimum(least, distance)
    return entries[which], least[which]


def _plateaus(within: Array, is_flat: Array, is_steep: Array) -> Array:
    """Numbered from 1. In a map that is not today's to the bit, a stroke shows by its one value and its steep rim."""
    cores = cv2.morphologyEx((within & is_flat).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    count, labels = cv2.connectedComponents(cores)
    inner, outer = (window_max(labels.astype(np.float32), size).astype(np.int32) for size in (3, 5))
    rim = (outer > 0) & (inner == 0) & ~is_flat
    steep, whole = (np.bincount(outer[rim], weights, count) for weights in (is_steep[rim], None))
    return inner * (3 * steep >= whole)[inner] * within


def _without_holes(changed: Array, is_flat: Array) -> Array:
    """Where the map already had the brush's value, the stroke changed nothing. It is the same plateau, though."""
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(is_flat.view(np.uint8), connectivity=4)
    whole = changed.copy()
    for label in np.unique(labels[changed & is_flat]):
        left, top, width, height, _ = boxes[label]
        window = Window(top, top + height, left, left + width).grown(1, changed.shape).slices
        plateau = window_max((labels[window] == label).view(np.uint8), 3)
        hull = cv2.convexHull(cv2.findNonZero(plateau * changed[window]))
        whole[window] |= cv2.fillConvexPoly(np.zeros_like(plateau), hull, (1,)) * plateau > 0
    return whole


def _is_abrupt(values: Array, least: float) -> Array:
    """A map's own steps are spread over a cell of four pixels or more."""
    near, far = _steps(values), _steps(values, 9)
    return (near > least) & (near > 0.6 * far)


def _steps(values: Array, side: int = 3) -> Array:
    """The range around each pixel."""
    return _greatest(cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8)))


def _greatest(colours: Array) -> Array:
    return reduce(np.maximum, np.moveaxis(np.atleast_3d(colours), 2, 0))


def _pattern(depths: Array) -> Array:
    """Whether each place lies above or below its surroundings, which a slope or a stroke of paint hardly changes."""
    return np.nan_to_num(np.sign(depths - np.atleast_3d(cv2.GaussianBlur(depths, (0, 0), 6))))
