"""Planes of which the last are the same in every frame of a video, and so are transformed only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fuselet.engine.planes import Planes
from fuselet.image import Array, Image, Patch, Window
from fuselet.rules import Rule
from fuselet.rules.history import History
from fuselet.rules.survey import Measures
from fuselet.runtime.threads import Workers


@dataclass
class Fixed:
    planes: Planes
    details: dict[Window, list[Array]] = field(default_factory=dict)
    lowpasses: dict[int, Array] = field(default_factory=dict)
    """With room in front for the moving planes', which each frame writes over."""


class PartlyFixed(Planes):
    """For methods that measure nothing but activity, and plan all their weights."""

    def __init__(self, moving: Planes, fixed: Fixed) -> None:
        def fill(window: Window, out: Array) -> None:
            moving.fill(window, out[: moving.count])
            fixed.planes.fill(window, out[moving.count :])

        super().__init__(moving.layout, moving.count + fixed.planes.count, fill)
        self.moving, self.fixed = moving, fixed

    def descend(
        self, workers: Workers, rule: Rule | None = None, active: bool = False, out: dict[int, Array] | None = None
    ) -> dict[int, Measures]:
        assert out is None
        fixed, count = self.fixed.planes, self.moving.count
        if not fixed.lowpasses:
            fixed.descend(workers, rule, active)
            for level, own in fixed.lowpasses.items():
                self.fixed.lowpasses[level] = np.concatenate([np.empty((count, *own.shape[1:]), own.dtype), own])
                fixed.lowpasses[level] = self.fixed.lowpasses[level][count:]
        self.lowpasses = self.fixed.lowpasses
        measures = self.moving.descend(
            workers, rule, active, {level: own[:count] for level, own in self.lowpasses.items()}
        )
        self.activities = {
            level: np.concatenate([own, fixed.activities[level]]) for level, own in self.moving.activities.items()
        }
        return measures

    def detail(self, cells: Window, pixels: Patch | None = None) -> list[Array]:
        if cells not in self.fixed.details:
            self.fixed.details[cells] = self.fixed.planes.detail(cells)
        return self.moving.detail(cells) + self.fixed.details[cells]


def planes_of(
    make: Callable[[Sequence[Image]], Planes], sources: Sequence[Image], history: History | None, name: str
) -> Planes:
    """With a history, the last source's planes are kept in it under this name."""
    if history is None or len(sources) < 2:
        return make(sources)
    return PartlyFixed(make(sources[:-1]), history.once(name, lambda: Fixed(make(sources[-1:]))))
