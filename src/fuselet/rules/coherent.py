"""Belief propagation over any rule's salience."""

from dataclasses import dataclass, field

import numpy as np

from fuselet.errors import InputError
from fuselet.propagation import propagate
from fuselet.rules.arithmetic import shares, softmax
from fuselet.rules.parameters import Checked, Count, Number, parameter, unit_sum
from fuselet.rules.rule import Level, Rule, Wrapper
from fuselet.rules.wan import Cauchy
from fuselet.runtime.types import Array

LEAST_SHARE = np.float32(0.01)  # so that no single coefficient can outvote all of its neighbours


@unit_sum
@dataclass(frozen=True)
class Coherent(Checked, Wrapper):
    """The evidence is the logarithm of another rule's salience, and neighbours that differ cost `penalty`."""

    penalty: float = parameter(0.8, Number(0, 100))
    softness: float = parameter(1.0, Number(1e-3, 100))
    iterations: int = parameter(10, Count(0, 1000))

    @property
    def reach(self) -> int | None:
        return None if self.inner.reach is None else self.inner.reach + self.iterations

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.inner, Rule):
            raise InputError(f"{type(self.inner).__name__} decides for the whole image, and has no salience to wrap")

    def weigh(self, level: Level) -> Array:
        evidence = np.log(shares(self.inner.salience(level)) + LEAST_SHARE)
        return softmax(propagate(evidence, self.penalty, self.iterations), self.softness)


@unit_sum
@dataclass(frozen=True)
class CauchyBP(Coherent):
    """`cauchy-bp`: Wan et al.'s cost as the evidence of Hill and Bull's belief propagation."""

    inner: Rule = field(default=Cauchy())
