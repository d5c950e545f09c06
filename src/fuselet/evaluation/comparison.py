"""Methods' scores over scenes, and whether their differences are more than chance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from fuselet.metrics.catalogue import METRICS
from fuselet.runtime.types import Array


@dataclass(frozen=True)
class Trial:
    scene: str
    method: str
    seconds: float | None
    scores: dict[str, float]


@dataclass(frozen=True)
class Failure:
    scene: str
    method: str | None
    reason: str

    def __str__(self) -> str:
        return f"scene {self.scene}{f', method {self.method}' if self.method else ''}: {self.reason}"


@dataclass(frozen=True)
class Standing:
    """One method under one metric. The p-values are for "the first method is better than this one"."""

    metric: str
    method: str
    scenes: int
    mean: float
    mean_z: float
    p_unpaired: float
    """Hill and Bull's test: right-tailed, unpaired, on the Z-scores."""
    p_paired: float
    """Right-tailed paired t-test on the scores."""
    p_paired_holm: float
    """The same, corrected for the number of methods by Holm's procedure."""


@dataclass(frozen=True)
class Table:
    """One metric on the scenes where every method has a finite value, as (scenes, methods)."""

    scenes: list[str]
    values: Array
    sign: int

    @cached_property
    def z(self) -> Array:
        """Each scene's scores standardised over the methods, so that higher is always better."""
        centred = self.sign * (self.values - self.values.mean(axis=1, keepdims=True))
        spread = np.sqrt(np.square(centred).sum(axis=1, keepdims=True) / max(self.values.shape[1] - 1, 1))
        return np.divide(
            centred, spread, out=np.zeros_like(centred), where=np.ptp(self.values, axis=1, keepdims=True) > 0
        )


@dataclass(frozen=True)
class Comparison:
    methods: list[str]
    metric: str
    """The one that is plotted and printed."""
    trials: list[Trial]
    failures: list[Failure]

    @cached_property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.metric, *(name for trial in self.trials for name in trial.scores)]))

    @cached_property
    def scored(self) -> list[str]:
        """The methods that worked on at least one scene."""
        return [method for method in self.methods if any(trial.method == method for trial in self.trials)]

    @cached_property
    def tables(self) -> dict[str, Table]:
        scores = {(trial.scene, trial.method): trial.scores for trial in self.trials}
        scenes = list(dict.fromkeys(trial.scene for trial in self.trials))
        tables = {}
        for metric in self.metrics:
            values = np.array(
                [[scores.get((scene, method), {}).get(metric, np.nan) for method in self.scored] for scene in scenes]
            )
            whole = np.isfinite(values).all(axis=1)
            sign = 1 if METRICS[metric].better == "higher" else -1
            tables[metric] = Table(
                [scene for scene, kept in zip(scenes, whole, strict=True) if kept], values[whole], sign
            )
        return tables

    @cached_property
    def standings(self) -> list[Standing]:
        standings = []
        for metric, table in self.tables.items():
            count, first, others = len(table.scenes), table.z[:, :1], table.z[:, 1:]
            gains = table.sign * (table.values[:, :1] - table.values[:, 1:])
            with np.errstate(all="ignore"):  # too few scenes, or no spread: the answer is NaN
                means = table.values.sum(axis=0) / count, table.z.sum(axis=0) / count
                unpaired = _right_tail(first, others, 2 * count - 2)
                paired = _right_tail(gains, np.zeros_like(gains), count - 1)
            columns = np.array([*means, *(np.r_[np.nan, p] for p in (unpaired, paired, holm(np.asarray(paired))))])
            standings += [
                Standing(metric, method, len(table.scenes), *row)
                for method, row in zip(self.scored, columns.T.tolist(), strict=True)
            ]
        return standings

    def as_text(self) -> str:
        width = max(map(len, [*self.scored, "method"]))
        lines = [f"{'method':<{width}} {self.metric:>12}   mean Z   p unpaired   p paired, Holm"]
        for row in self.standings[: len(self.scored)]:
            tests = "" if row.method == self.scored[0] else f"{row.p_unpaired:13.2g}{row.p_paired_holm:17.2g}"
            lines.append(f"{row.method:<{width}} {row.mean:12.4f}{row.mean_z:9.2f}{tests}")
        return "\n".join(lines)


def _right_tail(one: Array, other: Array, freedom: int) -> Array:
    """Student's t-test that each column of one has the greater mean. SciPy's own warns of small samples."""
    count = len(one)
    means = [own.sum(axis=0) / count for own in (one, other)]
    squares = np.square(one - means[0]).sum(axis=0) + np.square(other - means[1]).sum(axis=0)
    return stats.t.sf((means[0] - means[1]) / np.sqrt(squares / (count * (count - 1))), freedom)


def holm(p_values: Array) -> Array:
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
