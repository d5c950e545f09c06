"""Metrics of how well edges pass from the sources to the result."""

import cv2
import numpy as np

from fuselet.image import Array, Pixels
from fuselet.metrics.local import quotient, ratio
from fuselet.metrics.strips import bordered, summed
from fuselet.runtime.kernel import inlined, kernel
from fuselet.runtime.threads import Workers

SOBEL, PREWITT = (1.0, 2.0, 1.0), (1.0, 1.0, 1.0)
TINY = 1e-300


def gradients(image: Array, smoothing: tuple[float, ...]) -> tuple[Array, Array]:
    """Along the rows and down the columns, with zeros outside."""
    smooth, differ = np.array(smoothing), np.array([-1.0, 0.0, 1.0])
    along = cv2.sepFilter2D(image, -1, differ, smooth, borderType=cv2.BORDER_CONSTANT)
    return along, cv2.sepFilter2D(image, -1, smooth, differ, borderType=cv2.BORDER_CONSTANT)


def strength(image: Array, smoothing: tuple[float, ...]) -> Array:
    along, down = gradients(image, smoothing)
    return np.sqrt(along * along + down * down)


def xydeas(images: list[Pixels], workers: Workers) -> dict[str, float]:
    def strip(blocks: list[Array]) -> tuple[float, float]:
        return _edge_sums(np.stack(blocks))

    return {"qabf": quotient(*summed(strip, [bordered(image) for image in images], 3, workers))}


def petrovic(images: list[Pixels], workers: Workers) -> dict[str, float]:
    def strip(blocks: list[Array]) -> list[float]:
        along, down = np.array([gradients(block, SOBEL) for block in blocks]).swapaxes(0, 1)[..., 1:-1, 1:-1] / 8
        size = np.sqrt(along * along + down * down)
        angle = np.arctan(along / np.where(down == 0, TINY, down))
        sources, fused = size[:-1], size[-1]
        kept = ratio(np.minimum(sources, fused), np.maximum(sources, fused), 0)
        turned = np.abs(1 - np.abs(angle[:-1] - angle[-1]) / (np.pi / 2))
        quality = np.sqrt(0.9999 / (1 + np.exp(-19 * (kept - 0.5))) * 0.9995 / (1 + np.exp(-22 * (turned - 0.5))))
        weight = np.where(sources >= 2, sources * np.sqrt(sources), 0.001)
        added = fused > sources.max(axis=0)
        missed = ((1 - quality) * weight).sum(axis=0)
        added_2005 = (1 - quality).sum(axis=0) * weight.sum(axis=0)
        return [
            (quality * weight).sum(),
            (missed * ~added).sum(),
            (missed * added).sum(),
            (added_2005 * added).sum(),
            weight.sum(),
        ]

    *sums, total = summed(strip, [bordered(image, mirrored=True) for image in images], 3, workers)
    names = "petrovic_q", "petrovic_loss", "petrovic_artefacts", "petrovic_artefacts_2005"
    return {name: quotient(value, total) for name, value in zip(names, sums, strict=True)}


# The C library's exp and arctan keep a loop scalar. These series are good to 1e-10 on the ranges used.


@inlined
def _exp(x: float) -> float:
    small, value = x / 256, 1.0
    for order in range(8, 0, -1):
        value = 1 + value * small * (1 / order)
    for _ in range(8):
        value *= value
    return value


@inlined
def _angle(along: float, down: float, size: float) -> float:
    """arctan(−down / along) in quarter turns, and 1 where along is 0."""
    half_tangent, series = min(abs(along), abs(down)) / (size + max(abs(along), abs(down)) + TINY), 0.0
    for order in range(23, 0, -2):
        series = 1 / order - series * half_tangent * half_tangent
    turns = series * half_tangent * (4 / np.pi)
    turns = 1 - turns if abs(down) >= abs(along) else turns
    return -turns if along * down > 0 else turns


@kernel
def _edge_sums(images: Array) -> tuple[float, float]:
    """The numerator and denominator of Q^AB/F over bordered images, of which the last is the result."""
    count, height, width = images.shape[0], images.shape[1] - 2, images.shape[2] - 2
    size, angle = np.empty((count, width)), np.empty((count, width))
    kept, total = np.zeros(width), np.zeros(width)
    for y in range(height):
        for k in range(count):
            above, here, below = images[k, y], images[k, y + 1], images[k, y + 2]
            for x in range(width):
                along = (above[x + 2] - above[x]) + 2 * (here[x + 2] - here[x]) + (below[x + 2] - below[x])
                down = (below[x] - above[x]) + 2 * (below[x + 1] - above[x + 1]) + (below[x + 2] - above[x + 2])
                size[k, x] = np.sqrt(along * along + down * down)
                angle[k, x] = _angle(along, down, size[k, x])
        for k in range(count - 1):
            for x in range(width):
                own, fused = size[k, x], size[count - 1, x]
                share = min(own, fused) / (max(own, fused) + TINY)
                agreement = 1 - abs(angle[k, x] - angle[count - 1, x])
                kept[x] += (
                    0.9994 * 0.9879 * own / ((1 + _exp(-15 * (share - 0.5))) * (1 + _exp(-22 * (agreement - 0.8))))
                )
                total[x] += own
    return kept.sum(), total.sum()
