"""Rules that select the more salient source where the sources differ, and blend them where they match."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fuselet.image.filters import window_mean
from fuselet.rules import log_moments
from fuselet.rules.arithmetic import joined_parts, split_parts, winners
from fuselet.rules.log_moments import EPSILON, log_magnitudes, log_sums, log_variance, stable_alpha, stable_scale
from fuselet.rules.parameters import SWITCH, WINDOW, Checked, Number, OneOf, parameter, unit_sum
from fuselet.rules.rule import Level, Rule
from fuselet.rules.survey import Measures, Plan, Survey
from fuselet.runtime.types import Array


@dataclass(frozen=True)
class SelectOrBlend(Checked, Rule):
    window: int = parameter(7, WINDOW)
    threshold: float = parameter(0.75, Number(0, 0.999))
    """The match above which two sources are blended."""

    @property
    def reach(self) -> int:
        return self.window // 2

    def mean(self, values: Array) -> Array:
        return window_mean(values, self.window)

    def choose(self, salience: Array, match: Callable[[], Array]) -> Array:
        """A match is defined for two sources only. Of more, the most salient is selected."""
        if len(salience) != 2:
            return winners(salience)
        minor = np.maximum(0.5 - (1 - match()) * (0.5 / (1 - self.threshold)), 0)
        first = minor + (salience[0] > salience[1]) * (1 - 2 * minor)
        return np.stack([first, 1 - first])

    def covariation(self, values: Array, power: Array | float) -> Array:
        """The symmetric covariation coefficient of two sources."""
        signed = np.sign(values) * np.abs(values) ** (power - 1)
        return (self.mean(values[::-1] * signed) / (self.mean(values * signed) + EPSILON)).prod(axis=0)


@unit_sum
@dataclass(frozen=True)
class Burt(SelectOrBlend):
    """`burt`: local energy and normalised correlation (Burt and Kolczynski 1993)."""

    per_part: bool = parameter(True, SWITCH)
    """False works on magnitudes, which is usually done with a window of 3."""

    def weigh(self, level: Level) -> Array:
        values = split_parts(level.coefficients) if self.per_part else level.magnitudes
        energy = self.mean(values * values)
        weights = self.choose(energy, lambda: 2 * self.mean(values[0] * values[1]) / (energy.sum(axis=0) + EPSILON))
        return joined_parts(weights) if self.per_part else weights


@unit_sum
@dataclass(frozen=True)
class Flom(SelectOrBlend):
    """`flom`: α-stable scale and fractional lower-order moments (Achim, Canagarajah and Bull 2005)."""

    cauchy: bool = parameter(False, SWITCH)
    """Fix α at 1 in place of estimating it."""

    @property
    def reach(self) -> int:
        return self.window - 1

    def weigh(self, level: Level) -> Array:
        values = split_parts(level.coefficients)
        logs = log_magnitudes(values)
        mean = self.mean(logs)
        alpha = 1.0 if self.cauchy else stable_alpha(self.mean(np.square(logs - mean)))
        return joined_parts(self.choose(stable_scale(mean, alpha), lambda: self.covariation(values, 1)))


@unit_sum
@dataclass(frozen=True)
class Loza(SelectOrBlend):
    """`loza`: salience and match under a law fitted to each subband (Łoza, Bull, Canagarajah and Achim 2010)."""

    window: int = parameter(3, WINDOW)
    law: str = parameter("ggd", OneOf(("ggd", "laplace", "stable", "cauchy")))
    bivariate: bool = parameter(True, SWITCH)
    """Join each coefficient with its parent (`ggd` and `laplace`)."""

    def measure(self, level: Level) -> Measures:
        return log_sums(split_parts(level.coefficients))

    def plan(self, survey: Survey) -> Plan:
        variances = np.array(
            [log_variance(survey.measures[level], self.law == "ggd") for level in sorted(survey.measures)]
        )
        fitted = log_moments.ggd_shape(variances) if self.law == "ggd" else np.maximum(stable_alpha(variances), 1)
        shapes = fitted if self.law in ("ggd", "stable") else np.ones_like(fitted)
        return Plan(notes={"shapes": shapes.min(axis=1)})

    def weigh(self, level: Level) -> Array:
        values = split_parts(level.coefficients)
        shape = level.notes["shapes"][level.number - 1].astype(values.dtype)
        if self.law in ("stable", "cauchy"):
            return joined_parts(self.choose(self.mean(log_magnitudes(values)), lambda: self.covariation(values, shape)))
        squares = values * values + (np.square(split_parts(level.parents)) if self.bivariate else 0)
        roots = squares ** (shape / 4)
        salience = self.mean(roots * roots) ** (2 / shape)

        def match() -> Array:
            shared = self.mean(roots[0] * roots[1]) ** (2 / shape)
            return np.minimum((2 * shared + EPSILON) / (salience.sum(axis=0) + EPSILON), 1)

        return joined_parts(self.choose(salience, match))
