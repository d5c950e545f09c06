"""Metrics that model the eye. The last image is the result."""

from collections.abc import Callable

import cv2
import numpy as np

from fuselet.metrics.edges import SOBEL, strength
from fuselet.metrics.grey import Image, quotient, ratio
from fuselet.runtime.kernel import Array
from fuselet.runtime.threads import Workers

BLOCK = 16
HOTTEST_SHARE = 0.005


def chen_blum(images: list[Image], workers: Workers) -> dict[str, float]:
    sensitivity = _response(
        images[0].shape,
        lambda cycles: np.exp(-((cycles / 15 / 15.3870) ** 2)) - 0.7622 * np.exp(-((cycles / 15 / 1.3456) ** 2)),
    )

    def masked_contrast(image: Image) -> Array:
        seen = _filtered(_stretched(image[:]), sensitivity)
        bells = (np.exp(-(np.arange(-15, 16) ** 2) / (2 * sigma**2)) / (sigma * np.sqrt(2 * np.pi)) for sigma in (2, 4))
        narrow, wide = (cv2.sepFilter2D(seen, -1, taps, taps, borderType=cv2.BORDER_CONSTANT) for taps in bells)
        contrast = np.abs(ratio(narrow, wide, 1) - 1)
        return contrast * contrast * contrast / (contrast * contrast + 0.0001)

    *sources, fused = workers.map(masked_contrast, images)
    power = np.sum([source * source for source in sources], axis=0)
    kept = (
        ratio(source * source, power, 1 / len(sources)) * ratio(np.minimum(source, fused), np.maximum(source, fused), 1)
        for source in sources
    )
    return {"qcb": float(sum(part.mean() for part in kept))}


def chen_varshney(images: list[Image], workers: Workers) -> dict[str, float]:
    sensitivity = _response(
        images[0].shape, lambda cycles: 2.6 * (0.0192 + 0.144 * cycles / 4) * np.exp(-((0.144 * cycles / 4) ** 1.1))
    )
    fused = _stretched(images[-1][:])

    def weighted_error(image: Image) -> list[float]:
        source = _stretched(image[:])
        salience = _block_sums(strength(source, SOBEL) ** 5)
        return [(salience * _block_sums(_filtered(source - fused, sensitivity) ** 2)).sum() / BLOCK**2, salience.sum()]

    return {"qcv": quotient(*np.sum(workers.map(weighted_error, images[:-1]), axis=0))}


def hot_targets(images: list[Image], workers: Workers) -> dict[str, float]:
    """The first image is the infrared one."""

    def local_contrast(image: Image) -> Array:
        values = image[:]
        return cv2.GaussianBlur(values, (0, 0), 1.5) - cv2.GaussianBlur(values, (0, 0), 12)

    infrared, fused = workers.map(local_contrast, [images[0], images[-1]])
    hot = (infrared >= np.quantile(infrared, 1 - HOTTEST_SHARE)) & (infrared > 1e-9)
    return {"hot_target_retention": quotient(np.clip(fused[hot], 0, infrared[hot]).sum(), infrared[hot].sum())}


def _stretched(image: Array) -> Array:
    return np.floor((image - image.min()) / (np.ptp(image) or 1) * 255 + 0.5)


def _response(shape: tuple[int, ...], curve: Callable[[Array], Array]) -> Array:
    """A curve of the frequency in cycles per image, laid out as a real DFT is."""
    return curve(np.hypot(np.fft.fftfreq(shape[0], 1 / shape[0])[:, None], np.arange(shape[1] // 2 + 1)))


def _filtered(image: Array, response: Array) -> Array:
    return np.fft.irfft2(np.fft.rfft2(image) * response, image.shape)


def _block_sums(values: Array) -> Array:
    for axis in (1, 0):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], BLOCK), axis)
    return values
