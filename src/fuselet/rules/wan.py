"""`cauchy`: T. Wan, G. Tzagkarakis, P. Tsakalides, N. Canagarajah and A. Achim, "Context Enhancement Through Image
Fusion: A Multiresolution Approach Based on Convolution of Cauchy Distributions". Numbers are the paper's equations.

    fused coefficient      X = Σ w x                                            (1)
    its dispersion         Γ = Σ w γ, with location 0                           (5)
    cost                   C = ln(|X|² + Γ²) − ln Γ                             (6), (7)
    ascent                 w ← w + rate · ∂C/∂w, clipped at 0, over its sum     (10), until (11)

The low-pass of equation 2 is in `fusion/methods/importance.py`, and `cauchy_weights` in tests/twins.py is the
paper's iteration to the letter.
"""

from dataclasses import dataclass

import numpy as np

from fuselet.image.filters import window_mean
from fuselet.rules.parameters import WINDOW, Checked, Count, Number, parameter, unit_sum
from fuselet.rules.rule import Level, Rule
from fuselet.runtime.kernel import kernel, unsigned
from fuselet.runtime.types import Array, Real

FLOOR = 1e-6  # of the data's range: keeps the logarithm finite in flat areas
BLOCK = 256
SETTLED = np.float32(0.001 * 1.05 / 0.05)  # the paper stops when a step of 0.05, once normalised, moves 0.001


def dispersion(magnitudes: Array, window: int) -> Array:
    """γ: the geometric mean of the magnitudes around each coefficient (12, 13)."""
    logs = np.maximum(magnitudes, np.float32(FLOOR))
    means = window_mean(np.log(logs, out=logs), window)
    return np.exp(means, out=means)


@unit_sum
@dataclass(frozen=True)
class Cauchy(Checked, Rule):
    """`cauchy`: weights that climb C. The paper takes steps of 0.05; a few long ones give the same picture."""

    window: int = parameter(7, WINDOW)
    rate: float = parameter(0.5, Number(1e-3, 2))
    steps: int = parameter(16, Count(0, 1000))

    @property
    def reach(self) -> int:
        return self.window // 2

    def weigh(self, level: Level) -> Array:
        gamma = dispersion(level.magnitudes, self.window)
        weights = np.empty_like(gamma)
        parts = level.coefficients.ravel().view(np.float32)
        _climb(parts, gamma.ravel(), len(gamma), np.float32(self.rate), self.steps, weights.ravel())
        return weights

    def salience(self, level: Level) -> Array:
        """exp(C) when all the weight is on one source."""
        gamma = dispersion(level.magnitudes, self.window)
        return np.square(level.magnitudes) / gamma + gamma


@kernel
def cost_gradient(own: tuple[Real, Real, Real], mixed: tuple[Real, Real, Real]) -> Real:
    """∂C/∂w from one source's real part, imaginary part and γ, and the weighted sums of all sources' (8, 9)."""
    (real, imaginary, gamma), (sum_real, sum_imaginary, sum_gamma) = own, mixed
    power = sum_real * sum_real + sum_imaginary * sum_imaginary + sum_gamma * sum_gamma
    along = sum_real * real + sum_imaginary * imaginary + sum_gamma * gamma
    return ((along + along) * sum_gamma - gamma * power) / (power * sum_gamma)


@kernel
def _climb(parts: Array, gamma: Array, sources: int, rate: Real, steps: int, weights: Array) -> None:
    size = gamma.size // sources
    block = np.ones((sources, 5, BLOCK), np.float32)  # real part, imaginary part, γ, weight, proposed weight
    sums = np.empty((3, BLOCK), np.float32)
    total, moved, rates = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for start in range(0, size, BLOCK):
        count = unsigned(min(BLOCK, size - start))
        for k in range(sources):
            at = unsigned(k * size + start)
            for x in range(count):
                block[k, 0, x] = parts[at + at + x + x]
                block[k, 1, x] = parts[at + at + x + x + unsigned(1)]
                block[k, 2, x] = gamma[at + x]
            block[k, 3], block[k, 4] = 0, 1
        total[:], rates[:] = sources, rate
        for step in range(steps + 1):
            sums[:], moved[:] = 0, 0
            for k in range(sources):
                for x in range(BLOCK):
                    weight = block[k, 4, x] / total[x]
                    moved[x] = max(moved[x], abs(weight - block[k, 3, x]))
                    block[k, 3, x] = weight
                    for part in range(3):
                        sums[part, x] += weight * block[k, part, x]
            for x in range(BLOCK):
                total[x], rates[x] = 0, rates[x] * np.float32(moved[x] * (np.float32(1) + rate) > SETTLED * rate)
            for k in range(sources if step < steps else 0):
                for x in range(BLOCK):
                    own, mixed = (block[k, 0, x], block[k, 1, x], block[k, 2, x]), (sums[0, x], sums[1, x], sums[2, x])
                    block[k, 4, x] = max(block[k, 3, x] + rates[x] * cost_gradient(own, mixed), np.float32(0))
                    total[x] += block[k, 4, x]
        for k in range(sources):
            for x in range(count):
                weights[unsigned(k * size + start) + x] = block[k, 3, x]
