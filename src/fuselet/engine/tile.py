"""The subbands under one tile, computed when they are asked for."""

from dataclasses import dataclass

from fuselet.dtcwt.level import bands_of, lowpass_of, magnitudes_of
from fuselet.engine.layout import Layout
from fuselet.image.windows import Patch, Window
from fuselet.runtime.memory import empty
from fuselet.runtime.types import Array


@dataclass(frozen=True)
class Tile:
    layout: Layout
    inputs: dict[int, Patch]
    """By level: the planes that it analyses."""
    wanted: dict[int, Window]
    """By level: the cells whose low-pass images, the next level's input, are still to be made."""
    activities: dict[int, Patch] | None
    """If they are wanted, they are found along with the low-pass images."""

    def input(self, level: int) -> Patch:
        if level - 1 in self.wanted:
            self._descend(level - 1, None)
        return self.inputs[level]

    def coefficients(self, level: int, cells: Window) -> Array:
        return bands_of(self.layout.bank(level), self.input(level), cells)

    def magnitudes(self, level: int, cells: Window) -> Array:
        wanted = self.wanted.get(level)
        if not wanted or wanted.overlap(cells) != cells:
            return magnitudes_of(self.layout.bank(level), self.input(level), cells)
        magnitudes = empty((len(self.input(level).values), 6, *wanted.shape))
        self._descend(level, magnitudes)  # one pass gives both
        return Patch(magnitudes, *wanted.corner).crop(cells)

    def _descend(self, level: int, magnitudes: Array | None) -> None:
        planes, cells, activity = self.input(level), self.wanted.pop(level), None
        if self.activities is not None:
            self.activities[level] = Patch.blank(len(planes.values), cells)
            activity = self.activities[level].values
        self.inputs[level + 1] = lowpass_of(self.layout.bank(level), planes, cells, magnitudes, activity)
