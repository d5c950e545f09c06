"""Metrics built on structural similarity. The last image is the result."""

from functools import partial
from itertools import combinations

import numpy as np

from fuselet.image import Array, Pixels
from fuselet.image.lazy import filtered
from fuselet.metrics.edges import PREWITT, strength
from fuselet.metrics.local import STABILISERS, LocalStatistics, box, gauss, quotient, ratio
from fuselet.metrics.strips import summed
from fuselet.runtime.threads import Workers


def piella(images: list[Pixels], workers: Workers, original: bool = False) -> dict[str, float]:
    taps, stabilisers, suffix = (box(8), (0.0, 0.0), "_original") if original else (gauss(11, 1.5), STABILISERS, "")

    def strip(blocks: list[Array]) -> list[float]:
        local = LocalStatistics(blocks, taps)
        quality = _by_variance(local, local.to_last(stabilisers))
        salience = local.variance[:-1].max(axis=0)
        salience[salience == 0] = 0.5
        return [quality.sum(), quality.size, (salience * quality).sum(), salience.sum()]

    plain = summed(strip, images, len(taps), workers)
    edges = summed(
        strip, [filtered(partial(strength, smoothing=PREWITT), image, 1) for image in images], len(taps), workers
    )
    weighted, on_edges = quotient(*plain[2:]), quotient(*edges[2:])
    scores = {"q": quotient(*plain[:2]), "qw": weighted, "qw_edge": on_edges, "qe": weighted * on_edges}
    return {f"piella_{name}{suffix}": value for name, value in scores.items()}


def yang(images: list[Pixels], workers: Workers) -> dict[str, float]:
    def strip(blocks: list[Array]) -> list[float]:
        local = LocalStatistics(blocks, gauss(7, 1.5))
        similar = local.to_last((0, 0))
        redundant = np.all(
            [local.similarity(*pair, (0, 0)) >= 0.75 for pair in combinations(range(len(similar)), 2)], axis=0
        )
        return [np.where(redundant, _by_variance(local, similar), similar.max(axis=0)).sum(), similar[0].size]

    return {"qy": quotient(*summed(strip, images, 7, workers))}


def summed_ssim(images: list[Pixels], workers: Workers) -> dict[str, float]:
    def strip(blocks: list[Array]) -> list[float]:
        similar = LocalStatistics(blocks, gauss(11, 1.5)).to_last(STABILISERS)
        return [similar.sum(), similar[0].size]

    return {"ssim_sum": quotient(*summed(strip, images, 11, workers))}


def _by_variance(local: LocalStatistics, similar: Array) -> Array:
    variance = local.variance[:-1]
    return (ratio(variance, variance.sum(axis=0), 1 / len(variance)) * similar).sum(axis=0)
