"""Wan et al.'s importance map, which decides the low-pass weights of context enhancement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuselet.engine.method import Align, Hybrid
from fuselet.fusion.methods.background import with_background
from fuselet.image import Image
from fuselet.image.filters import pooled, resized
from fuselet.rules import Level, Plan, Rule, Survey
from fuselet.rules.history import History
from fuselet.rules.rule import Wrapper
from fuselet.rules.survey import Measures
from fuselet.rules.wan import FLOOR, dispersion

WINDOW = 7
FULL_PERCENTILE = 95  # dividing by the maximum instead leaves lit areas washed out


@dataclass(frozen=True)
class WithImportance(Hybrid):
    """Another method's high-pass weights, with low-pass = I · foreground + (1 − I) · background (their equation 2)."""

    @property
    def rule(self) -> Rule:
        return _MeasuringGamma(self.weights.rule or Rule())

    @property
    def aligns_other_sizes(self) -> bool:
        return True

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        return with_background(images, align, history)

    def plan(self, survey: Survey) -> Plan:
        shape = survey.lowpasses[survey.levels].shape[1:]
        total = np.sum(
            [resized(found["foreground gamma"], shape) / 2**level for level, found in survey.measures.items()], axis=0
        )
        full = survey.history.number("full importance", float(np.percentile(total, FULL_PERCENTILE)))
        importance = np.clip(total / max(full, FLOOR), 0, 1)
        return replace(self.weights.plan(survey), lowpass=np.stack([importance, 1 - importance]))


@dataclass(frozen=True)
class _MeasuringGamma(Wrapper):
    @property
    def measure_reach(self) -> int:
        return max(self.inner.measure_reach, WINDOW // 2)

    def measure(self, level: Level) -> Measures:
        gamma = level.core(dispersion(level.magnitudes[0], WINDOW).mean(axis=0) - np.float32(FLOOR))
        return super().measure(level) | {"foreground gamma": pooled(gamma, level.grid - 1 - level.number)}
