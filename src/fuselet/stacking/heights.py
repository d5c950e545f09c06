"""Depth maps: finding them, showing them in colour, and reading back what users paint on them."""

from functools import cache

import cv2
import numpy as np

from fuselet.errors import InputError
from fuselet.fusion.methods.focus import Selection
from fuselet.image import Pixels, Window
from fuselet.image.filters import blurred, inpainted
from fuselet.image.lazy import subsampled
from fuselet.image.warping import shifting
from fuselet.runtime.types import Array

REPAINTED = 24  # a colour's distance from the exported one, beyond what JPEG does to it
EXACT, ROUGH = 0.01, 0.75  # frames by which untouched places differ: in this very map, and after another alignment
SAME_STACK = 0.25  # correlation


def heights_of(selection: Selection, sharpness: Array) -> Array:
    """In frames from the first: the top of a bell through the chosen frame's sharpness and its two neighbours'."""
    chosen, count = selection.weights.argmax(axis=0), len(sharpness)
    if count < 3:
        return inpainted(chosen.astype(np.float32), selection.confidence)
    middle, smooth = np.clip(chosen, 1, count - 2), blurred(sharpness, 1)
    before, at, after = (np.log(np.take_along_axis(smooth, middle[None] + step, 0)[0] + 1e-6) for step in (-1, 0, 1))
    peak = middle + (before - after) / np.minimum(2 * (before - 2 * at + after), -1e-6)
    heights = np.clip(np.clip(peak, chosen - 0.49, chosen + 0.49), 0, count - 1)
    return inpainted(heights.astype(np.float32), selection.confidence)


def coloured(heights: Array, count: int) -> Array:
    """From blue for the first frame to red for the last."""
    return _palette()[np.rint(heights * (255 / max(count - 1, 1))).astype(np.uint8)]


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
    if best < SAME_STACK:
        raise InputError(
            f"{name} is {painted.shape[1]}×{painted.shape[0]} pixels, but the result is "
            f"{window.shape[1]}×{window.shape[0]}; paint on the depth map of this stack, made with the same options"
        )
    solid = np.dstack([painted, np.full_like(painted[..., :1], 255)]) if painted.shape[2] == 3 else painted
    untouched = (np.nan if painted.dtype.kind == "f" else 0,) * 4
    moved = shifting(left * step - window.left, top * step - window.top)[:2]
    return cv2.warpAffine(solid, moved, window.shape[::-1], flags=cv2.INTER_NEAREST, borderValue=untouched)


def repainted(painted: Array, heights: Array, count: int, name: str) -> Array:
    """The frame that an edited map asks for at each pixel, or −1 where it is as it was exported.

    The map is in frames, with NaN for untouched, or is an 8-bit colour picture, perhaps with alpha.
    """
    forced = np.full(heights.shape, -1, np.int32)
    if painted.dtype.kind == "f" and painted.size == heights.size:
        gaps = np.abs(painted.reshape(heights.shape) - heights)
        is_exact = (gaps <= EXACT).sum() > (gaps < ROUGH).sum() / 2
        changed = gaps > (EXACT if is_exact else ROUGH)
        forced[changed] = np.clip(np.rint(painted.reshape(heights.shape)[changed]), 0, count - 1)
    elif painted.dtype == np.uint8 and painted.shape[2:] in ((3,), (4,)):
        changed = cv2.absdiff(np.ascontiguousarray(painted[..., :3]), coloured(heights, count)).max(axis=2) > min(
            REPAINTED, 600 / count
        )
        changed &= painted[..., 3] > 127 if painted.shape[2] == 4 else True
        colours, which = np.unique(painted[changed][:, :3] @ np.array([1 << 16, 1 << 8, 1]), return_inverse=True)
        nearest = [
            np.abs(_palette() - (colour >> np.array([16, 8, 0]) & 255)).sum(axis=1).argmin() for colour in colours
        ]
        forced[changed] = np.rint(np.array(nearest) * (count - 1) / 255)[which]
    else:
        raise InputError(f"{name} must be a float depth map or an 8-bit colour one, as --depth-map writes them")
    return forced


def _pattern(depths: Array) -> Array:
    """Whether each place lies above or below its surroundings, which a slope or a stroke of paint hardly changes."""
    return np.nan_to_num(np.sign(depths - np.atleast_3d(cv2.GaussianBlur(depths, (0, 0), 6))))


@cache
def _palette() -> Array:
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1]
