"""Applying warps to bare pixels. A warp is a 3×3 matrix from the fixed picture's (x, y) to the moving one's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from fuselet.image.samples import as_type
from fuselet.image.slight_warps import is_slight, slightly_warped
from fuselet.image.windows import Shape, Window
from fuselet.runtime.types import Array

NATIVE = ("uint8", "uint16", "int16", "float32", "float64")  # the types that OpenCV interpolates
KERNEL_REACH = 5
MOST_LANCZOS_PIXELS = 1_500_000  # it is five times slower, and larger pictures seldom have detail that fine


@dataclass(frozen=True, eq=False)
class Bend:
    """Local offsets, which move the fixed picture's points before a warp does."""

    offsets: Array
    """(h, w, 2) of x and y, on cells spread evenly over the fixed picture."""
    shape: Shape
    """Of that picture."""

    def over(self, window: Window) -> Array | None:
        """None where they are all 0."""
        to_cells = stretching(self.shape, self.offsets.shape[:2])
        if not self.offsets[source_window(to_cells, window, 1, self.offsets.shape[:2]).slices].any():
            return None
        return warped(self.offsets, to_cells, window, cv2.INTER_LINEAR)

    def at(self, points: Array) -> Array:
        last = np.subtract(self.offsets.shape[1::-1], 1)
        places = np.clip(applied(stretching(self.shape, self.offsets.shape[:2]), points), 0, last)
        before = places.astype(int)
        (left, top), (right, bottom), (across, down) = (
            before.T,
            np.minimum(before + 1, last).T,
            (places - before).T[..., None],
        )
        upper, lower = (
            self.offsets[row, left] * (1 - across) + self.offsets[row, right] * across for row in (top, bottom)
        )
        return upper * (1 - down) + lower * down


def applied(warp: Array, points: Array) -> Array:
    moved = points @ warp[:, :2].T + warp[:, 2]
    return moved[:, :2] / moved[:, 2:]


def scaled(warp: Array, factor: float) -> Array:
    """The same warp between pictures `factor` times as large."""
    grow = np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
    return grow @ warp @ np.linalg.inv(grow)


def stretching(fixed: Shape, moving: Shape) -> Array:
    """The warp between two pictures of the same ground."""
    down, across = moving[0] / fixed[0], moving[1] / fixed[1]
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def shifting(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def source_window(warp: Array, window: Window, margin: int, within: Shape) -> Window:
    """The bounds of where a window lands, with a margin, and never empty."""
    corners, last = applied(warp, corners_of(window)), np.array(within[::-1]) - 1
    ends = corners.min(axis=0) - margin, corners.max(axis=0) + margin + 1
    (left, top), (right, bottom) = (np.clip(end, 0, last).astype(int).tolist() for end in ends)
    return Window(top, bottom + 1, left, right + 1)


def corners_of(window: Window) -> Array:
    top, bottom, left, right = window
    return np.array([(left, top), (right - 1, top), (right - 1, bottom - 1), (left, bottom - 1)], np.float64)


def displacement(warp: Array, shape: Shape) -> float:
    """How far it moves any pixel."""
    corners = corners_of(Window.whole(shape))
    return float(np.hypot(*(applied(warp, corners) - corners).T).max())


def warped(
    pixels: Any, warp: Array | None, window: Window, method: int | None = None, bend: Bend | None = None
) -> Array:
    """A window of an (H, W, C) picture on the fixed one's grid, with its edge repeated outwards. None is no warp."""
    if warp is None:
        return pixels[window.slices]
    if method is None:
        method = cv2.INTER_LANCZOS4 if pixels.shape[0] * pixels.shape[1] <= MOST_LANCZOS_PIXELS else cv2.INTER_CUBIC
    offsets = bend.over(window) if bend else None
    further = 0 if offsets is None else int(np.abs(offsets).max() * 2 * magnification(warp)) + 1
    under = source_window(warp, window, KERNEL_REACH + further, pixels.shape[:2])
    block = pixels[under.slices]
    block = block if block.dtype.name in NATIVE else block.astype(np.result_type(block, np.float32))
    local = shifting(-under.left, -under.top) @ warp @ shifting(window.left, window.top)
    if method == cv2.INTER_CUBIC and offsets is None and is_slight(block, local, window.shape):
        return slightly_warped(block, local, window.shape)
    call: Any = cv2.warpPerspective if warp[2, :2].any() else cv2.warpAffine
    matrix = local if warp[2, :2].any() else local[:2] / local[2, 2]
    resample = partial(call, M=matrix, dsize=window.shape[::-1], flags=method | cv2.WARP_INVERSE_MAP)
    if offsets is not None:
        places = cv2.perspectiveTransform(
            offsets + np.moveaxis(np.indices(window.shape, np.float32)[::-1], 0, 2), local
        )
        resample = partial(cv2.remap, map1=places, map2=None, interpolation=method)
    groups = [block] if block.shape[2] in (1, 3, 4) else np.split(block, block.shape[2], axis=2)
    parts = [resample(group, borderMode=cv2.BORDER_REPLICATE) for group in groups]
    return np.atleast_3d(parts[0]) if len(parts) == 1 else np.dstack(parts)


def rescaled(pixels: Any, shape: Shape, window: Window, method: int) -> Array:
    """A window of what `cv2.resize` would give: by this method when enlarging, and by area when shrinking."""
    if shape[1] > pixels.shape[1]:
        return warped(pixels, stretching(shape, pixels.shape[:2]), window, method)
    rows, down = _overlaps(window.top, window.bottom, pixels.shape[0], shape[0])
    columns, across = _overlaps(window.left, window.right, pixels.shape[1], shape[1])
    return as_type(np.einsum("yi,ijc,xj->yxc", down, pixels[rows, columns], across, optimize=True), pixels.dtype)


def _overlaps(start: int, stop: int, old: int, new: int) -> tuple[slice, Array]:
    """The old pixels under a run of new ones, and each one's share of each."""
    edges, under = np.arange(start, stop + 1) * (old / new), slice(start * old // new, -(-stop * old // new))
    covered = np.clip(edges[:, None] - np.arange(under.start, under.stop), 0, 1)
    return under, (np.diff(covered, axis=0) * (new / old)).astype(np.float32)


def covered(warp: Array | None, shape: Shape, window: Window, inset: float = 0) -> Array:
    """Which pixels of a window of the fixed picture fall inside the moving one, at least `inset` from its edge."""
    if warp is None:
        return np.ones(window.shape, bool)
    corners = applied(warp, corners_of(window))
    if ((corners >= inset) & (corners <= np.subtract(shape[::-1], 1 + inset))).all():
        return np.ones(window.shape, bool)
    y, x = np.ogrid[window.slices]
    across, down, scale = (
        np.float32(row[0]) * x.astype(np.float32) + (row[1] * y + row[2]).astype(np.float32) for row in warp
    )
    inset -= 0.5
    fits_across = (across >= inset * scale) & (across <= (shape[1] - 1 - inset) * scale)
    return fits_across & (down >= inset * scale) & (down <= (shape[0] - 1 - inset) * scale)


def coverage(warp: Array, shape: Shape, onto: Shape) -> float:
    """The share of the fixed picture that falls inside the moving one."""
    return float(covered(warp @ stretching((64, 64), onto), shape, Window.whole((64, 64))).mean())


def common_window(warps: Sequence[Array | None], shape: Shape, shapes: Sequence[Shape]) -> Window:
    """A rectangle of the fixed picture that every moving one, of these shapes, covers."""
    moved = [(np.eye(3), shape), *((warp, own) for warp, own in zip(warps, shapes, strict=True) if warp is not None)]
    outlines = np.array([applied(np.linalg.inv(warp), corners_of(Window.whole(own))) for warp, own in moved])
    x, y = np.round(outlines[..., 0], 1), np.round(outlines[..., 1], 1)
    top, left = int(np.ceil(y[:, :2].max())), int(np.ceil(x[:, [0, 3]].max()))
    return Window(top, int(y[:, 2:].min()) + 1, left, int(x[:, 1:3].min()) + 1)


def nearest_affine(warp: Array, shape: Shape) -> Array:
    """By least squares at the picture's corners."""
    corners = np.column_stack([corners_of(Window.whole(shape)), np.ones(4)])
    moved = corners @ warp.T
    return np.linalg.lstsq(corners, moved / moved[:, 2:])[0].T if warp[2, :2].any() else warp / warp[2, 2]


def magnification(warp: Array) -> float:
    return float(np.sqrt(abs(np.linalg.det(warp[:2, :2] / warp[2, 2]))))
