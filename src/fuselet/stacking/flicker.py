"""Even out the exposure and colour of a stack's frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from fuselet.image import Array, Window
from fuselet.image.warping import scaled, warped

FLICKER = (0.004, 0.35)  # gains nearer 1 are left alone, and those further off are not flicker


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
