"""Scans on a black ground."""

from dataclasses import dataclass

import numpy as np

from fuselet.rules.activities import FAINT, normalised
from fuselet.rules.arithmetic import shares
from fuselet.rules.joint import Linked
from fuselet.rules.maps import blurred
from fuselet.rules.parameters import Number, parameter
from fuselet.rules.rule import Plan, Survey
from fuselet.runtime.windows import Shape


@dataclass(frozen=True)
class Medical(Linked):
    """Linked labels over a low-pass that follows brightness, since in a scan dark means nothing there.

    Nothing is shrunk, and no pixel leaves the sources' range, so black stays black.
    """

    from_finer: float = parameter(1.2, Number(0, 10))

    def depth(self, shape: Shape) -> int:
        return max(super().depth(shape) - 1, 2)

    def plan(self, survey: Survey) -> Plan:
        found, noise = self.activities(survey)
        detail = {level: noise.discounted(values, level) for level, values in found.items()}
        lowpass = shares(np.maximum(blurred(survey.base, 1), FAINT) ** 3)
        return Plan(lowpass, weights=self.decide(normalised(detail, found, survey.history), survey), overshoot=0)
