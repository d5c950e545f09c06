"""Dust on the sensor. It stays put while the picture breathes, so aligned frames would draw each speck as a trail."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, sqrt
from typing import NamedTuple

import cv2
import numpy as np

from fuselet.image import Array, Image, Lazy, Pixels, Units, Window
from fuselet.image.filters import blurred, quantile, resized, window_max
from fuselet.image.samples import as_type, full_scale
from fuselet.image.warping import applied
from fuselet.runtime.threads import Workers
from fuselet.stacking.cells import cell_means

MOST_PIXELS = 1_000_000  # of the reduced frames in which it is sought
WIDEST = 1 / 25  # of the picture's size
STANDS_OUT = 4  # deviations of the noise
FAINTEST = 0.01  # of the light, which the eye just notices
ALIKE = 0.6  # the speck's least shade in any frame, as a share of its greatest


class Speck(NamedTuple):
    window: Window
    gain: Array
    """What undoes its shade, spread over the window."""


def find(frames: Sequence[Image], workers: Workers) -> list[Speck]:
    """Small shadows on plain ground that frames of different focus have alike. Nothing in the scene stays so."""
    height, width = frames[0].shape
    factor = min(ceil(sqrt(height * width / MOST_PIXELS)), height, width)
    shape = height // factor, width // factor
    side = round(WIDEST * sqrt(shape[0] * shape[1]) / 5)
    if not 2 <= side <= min(shape) or any(frame.mask is not None for frame in frames):
        return []

    def shade(frame: Image) -> Array:
        light = cell_means(frame.with_meaning(units=Units(0, full_scale(frame.dtype))), factor, shape).mean(axis=0)
        ground = cv2.medianBlur(resized(light, (shape[0] // side, shape[1] // side)), 5)
        return 1 - (light + FAINTEST) / (resized(ground, shape) + FAINTEST)

    shades = np.array(workers.map(shade, frames))
    smooth = blurred(shades, 1)
    least, most = smooth.min(axis=0), np.abs(smooth).max(axis=0)
    threshold = max(
        STANDS_OUT * quantile(np.abs(smooth), 0.25) / 0.32, FAINTEST
    )  # a normal law's lower quartile of size
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((least > threshold).view(np.uint8))
    specks = []
    for label, (left, top, across, down, _) in enumerate(boxes[1:].tolist(), 1):
        rim = 1 + max(across, down) // 4
        window = Window(top, top + down, left, left + across).grown(2 * rim, shape)
        core = labels[window.slices] == label
        inside, own = window_max(core.view(np.uint8), 2 * rim + 1), most[window.slices]
        is_alike = least[window.slices][core].sum() > ALIKE * own[core].sum()
        if is_alike and max(across, down) < 4 * side and own[inside == 0].sum() < own.max() / 3 * (inside == 0).sum():
            dimming = np.median(shades[:, *window.slices], axis=0) * blurred(inside.astype(np.float32), rim / 3)
            specks.append(Speck(window.finer(factor), 1 / np.maximum(1 - dimming, 0.1)))
    return specks


def trailing(specks: Sequence[Speck], warps: Sequence[Array | None]) -> list[Speck]:
    """Those under which the scene moves by their own width. Any other could be part of it, and leaves no trail."""
    centres = np.reshape(
        [((own.window.left + own.window.right) / 2, (own.window.top + own.window.bottom) / 2) for own in specks],
        (-1, 2),
    )
    travel = np.ptp([centres if warp is None else applied(warp, centres) for warp in warps], axis=0)
    return [own for own, way in zip(specks, np.hypot(*travel.T), strict=True) if way > min(own.window.shape) / 3]


def cleaned(pixels: Pixels, specks: Sequence[Speck]) -> Pixels:
    def read(window: Window) -> Array:
        block = pixels[window.slices].copy()
        for speck in specks:
            if min((shared := speck.window.overlap(window)).shape) > 0:
                own, gain = block[shared.inside(window).slices], resized(speck.gain, speck.window.shape)
                own[:] = as_type(own * gain[shared.inside(speck.window).slices][..., None], own.dtype)
        return block

    if not specks:
        return pixels
    return replace(pixels, read=read) if isinstance(pixels, Lazy) else read(Window.whole(pixels.shape[:2]))
