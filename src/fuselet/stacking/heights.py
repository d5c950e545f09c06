"""Depth maps: finding them, saying how sure they are, and showing them in colour."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from fuselet.fusion.methods.focus.cues import Cues
from fuselet.fusion.methods.focus.method import Selection, agreed
from fuselet.image.filters import blurred, inpainted
from fuselet.rules.arithmetic import ramp
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array

SCATTER = 0.08  # of the log of pure noise's sharpness, which rests on some 80 independent samples
PRICE, ITERATIONS = 0.25, 20  # of a change of frame, where the best one's evidence is 1


class Relief(NamedTuple):
    """On the cells."""

    heights: Array
    """In frames from the first."""
    lead: Array
    """Of the sharpest frame over the least sharp, as a multiple of what noise alone would reach."""


def relief_of(selection: Selection, cues: Cues, workers: Workers) -> Relief:
    """The top of a bell through the chosen frame's sharpness and its two neighbours'."""
    count, sharpness = len(cues), blurred(cues.activities[:, 0] + cues.activities[:, 1], 1)
    lead = np.log((sharpness.max(axis=0) + cues.noise) / (sharpness.min(axis=0) + cues.noise))
    lead /= np.float32(2 * SCATTER * np.sqrt(2 * np.log(max(count, 2))))
    evidence = selection.mix * (ramp(lead, 0.5, 2) / selection.mix.max(axis=0))
    chosen = agreed(evidence, PRICE, ITERATIONS, workers).argmax(axis=0)
    if count < 3:
        return Relief(chosen.astype(np.float32), lead)

    def around(middle: Array) -> Array:
        return np.log(np.take_along_axis(sharpness, middle + np.arange(-1, 2)[:, None, None], 0) + cues.noise / 100)

    for _ in range(1 + count // 16):  # the frames near the sharpest share the weight, so climb to it
        middle = np.clip(chosen, 1, count - 2)
        chosen = middle - 1 + around(middle).argmax(axis=0)
    before, at, after = around(middle := np.clip(chosen, 1, count - 2))
    peak = middle + (before - after) / np.minimum(2 * (before - 2 * at + after), -1e-6)
    return Relief(np.clip(np.clip(peak, chosen - 0.49, chosen + 0.49), 0, count - 1).astype(np.float32), lead)


def maps_of(reliefs: Sequence[Relief]) -> tuple[Array, Array]:
    """Heights and confidence, from the part that leads most at each cell. Unsure heights are filled in smoothly."""
    heights, leads = (np.array(own) for own in zip(*reliefs, strict=True))
    confidence = ramp(leads.max(axis=0), 1, 2)
    return inpainted(np.take_along_axis(heights, leads.argmax(axis=0)[None], 0)[0], confidence), confidence


def coloured(heights: Array, count: int) -> Array:
    """From blue for the first frame to red for the last."""
    return palette()[np.rint(heights * (255 / max(count - 1, 1))).astype(np.uint8)]


@cache
def palette() -> Array:
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1]
