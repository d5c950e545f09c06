"""Metrics that work through several scales. The last image is the result."""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from fuselet.image import Array, Pixels
from fuselet.metrics.local import STABILISERS, LocalStatistics, box, gauss, quotient, ratio, smoothed
from fuselet.metrics.strips import joined, summed
from fuselet.runtime.threads import Workers

EPSILON = 2.0**-52
VIFF_NOISE = 0.005 * 255**2
VIFF_SCALES = {17: 1 / 2.15, 9: 0.0, 5: 0.15 / 2.15, 3: 1 / 2.15}  # window size: weight
MEF_EXPONENTS = (0.0448 / 0.6305, 0.2856 / 0.6305, 0.3001 / 0.6305)
PATCH = 11


def viff(images: list[Pixels], workers: Workers) -> dict[str, float]:
    total = 0.0
    for scale, (size, weight) in enumerate(VIFF_SCALES.items()):
        taps = gauss(size, size / 5)
        if scale:
            images = [joined(partial(_reduced, taps), image, size, workers, 2) for image in images]
        if weight:
            total += weight * quotient(*summed(partial(_information, taps), images, size, workers))
    return {"viff": total}


def _reduced(taps: Array, image: Array) -> Array:
    return smoothed(image, taps)[::2, ::2].copy()


def _information(taps: Array, blocks: list[Array]) -> list[float]:
    local = LocalStatistics(blocks, taps)
    variance = local.variance[:-1]
    covariance = np.array([local.covariance(index, -1) for index in range(len(variance))])
    gain = np.maximum(covariance / (variance + 1e-10), 0)
    least = len(gain) - 1 - gain[::-1].argmin(axis=0)[None]
    gain, variance, covariance = (np.take_along_axis(maps, least, 0) for maps in (gain, variance, covariance))
    error = np.maximum(local.variance[-1] - gain * covariance, 1e-10)
    kept, offered = (np.log10(1 + gain**2 * variance / (error + VIFF_NOISE)), np.log10(1 + variance / VIFF_NOISE))
    return [(kept + 1e-7).sum(), (offered + 1e-7).sum()]


def mef_ssim(images: list[Pixels], workers: Workers) -> dict[str, float]:
    score = 1.0
    for scale, exponent in enumerate(MEF_EXPONENTS):
        if scale:
            images = [joined(_halved, image, 1, workers, 2) for image in images]
        score *= max(quotient(*summed(_patch_quality, images, PATCH, workers)), 0) ** exponent
    return {"mef_ssim": score}


def _halved(image: Array) -> Array:
    even = np.pad(image, [(0, length % 2) for length in image.shape], mode="edge")
    return (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]) / 4


def _patch_quality(blocks: list[Array]) -> list[float]:
    """The ideal patch is a weighted sum of the sources', so all follows from their covariances."""
    plain, weighted = LocalStatistics(blocks[:-1], box(PATCH)), LocalStatistics(blocks, gauss(PATCH, 1.5))
    pairs = list(combinations_with_replacement(range(len(blocks) - 1), 2))
    products = [PATCH**2 * plain.covariance(*pair) for pair in pairs]

    def form(matrix: list[Array], factors: Array) -> Array:
        terms = ((1 + (i != j)) * entry * factors[i] * factors[j] for (i, j), entry in zip(pairs, matrix, strict=True))
        return np.maximum(sum(terms), 0)

    norms = PATCH * np.sqrt(plain.variance)
    consistency = (np.sqrt(form(products, np.ones(len(norms)))) + EPSILON) / (norms.sum(axis=0) + EPSILON)
    power = np.minimum(np.tan(np.pi / 2 * np.clip(consistency, EPSILON, 1 - EPSILON)), 10)
    contrast = norms + 0.001
    weights = (contrast / PATCH) ** power + EPSILON
    factors = weights / weights.sum(axis=0) / contrast
    factors *= ratio(contrast.max(axis=0), np.sqrt(form(products, factors)), 1)
    covariance = sum(factor * weighted.covariance(index, -1) for index, factor in enumerate(factors))
    variance = form([weighted.covariance(*pair) for pair in pairs], factors)
    quality = (2 * covariance + STABILISERS[1]) / (variance + weighted.variance[-1] + STABILISERS[1])
    return [quality.sum(), quality.size]
