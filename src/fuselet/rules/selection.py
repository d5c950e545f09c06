"""Rules that copy each coefficient from one source."""

from dataclasses import dataclass

import numpy as np

from fuselet.image.filters import window_max, window_mean
from fuselet.rules.arithmetic import shares, winners
from fuselet.rules.parameters import SWITCH, WINDOW, Checked, parameter, unit_sum
from fuselet.rules.rule import Level, Rule
from fuselet.runtime.types import Array


@unit_sum
@dataclass(frozen=True)
class Max(Checked, Rule):
    """`max`: the coefficient of greatest modulus (Hill, Canagarajah and Bull 2002)."""

    @property
    def reach(self) -> int:
        return 0

    def weigh(self, level: Level) -> Array:
        return winners(level.magnitudes)

    def salience(self, level: Level) -> Array:
        return level.magnitudes


@unit_sum
@dataclass(frozen=True)
class Majority(Checked, Rule):
    """`majority`: the most active source, then a vote among the neighbours (Li, Manjunath and Mitra 1994)."""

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
