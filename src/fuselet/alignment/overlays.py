"""What pictures of one size have exactly in common is the camera's, not the scene's: a caption, or a field stop."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fuselet.alignment.thumbnail import Thumbnail
from fuselet.image import Array
from fuselet.image.filters import resized, window_max, window_mean

SIDE = 400
# Correlations of the finest detail that the scene does not reach: through one sensor's noise, and between two sensors.
BEYOND_NOISE, BEYOND_SENSORS = 0.9995, 0.8
MIDDLE = 0.7  # of the shorter side
MOST = 0.3  # of the picture: more is a scene that stood still


def without_overlay(thumbnails: Sequence[Thumbnail], likeness: float) -> Sequence[Thumbnail]:
    if len(thumbnails) < 2 or len({own.shape for own in thumbnails}) > 1:
        return thumbnails
    first, *others = (_detail(thumbnails[k]) for k in sorted({0, len(thumbnails) // 2, len(thumbnails) - 1}))
    is_shared = np.ones(first.shape, bool)
    for other in others:
        product, firsts, seconds = window_mean(np.array([first * other, first**2, other**2]), 5)
        is_shared &= (firsts > firsts.mean()) & (seconds > seconds.mean())
        is_shared &= product > likeness * np.sqrt(firsts) * np.sqrt(seconds)
    ignored = window_max(is_shared.astype(np.float32), 9)
    if not 0 < ignored.mean() < MOST:
        return thumbnails
    cells = [resized(ignored, level.energy.shape) > 0 for level in thumbnails[0].levels]
    return [
        replace(
            own,
            ignored=ignored,
            levels=[replace(level, ignored=mask) for level, mask in zip(own.levels, cells, strict=True)],
        )
        for own in thumbnails
    ]


def middle_of(thumbnail: Thumbnail) -> Thumbnail:
    """A disc, which captions and field stops seldom reach."""
    y, x = np.ix_(*(np.linspace(-side, side, 64) / min(thumbnail.shape) for side in thumbnail.shape))
    return replace(thumbnail, ignored=(np.hypot(x, y) > MIDDLE).astype(np.float32))


def _detail(thumbnail: Thumbnail) -> Array:
    return cv2.Laplacian(thumbnail.level_near(max(thumbnail.shape) / SIDE).values.astype(np.float32), -1, ksize=3)
