"""LocalStatistics under a sliding window, at the positions where it lies wholly inside the image; and safe division."""

import cv2
import numpy as np

from fuselet.runtime.types import Array

FLAT = 1e-8  # a variance below this is rounding error
STABILISERS = (2.55**2, 7.65**2)


def gauss(size: int, sigma: float) -> Array:
    taps = np.exp(-((np.arange(size) - size // 2) ** 2) / (2 * sigma**2))
    return taps / taps.sum()


def box(size: int) -> Array:
    return np.full(size, 1 / size)


def smoothed(image: Array, taps: Array) -> Array:
    before, after = len(taps) // 2, (len(taps) - 1) // 2
    return cv2.sepFilter2D(image, -1, taps, taps)[before:-after, before:-after]


class LocalStatistics:
    """Means, variances and covariances of images, which are named by their index."""

    def __init__(self, images: list[Array], taps: Array) -> None:
        self.images, self.taps = images, taps
        self.mean = np.array([smoothed(image, taps) for image in images])
        self.variance = np.array([smoothed(image * image, taps) for image in images]) - self.mean**2
        self.variance *= self.variance >= FLAT

    def covariance(self, one: int, other: int) -> Array:
        if one == other:
            return self.variance[one]
        product = smoothed(self.images[one] * self.images[other], self.taps) - self.mean[one] * self.mean[other]
        return product * (self.variance[one] * self.variance[other] > 0)

    def similarity(self, one: int, other: int, stabilisers: tuple[float, float]) -> Array:
        """The SSIM map."""
        first, second = stabilisers
        light = ratio(
            2 * self.mean[one] * self.mean[other] + first, self.mean[one] ** 2 + self.mean[other] ** 2 + first, 1
        )
        return light * ratio(
            2 * self.covariance(one, other) + second, self.variance[one] + self.variance[other] + second, 1
        )

    def to_last(self, stabilisers: tuple[float, float]) -> Array:
        """Each other image's SSIM map against the last."""
        return np.array([self.similarity(index, -1, stabilisers) for index in range(len(self.images) - 1)])


def ratio(above: Array, below: Array, otherwise: float) -> Array:
    """above / below, or a set value where below is 0."""
    with np.errstate(all="ignore"):
        result = above / below
    np.copyto(result, otherwise, where=below == 0)
    return result


def quotient(above: float, below: float) -> float:
    return float(above / below) if below else float("nan")
