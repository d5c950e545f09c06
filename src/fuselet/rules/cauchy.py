"""Wan et al.'s convolution of Cauchy laws, as their paper states it."""

from dataclasses import dataclass

import numpy as np
from numba import uintp as unsigned

from fuselet.rules.maps import window_mean
from fuselet.rules.parameters import WINDOW, BuiltIn, Count, Number, parameter
from fuselet.rules.protocol import Level
from fuselet.runtime.kernel import Array, kernel

FLOOR = 1e-6  # of the data's range: keeps the logarithm finite in flat areas
BLOCK = 256


def dispersion(magnitudes: Array, window: int) -> Array:
    """γ: the geometric mean of the magnitudes around each coefficient."""
    logs = np.maximum(magnitudes, np.float32(FLOOR))
    means = window_mean(np.log(logs, out=logs), window)
    return np.exp(means, out=means)


@dataclass(frozen=True)
class Cauchy(BuiltIn):
    """`cauchy`: weights that climb C = ln(|X|² + Γ²) − ln Γ, with X = Σ w x and Γ = Σ w γ.

    The paper takes steps of 0.05 until the weights settle. A few long steps give the same picture.
    """

    window: int = parameter(7, WINDOW)
    rate: float = parameter(0.3, Number(1e-3, 2))
    steps: int = parameter(12, Count(0, 1000))

    @property
    def reach(self) -> int:
        return self.window // 2

    def weigh(self, level: Level) -> Array:
        gamma = dispersion(level.magnitudes, self.window)
        weights = np.empty_like(gamma)
        parts = level.coefficients.ravel().view(np.float32)
        _climb(parts, gamma.ravel(), len(gamma), np.float32(self.rate), self.steps, weights.ravel())
        return weights


@kernel
def cost_gradient(
    real: float, imaginary: float, gamma: float, sum_real: float, sum_imaginary: float, sum_gamma: float
) -> float:
    """∂C/∂w for one source's coefficient and γ, given the weighted sums of all sources'."""
    power = sum_real * sum_real + sum_imaginary * sum_imaginary + sum_gamma * sum_gamma
    along = sum_real * real + sum_imaginary * imaginary + sum_gamma * gamma
    return ((along + along) * sum_gamma - gamma * power) / (power * sum_gamma)


@kernel
def _climb(parts: Array, gamma: Array, sources: int, rate: float, steps: int, weights: Array) -> None:
    size = gamma.size // sources
    block = np.ones((sources, 4, BLOCK), np.float32)  # real part, imaginary part, γ, weight
    sums = np.empty((4, BLOCK), np.float32)
    for start in range(0, size, BLOCK):
        count = unsigned(min(BLOCK, size - start))
        for k in range(sources):
            at = unsigned(k * size + start)
            for x in range(count):
                block[k, 0, x] = parts[at + at + x + x]
                block[k, 1, x] = parts[at + at + x + x + unsigned(1)]
                block[k, 2, x] = gamma[at + x]
                block[k, 3, x] = 1
        sums[3] = sources
        for step in range(steps + 1):
            sums[:3] = 0
            for k in range(sources):
                for x in range(BLOCK):
                    weight = block[k, 3, x] / sums[3, x]
                    block[k, 3, x] = weight
                    for part in range(3):
                        sums[part, x] += weight * block[k, part, x]
            sums[3] = 0
            for k in range(sources if step < steps else 0):
                for x in range(BLOCK):
                    slope = cost_gradient(block[k, 0, x], block[k, 1, x], block[k, 2, x], sums[0, x], sums[1, x], sums[2, x])
                    weight = max(block[k, 3, x] + rate * slope, np.float32(0))
                    block[k, 3, x] = weight
                    sums[3, x] += weight
        for k in range(sources):
            for x in range(count):
                weights[unsigned(k * size + start) + x] = block[k, 3, x]
