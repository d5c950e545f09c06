"""Metrics from histograms, differences and correlations. The last image is the result."""

import numpy as np

from fuselet.image import Array, Pixels
from fuselet.image.lazy import filtered
from fuselet.metrics.local import FLAT, quotient, ratio
from fuselet.metrics.strips import summed
from fuselet.runtime.threads import Workers


def information(images: list[Pixels], workers: Workers) -> dict[str, float]:
    def strip(blocks: list[Array]) -> list[Array]:
        *sources, fused = (np.clip(np.floor(block + 0.5), 0, 255).astype(np.intp).ravel() for block in blocks)
        return [np.bincount(256 * source + fused, minlength=256**2) for source in sources]

    joints = summed(strip, images, 1, workers).reshape(-1, 256, 256)
    fused = _entropy(joints[0].sum(axis=0))
    apart = [_entropy(joint.sum(axis=1)) + fused for joint in joints]
    shared = [total - _entropy(joint) for total, joint in zip(apart, joints, strict=True)]
    normalised = [2 * part / total if total else 1.0 for part, total in zip(shared, apart, strict=True)]
    return {"entropy": fused, "mi": 2 * float(np.mean(shared)), "nmi": 2 * float(np.mean(normalised))}


def activity(images: list[Pixels], workers: Workers) -> dict[str, float]:
    fused, (height, width) = images[-1], images[-1].shape

    def steps(image: Array) -> Array:
        down, along = (np.diff(image, axis=axis, prepend=image.take([0], axis)) for axis in (0, 1))
        return down**2 + along**2

    def slopes(image: Array) -> Array:
        down, along = np.gradient(image)
        return np.sqrt((down**2 + along**2) / 2)

    squared_steps, slope = _totals([filtered(steps, fused, 1), filtered(slopes, fused, 1)], workers)
    return {
        "sd": float(np.sqrt(_covariances([fused], np.eye(1), workers)[0, 0])),
        "sf": float(np.sqrt(squared_steps / (height * width))),
        "ag": quotient(slope, (height - 1) * (width - 1)),
    }


def correlation_of_differences(images: list[Pixels], workers: Workers) -> dict[str, float]:
    # Each source, and beside it the result less the other source.
    found = _covariances(images, np.array([(1, 0, 0), (0, -1, 1), (0, 1, 0), (-1, 0, 1)]), workers)
    spreads = np.sqrt(found.diagonal()) * (found.diagonal() >= FLAT**2)
    return {"scd": float(sum(ratio(found, np.outer(spreads, spreads), 0)[k, k + 1] for k in (0, 2)))}


def _totals(images: list[Pixels], workers: Workers) -> Array:
    return summed(lambda blocks: [block.sum() for block in blocks], images, 1, workers)


def _covariances(images: list[Pixels], mixtures: Array, workers: Workers) -> Array:
    """Of weighted sums of the images."""
    size = np.prod(images[0].shape)
    means = _totals(images, workers) / size

    def strip(blocks: list[Array]) -> Array:
        mixed = mixtures @ (np.reshape(blocks, (len(blocks), -1)) - means[:, None])
        return mixed @ mixed.T

    return summed(strip, images, 1, workers) / size


def _entropy(counts: Array) -> float:
    chances = counts[counts > 0] / counts.sum()
    return abs(float((chances * np.log2(chances)).sum()))
