"""Planes of which the last are the same in every frame of a video, and so are transformed only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fuselet.pipeline.colour import Source
from fuselet.pipeline.planes import Planes
from fuselet.rules.history import History
from fuselet.rules.protocol import Measures, Rule
from fuselet.runtime.kernel import Array
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Patch, Window


@dataclass
class Fixed:
    planes: Planes
    details: dict[Window, Patch] = field(default_factory=dict)


class PartlyFixed(Planes):
    """For rules that measure nothing but activity and plan all their weights."""

    def __init__(self, moving: Planes, fixed: Fixed) -> None:
        def fill(window: Window, out: Array) -> None:
            moving.fill(window, out[: moving.count])
            fixed.planes.fill(window, out[moving.count :])

        super().__init__(moving.layout, moving.count + fixed.planes.count, fill)
        self.moving, self.fixed = moving, fixed

    def descend(self, workers: Workers, rule: Rule | None = None) -> dict[int, Measures]:
        measures, fixed = self.moving.descend(workers, rule), self.fixed.planes
        if not fixed.lowpasses:
            fixed.descend(workers, rule)
        self.lowpasses = {
            level: np.concatenate([own, fixed.lowpasses[level]]) for level, own in self.moving.lowpasses.items()
        }
        self.activities = {
            level: np.concatenate([own, fixed.activities[level]]) for level, own in self.moving.activities.items()
        }
        return measures

    def detail(self, cells: Window, pixels: Patch | None = None) -> Patch:
        if cells not in self.fixed.details:
            self.fixed.details[cells] = self.fixed.planes.detail(cells)
        own = self.moving.detail(cells)
        return own._replace(values=np.concatenate([own.values, self.fixed.details[cells].values]))


def planes_of(
    make: Callable[[Sequence[Source]], Planes], sources: Sequence[Source], history: History | None, name: str
) -> Planes:
    """With a history, the last source's planes are kept in it under this name."""
    if history is None or len(sources) < 2:
        return make(sources)
    return PartlyFixed(make(sources[:-1]), history.once(name, lambda: Fixed(make(sources[-1:]))))
