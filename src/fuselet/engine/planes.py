"""A stack of planes whose subbands can be computed for any tile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from fuselet.dtcwt.level import bands_of, image_of, lowpass_of, magnitudes_of
from fuselet.engine.layout import Layout
from fuselet.image import Array, Image, Patch, Window
from fuselet.image.filters import pooled
from fuselet.image.luminance import read_planes
from fuselet.rules import Level, Rule, Survey
from fuselet.rules.survey import Measures
from fuselet.runtime.memory import empty
from fuselet.runtime.threads import Workers


@dataclass(frozen=True)
class Tile:
    """The subbands under one tile, computed when they are asked for."""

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


class Descent(NamedTuple):
    """On the way down through one tile."""

    lowpass: Array
    activities: dict[int, Array]
    measures: dict[int, Measures]


@dataclass
class Planes:
    layout: Layout
    count: int
    fill: Callable[[Window, Array], None]
    """Writes a window of pixels into a (count, h, w) array."""
    lowpasses: dict[int, Array] = field(default_factory=dict)
    activities: dict[int, Array] = field(default_factory=dict)

    def read(self, window: Window) -> Patch:
        pixels = Patch.blank(self.count, window)
        self.fill(window, pixels.values)
        return pixels

    def tile(self, stage: range, cells: Window, active: bool = False) -> Tile:
        """Ready to give the subbands under these cells of the stage's last level."""
        layout, inputs = self.layout, {level + 1: Patch(lowpass) for level, lowpass in self.lowpasses.items()}
        wanted = {}
        if stage.start == 1:
            for level in reversed(stage):
                cells = wanted[level - 1] = layout.around(cells, layout.bank(level).margin, level).finer(2)
            inputs[1] = self.read(wanted.pop(0))
        return Tile(layout, inputs, wanted, {} if active else None)

    def detail(self, cells: Window, pixels: Patch | None = None) -> list[Array]:
        """What the fine levels' subbands add up to under a tile: its pixels less their low-pass. In runs of planes."""
        smooth = expanded(self.layout, self.lowpasses[self.layout.grid], cells)
        return [np.subtract((pixels or self.read(smooth.window)).values, smooth.values, smooth.values)]

    def survey(self, workers: Workers, rule: Rule | None = None) -> Survey:
        """Without a rule to measure anything, the same pass finds the activities. With one, they take a second."""

        def activities() -> dict[int, Array]:
            if not self.activities:
                self.descend(workers, active=True)
            return self.activities

        return Survey(self.layout.shape, self.descend(workers, rule, rule is None), self.lowpasses, activities)

    def descend(
        self, workers: Workers, rule: Rule | None = None, active: bool = False, out: dict[int, Array] | None = None
    ) -> dict[int, Measures]:
        """Compute the low-pass images, in `out` if it is given, and on the way measures and activities."""
        measures: dict[int, Measures] = {}
        for stage in self.layout.stages:
            size = (self.count, *self.layout.cells(stage[-1] - 1))
            measures |= self._descend_stage(workers, rule, active, stage, out[stage[-1]] if out else empty(size))
        return measures

    def _descend_stage(
        self, workers: Workers, rule: Rule | None, active: bool, stage: range, lowpass: Array
    ) -> dict[int, Measures]:
        windows, shape = self.layout.tiles(stage, 0), (self.count, *self.layout.cells(stage[-1]))
        activities = {level: empty(shape) for level in stage if active}

        def keep(cells: Window, found: Descent) -> dict[int, Measures]:
            Patch(lowpass).crop(cells.finer(2))[:] = found.lowpass
            for level, activity in found.activities.items():
                Patch(activities[level]).crop(cells)[:] = activity
            return found.measures

        # Coarser stages read whole low-pass images, which are not worth sending to a cluster.
        pieces = workers.gather(partial(self._descend_tile, stage, rule, active), keep, windows, here=stage.start > 1)
        self.lowpasses[stage[-1]] = lowpass
        self.activities |= activities
        columns = sum(cells.top == 0 for cells in windows)
        return {level: _mosaic([piece[level] for piece in pieces], columns) for level in pieces[0]}

    def _descend_tile(self, stage: range, rule: Rule | None, active: bool, cells: Window) -> Descent:
        layout, last = self.layout, stage[-1]
        reach = rule.measure_reach if rule else 0
        tile = self.tile(stage, layout.around(cells, reach, last), active)
        tile.wanted[last], measures = cells, {}
        inner = {level: cells.finer(1 << last - level) for level in stage}
        for level, own in inner.items():
            piece = Level(level, layout.grid, layout.around(own, reach, level), own, tile)
            measures[level] = rule.measure(piece) if rule else {}
        lowpass = tile.input(last + 1).values
        activities = {
            level: pooled(own.crop(inner[level]), last - level)
            for level, own in sorted((tile.activities or {}).items())
        }
        return Descent(lowpass, activities, measures)


def expanded(layout: Layout, lowpass: Array, cells: Window) -> Patch:
    """The pixels that low-pass images of level `grid` stand for, under a tile."""
    image, (made, used) = Patch(lowpass), layout.synthesis_windows(layout.stages[0], cells)
    for level in reversed(layout.stages[0]):
        image = image_of(layout.bank(level), image, None, used[level], made[level])
    return image


def source_planes(layout: Layout, sources: Sequence[Image], minus: Image | None = None, chroma: bool = False) -> Planes:
    """Each source's luminance or chroma planes in turn, less another source's if one is given."""
    each = sources[0].channels - 1 if chroma else 1

    def fill(window: Window, out: Array) -> None:
        for source, planes in zip(sources, out.reshape(-1, each, *window.shape), strict=True):
            read_planes(source, window, planes, chroma)
            if minus:
                read_planes(minus, window, planes, chroma, subtract=True)

    return Planes(layout, len(sources) * each, fill)


def _mosaic(pieces: list[Measures], columns: int) -> Measures:
    rows = [pieces[start : start + columns] for start in range(0, len(pieces), columns)]
    return {name: np.block([[piece[name] for piece in row] for row in rows]) for name in pieces[0]}
