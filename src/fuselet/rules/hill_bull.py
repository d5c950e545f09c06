"""`bp`: P. Hill and D. Bull, "Image Fusion Using Belief Propagation". Numbers are the paper's equations.

Each subband is a 4-connected grid, and each coefficient's label is the source that it is copied from.

    cost of source k          (1 − |c_k| / S_max) / (2 sigma²)                              (8), (10)
    cost of unlike neighbours −ln rho, and of like ones 0                                   (9), corrected
    message                   the least, over the sender's labels, of its costs and of
                              what its three other neighbours sent                          (11), corrected
    damping                   message ← damping · old + (1 − damping) · new                 (14), with α = 1 − damping
    label                     that of least cost plus all four messages                     (15), (13)

docs/methods.md gives the reasons for the two corrections. `propagation.py` passes the messages.
"""

from dataclasses import dataclass

import numpy as np

from fuselet.propagation import propagate
from fuselet.rules.arithmetic import winners
from fuselet.rules.parameters import Checked, Count, Number, parameter, unit_sum
from fuselet.rules.rule import Level, Rule
from fuselet.rules.survey import Measures
from fuselet.runtime.types import Array


@unit_sum
@dataclass(frozen=True)
class BeliefPropagation(Checked, Rule):
    """`bp`: coherent choices within each subband. The defaults are the paper's."""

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
        """S_max is the subband's largest magnitude in any source."""
        return {"largest": level.magnitudes.max(axis=(2, 3), keepdims=True)}

    def weigh(self, level: Level) -> Array:
        # Scaling the penalty in place of the costs gives the same labels, and saves a pass.
        unit = 2 * self.sigma**2 * level.measured["largest"].max(axis=(0, 2, 3))
        penalty = np.outer(unit, -np.log([self.rho_vertical or self.rho, self.rho]))
        evidence = level.subbands.magnitudes(level.number, level.window)  # a new array, to write over
        beliefs = propagate(evidence, penalty, self.iterations, self.damping, overwrite=True)
        return winners(beliefs, overwrite=True)
