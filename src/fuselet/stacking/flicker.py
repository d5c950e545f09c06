"""Even out the exposure and colour of a stack's frames."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL.ExifTags import Base as Tag

from fuselet.image import Array, Image, Window
from fuselet.image.warping import scaled, warped

FLICKER = (0.004, 0.35)  # gains nearer 1 are left alone, and those further off are not flicker
AROUND = 5  # frames


def is_photograph(frame: Image) -> bool:
    """Anything else may be a measurement, whose values must stay as they are."""
    if frame.is_measured or frame.dtype.kind != "u":
        return False
    return Tag.ExifOffset in frame.tags.exif or (
        frame.channels == 3 and frame.meaning.rgb and (frame.dtype == np.uint8 or bool(frame.meaning.profile))
    )


def misfired(reductions: Sequence[Array]) -> list[int]:
    """Frames too far from those around them to be evened out. Blur moves light, but keeps its sum."""
    levels = np.log([max(float(np.mean(own**2)), 1e-9) for own in reductions]) / 2
    width = min(AROUND, len(levels))
    starts = np.clip(np.arange(len(levels)) - width // 2, 0, len(levels) - width)
    usual = np.median(sliding_window_view(levels, width), axis=1)[starts]
    return np.flatnonzero(np.abs(levels - usual) > FLICKER[1]).tolist() if len(levels) > 2 else []


def flicker_gains(reductions: Sequence[Array], warps: Sequence[Array | None], factor: int, reference: int) -> Array:
    """(frames, C) gains that give each frame the reference's exposure and colour, from (h, w, C) reductions."""
    whole = Window.whole(reductions[0].shape[:2])
    placed = [
        warped(reduction, None if warp is None else scaled(warp, 1 / factor), whole, cv2.INTER_LINEAR)
        for reduction, warp in zip(reductions, warps, strict=True)
    ]
    model, gains = placed[reference], np.ones((len(placed), reductions[0].shape[2]))
    brightest = model.max(axis=(0, 1))
    usable = ((model > np.maximum(brightest / 8, 0)) & (model < 0.985 * brightest)).all(axis=2)
    for gain, reduction in zip(gains, placed if usable.sum() > 20 else [], strict=False):
        ratios = np.log(model[usable] / np.maximum(reduction[usable], 1e-9))
        typical = np.median(ratios, axis=0)
        size, scatter = np.abs(typical).max(), np.median(np.abs(ratios - typical))
        if FLICKER[0] < size < FLICKER[1] and scatter < 1.5 * size:  # blur changes some places, and flicker all
            gain[:] = np.exp(typical)
    return gains
