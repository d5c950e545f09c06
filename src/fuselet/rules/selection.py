"""Rules that copy each coefficient from one source."""

from dataclasses import dataclass

import numpy as np

from fuselet.propagation import propagate
from fuselet.rules.arithmetic import shares, winners
from fuselet.rules.maps import window_max, window_mean
from fuselet.rules.parameters import SWITCH, WINDOW, BuiltIn, Count, Number, parameter
from fuselet.rules.protocol import Level, Measures
from fuselet.runtime.kernel import Array


@dataclass(frozen=True)
class Max(BuiltIn):
    """`max`: the coefficient of greatest modulus (Hill, Canagarajah and Bull 2002)."""

    @property
    def reach(self) -> int:
        return 0

    def weigh(self, level: Level) -> Array:
        return winners(level.magnitudes)

    def salience(self, level: Level) -> Array:
        return level.magnitudes


@dataclass(frozen=True)
class Majority(BuiltIn):
    """`majority`: the most active source, then a vote among the neighbours (Li, Manjunath and Mitra 1995)."""

    window: int = parameter(3, WINDOW)
    local_maximum: bool = parameter(True, SWITCH)
    """Activity is the window's largest magnitude. False uses the magnitude itself, as Hill and Bull describe."""

    @property
    def reach(self) -> int:
        return self.window - 1

    def weigh(self, level: Level) -> Array:
        activity = window_max(level.magnitudes, self.window) if self.local_maximum else level.magnitudes
        # One vote outweighs any share of the activity, which so only settles ties.
        votes = np.rint(window_mean(_last_winner(activity), self.window) * self.window**2)
        return _last_winner(votes + shares(activity) / 2)


def _last_winner(scores: Array) -> Array:
    return winners(np.sign(winners(scores)) * np.arange(1, len(scores) + 1, dtype=np.float32)[:, None, None, None])


@dataclass(frozen=True)
class BeliefPropagation(BuiltIn):
    """`bp`: coherent choices within each subband (Hill and Bull). The defaults are the paper's.

    A source costs (1 − |c| / M) / (2 sigma²), where M is the subband's largest magnitude in any source,
    and neighbours from different sources cost −ln rho.
    """

    sigma: float = parameter(0.1342, Number(1e-3, 100))
    rho: float = parameter(0.3679, Number(1e-9, 1))
    rho_vertical: float | None = parameter(None, Number(1e-9, 1))
    """For vertical neighbours, if it differs from `rho`."""
    damping: float = parameter(0.25, Number(0, 0.99))
    iterations: int = parameter(10, Count(0, 1000))

    @property
    def reach(self) -> int:
        return self.iterations

    def measure(self, level: Level) -> Measures:
        return {"largest": level.magnitudes.max(axis=(2, 3), keepdims=True)}

    def weigh(self, level: Level) -> Array:
        # Scaling the penalty in place of the costs gives the same labels, and saves a pass.
        unit = 2 * self.sigma**2 * level.measured["largest"].max(axis=(0, 2, 3))
        penalty = np.outer(unit, -np.log([self.rho_vertical or self.rho, self.rho]))
        evidence = level.subbands.magnitudes(level.number, level.window)  # a new array, to write over
        beliefs = propagate(evidence, penalty, self.iterations, self.damping, overwrite=True)
        return winners(beliefs, overwrite=True)
