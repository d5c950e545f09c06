"""Metrics from histograms, differences and correlations. The last image is the result."""

import numpy as np

from fuselet.metrics.grey import Image, quotient, summed
from fuselet.runtime.kernel import Array
from fuselet.runtime.threads import Workers


def information(images: list[Image], workers: Workers) -> dict[str, float]:
    def strip(blocks: list[Array]) -> list[Array]:
        *sources, fused = (np.clip(np.floor(block + 0.5), 0, 255).astype(np.intp).ravel() for block in blocks)
        return [np.bincount(256 * source + fused, minlength=256**2) for source in sources]

    joints = summed(strip, images, 1, workers).reshape(-1, 256, 256)
    fused = _entropy(joints[0].sum(axis=0))
    apart = [_entropy(joint.sum(axis=1)) + fused for joint in joints]
    shared = [total - _entropy(joint) for total, joint in zip(apart, joints, strict=True)]
    normalised = [2 * part / total if total else 1.0 for part, total in zip(shared, apart, strict=True)]
    return {"entropy": fused, "mi": 2 * float(np.mean(shared)), "nmi": 2 * float(np.mean(normalised))}


def activity(images: list[Image], _workers: Workers) -> dict[str, float]:
    fused = images[-1][:]
    down, along = np.gradient(fused)
    return {
        "sd": float(fused.std()),
        "sf": float(np.sqrt(sum(np.square(np.diff(fused, axis=axis)).sum() for axis in (0, 1)) / fused.size)),
        "ag": quotient(np.sqrt((down**2 + along**2) / 2).sum(), (fused.shape[0] - 1) * (fused.shape[1] - 1)),
    }


def correlation_of_differences(images: list[Image], _workers: Workers) -> dict[str, float]:
    first, second, fused = (image[:] for image in images)
    return {"scd": _correlation(fused - second, first) + _correlation(fused - first, second)}


def _entropy(counts: Array) -> float:
    chances = counts[counts > 0] / counts.sum()
    return abs(float((chances * np.log2(chances)).sum()))


def _correlation(one: Array, other: Array) -> float:
    one, other = one - one.mean(), other - other.mean()
    spread = np.sqrt((one * one).sum() * (other * other).sum())
    return float((one * other).sum() / spread) if np.ptp(one) and np.ptp(other) else 0.0
