"""Metrics that model the eye. The last image is the result."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from fuselet.image import Array, Lazy, Pixels, Window
from fuselet.image.lazy import filtered
from fuselet.image.windows import tiles
from fuselet.metrics.edges import SOBEL, strength
from fuselet.metrics.local import quotient, ratio
from fuselet.metrics.strips import extremes, joined, summed
from fuselet.runtime.threads import Workers

BLOCK = 16
COLUMNS = 32  # that are transformed at once
NEGLIGIBLE = 1e-14  # of a frequency's gain
HOTTEST_SHARE = 0.005


def chen_blum(images: list[Pixels], workers: Workers) -> dict[str, float]:
    def sensitivity(cycles: Array) -> Array:
        return np.exp(-((cycles / 15 / 15.3870) ** 2)) - 0.7622 * np.exp(-((cycles / 15 / 1.3456) ** 2))

    def masked_contrast(seen: Array) -> Array:
        bells = (np.exp(-(np.arange(-15, 16) ** 2) / (2 * sigma**2)) / (sigma * np.sqrt(2 * np.pi)) for sigma in (2, 4))
        narrow, wide = (cv2.sepFilter2D(seen, -1, taps, taps, borderType=cv2.BORDER_CONSTANT) for taps in bells)
        contrast = np.abs(ratio(narrow, wide, 1) - 1)
        return contrast * contrast * contrast / (contrast * contrast + 0.0001)

    def kept(blocks: list[Array]) -> float:
        sources, fused = np.array(blocks[:-1]), blocks[-1]
        shares = ratio(sources * sources, np.square(sources).sum(axis=0), 1 / len(sources))
        return (shares * ratio(np.minimum(sources, fused), np.maximum(sources, fused), 1)).sum()

    seen = _by_frequency([_stretched(image, workers) for image in images], sensitivity, workers)
    total = summed(kept, [filtered(masked_contrast, image, 15) for image in seen], 1, workers)
    return {"qcb": float(total / np.prod(images[0].shape))}


def chen_varshney(images: list[Pixels], workers: Workers) -> dict[str, float]:
    def sensitivity(cycles: Array) -> Array:
        return 2.6 * (0.0192 + 0.144 * cycles / 4) * np.exp(-((0.144 * cycles / 4) ** 1.1))

    def weighted_error(blocks: list[Array]) -> list[float]:
        edges, source, fused = blocks
        salience = _block_sums(np.square(np.square(edges)) * edges)
        return [(salience * _block_sums(np.square(source - fused))).sum() / BLOCK**2, salience.sum()]

    stretched = [_stretched(image, workers) for image in images]
    *seen, fused = _by_frequency(stretched, sensitivity, workers)
    edges = [filtered(partial(strength, smoothing=SOBEL), image, 1) for image in stretched[:-1]]
    sums = [summed(weighted_error, [*own, fused], 1, workers, BLOCK) for own in zip(edges, seen, strict=True)]
    return {"qcv": quotient(*np.sum(sums, axis=0))}


def hot_targets(images: list[Pixels], workers: Workers) -> dict[str, float]:
    """The first image is the infrared one."""

    def local_contrast(values: Array) -> Array:
        return cv2.GaussianBlur(values, (0, 0), 1.5) - cv2.GaussianBlur(values, (0, 0), 12)

    def kept(blocks: list[Array]) -> list[float]:
        hot = (blocks[0] >= least) & (blocks[0] > 1e-9)
        return [np.clip(blocks[1][hot], 0, blocks[0][hot]).sum(), blocks[0][hot].sum()]

    infrared, fused = (filtered(local_contrast, image, 4 * 12) for image in (images[0], images[-1]))
    contrast = joined(np.copy, infrared, 1, workers)
    least = np.quantile(contrast, 1 - HOTTEST_SHARE)
    return {"hot_target_retention": quotient(*summed(kept, [contrast, fused], 1, workers))}


def _stretched(image: Pixels, workers: Workers) -> Pixels:
    low, high = extremes(image, workers)
    return filtered(lambda values: np.floor((values - low) / (high - low or 1) * 255 + 0.5), image)


def _by_frequency(images: list[Pixels], curve: Callable[[Array], Array], workers: Workers) -> list[Pixels]:
    """Filtered by a curve of cycles per image. Each is held as the Fourier transforms of its rows, as far as the curve
    lets anything through.
    """
    (height, width), cycles = images[0].shape[:2], np.arange(1 + images[0].shape[1] // 2)
    count = 1 + int(np.flatnonzero(np.abs(curve(cycles)) > NEGLIGIBLE).max())
    spectra = [joined(lambda rows: np.fft.rfft(rows)[:, :count].copy(), image, 1, workers) for image in images]

    def filter_columns(window: Window) -> None:
        response = curve(np.hypot(np.fft.fftfreq(height, 1 / height), np.arange(window.left, window.right)[:, None]))
        for own in spectra:
            own[window.slices] = np.fft.ifft(np.fft.fft(own[window.slices].T.copy()) * response).T

    def read(own: Array, window: Window) -> Array:
        return np.fft.irfft(own[window.top : window.bottom], width)[:, window.left : window.right]

    workers.map(filter_columns, tiles(spectra[0].shape, (height, COLUMNS)))
    return [Lazy(images[0].shape, images[0].dtype, partial(read, own)) for own in spectra]


def _block_sums(values: Array) -> Array:
    for axis in (1, 0):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], BLOCK), axis)
    return values
