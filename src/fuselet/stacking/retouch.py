"""Paint frames into a finished stack."""

from dataclasses import replace

import cv2
import numpy as np

from fuselet.image import Array, Image, Lazy, Pixels, Window
from fuselet.image.lazy import in_memory
from fuselet.image.samples import as_type, exact_type
from fuselet.image.warping import covered
from fuselet.stacking.aligned import AlignedStack
from fuselet.stacking.merge import Frame
from fuselet.stacking.strokes import Strokes

EDGES = (1, 6)  # pixels: the blur of a stroke's edge for the detail, and for the brightness under it
SPLIT = 3  # the blur that parts the two
MARGIN = 3 * (EDGES[1] + SPLIT)


def retouched(image: Image, strokes: Strokes, stack: AlignedStack) -> Image:
    """Only the frames that were painted with are read again. For one that was left out, the nearest serves."""
    rows = np.abs(np.subtract.outer(range(stack.count), stack.kept)).argmin(axis=1)
    for index in np.flatnonzero(np.bincount(strokes.frames[strokes.frames >= 0])):
        frame, opacity = stack.load(image, rows[index]), strokes.opacity * (strokes.frames == index)
        image = replace(image, pixels=in_memory(painted_in(image, frame, opacity, stack.window), stack.workers))
    return image


def painted_in(stacked: Image, frame: Frame, opacity: Pixels, crop: Window) -> Lazy:
    """`opacity` is (h, w), from 0 to 255. Brightness fades in more slowly than detail, so that no edge shows."""

    def read(window: Window) -> Array:
        wide = window.grown(MARGIN, stacked.shape)
        if not opacity[wide.slices].any():
            return stacked.pixels[window.slices]
        real, place = exact_type(stacked.dtype), wide.shifted(*crop.corner)
        before, cover = stacked.pixels[wide.slices], opacity[wide.slices][..., None] * frame.opacity(place) / real(255)
        gap = np.nan_to_num(frame[place.slices] * frame.gains.astype(real) - before)
        gap *= covered(frame.place.matrix, frame.image.shape, place)[..., None]
        smooth = _blurred(gap, SPLIT)
        change = _blurred(cover, EDGES[0]) * (gap - smooth) + _blurred(cover, EDGES[1]) * smooth
        values = before + np.clip(change, np.minimum(gap, 0), np.maximum(gap, 0))
        return as_type(values[window.inside(wide).slices], stacked.dtype)

    return Lazy(stacked.pixels.shape, stacked.dtype, read)


def _blurred(pixels: Array, sigma: int) -> Array:
    return np.atleast_3d(cv2.GaussianBlur(pixels, (6 * sigma + 1,) * 2, sigma))
