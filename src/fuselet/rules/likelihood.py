"""Rules whose weights climb a negative log-likelihood, one sample of the window at each step."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fuselet.image.filters import window_mean
from fuselet.rules import ascent
from fuselet.rules.arithmetic import joined_parts, split_parts
from fuselet.rules.log_moments import ggd_shape, log_magnitudes, log_sums, log_variance, stable_alpha, stable_scale
from fuselet.rules.parameters import WINDOW, Checked, Number, parameter, unit_sum
from fuselet.rules.rule import Level, Rule
from fuselet.rules.survey import Measures
from fuselet.runtime.types import Array

MOST_ALPHA = 1.99  # at 2 the tails are Gaussian, and the score has no bounded table


@dataclass(frozen=True)
class Ascent(Checked, Rule):
    window: int = parameter(7, WINDOW)
    rate: float = parameter(0.05, Number(1e-4, 2))
    tolerance: float = parameter(0.001, Number(0, 1))

    @property
    def reach(self) -> int:
        return self.window // 2

    def weigh(self, level: Level) -> Array:
        parts = split_parts(level.coefficients)
        weights = np.empty_like(parts)
        for band, part in np.ndindex(parts.shape[1:3]):
            values = parts[:, band, part]
            law = self.law(values, level, band, part)
            weights[:, band, part] = ascent.climb(values, law, self.window, self.rate, self.tolerance)
        return joined_parts(weights)

    def law(self, values: Array, level: Level, band: int, part: int) -> ascent.Law:
        raise NotImplementedError

    def convolution(self, values: Array, alpha: float) -> ascent.Law:
        scale = stable_scale(window_mean(log_magnitudes(values), self.window), alpha)
        kind = ascent.CAUCHY_SUM if alpha == 1 else ascent.STABLE_SUM
        return ascent.Law(kind, stable_score(alpha), window_mean(values, self.window), scale, alpha)


@unit_sum
@dataclass(frozen=True)
class CauchyWindow(Ascent):
    """`cauchy-window`: the Cauchy convolution as Wan et al.'s own program computes it."""

    def law(self, values: Array, level: Level, band: int, part: int) -> ascent.Law:
        return self.convolution(values, 1.0)


@unit_sum
@dataclass(frozen=True)
class Stable(Ascent):
    """`stable`: the convolution of symmetric α-stable laws. At α = 1 it is `cauchy-window`."""

    alpha: float | None = parameter(None, Number(0.5, MOST_ALPHA))
    """By default fitted to each subband: the smallest over the sources, at least 1, to the nearest 0.1."""

    def measure(self, level: Level) -> Measures:
        return {} if self.alpha else log_sums(split_parts(level.coefficients))

    def law(self, values: Array, level: Level, band: int, part: int) -> ascent.Law:
        alpha = self.alpha or np.clip(
            stable_alpha(log_variance(level.measured))[:, band, part].min().round(1), 1, MOST_ALPHA
        )
        return self.convolution(values, float(alpha))


@unit_sum
@dataclass(frozen=True)
class CauchyPrior(Ascent):
    """`cauchy-prior`: Mitianoudis and Stathaki's weights, under a Cauchy law refitted to the mixture."""

    def law(self, values: Array, level: Level, band: int, part: int) -> ascent.Law:
        return ascent.Law(ascent.CAUCHY_PRIOR, np.zeros((1, ascent.TABLE), np.float32))


@unit_sum
@dataclass(frozen=True)
class GgdPrior(Ascent):
    """`ggd-prior`: Mitianoudis and Stathaki's weights, under a generalised Gaussian refitted to the mixture."""

    def law(self, values: Array, level: Level, band: int, part: int) -> ascent.Law:
        return ascent.Law(ascent.GGD_PRIOR, _ggd_table())


@cache
def stable_score(alpha: float) -> Array:
    """φ(z) (1 + z²) / z, where φ = −f′/f for the unit α-stable density, at even steps of z / (1 + z).

    The density is the Fourier integral of exp(−t^α). Along a ray above the real axis it does not oscillate,
    and the trapezium rule in ln t converges at once.
    """
    position = np.clip(np.linspace(0, 1, ascent.TABLE), 1e-4, 1 - 1e-3)
    z = position / (1 - position)
    t = np.exp(np.arange(-36, 9, 0.1) + 1j * np.pi / 7)
    terms = np.exp(1j * np.outer(z, t) - t**alpha) * t
    return ((terms * t).sum(axis=1).imag / terms.sum(axis=1).real * (1 + z * z) / z).astype(np.float32)[None]


@cache
def _ggd_table() -> Array:
    """β, and the mean of ln|u / s|, at even steps of the variance of ln|u|."""
    from scipy.special import digamma

    shape = ggd_shape(np.linspace(*ascent.GGD_VARIANCES, ascent.TABLE))
    return np.array([shape, digamma(1 / shape) / shape], np.float32)
