"""The pass back up the levels: weigh, sum and invert, a tile at a time.

What is inverted is the change from one source, the base. So a picture fused with itself comes back exactly,
a lone colour source keeps its colour untouched, and two colour sources need one transform of their chroma.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fuselet.dtcwt.level import synthesise_into
from fuselet.errors import InputError
from fuselet.pipeline.colour import Source
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.maps import Maps
from fuselet.pipeline.planes import Planes, Tile, chroma_planes, luminance_planes
from fuselet.pipeline.weighted_sum import weighted_sum
from fuselet.rules.arithmetic import shares
from fuselet.rules.protocol import Level, Rule, Survey
from fuselet.runtime.kernel import Array, plain
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Patch, Window


def base_of(sources: Sequence[Source]) -> int:
    """The source that the result is a change of: the first with colour, or else with most channels."""
    return max(range(len(sources)), key=lambda k: (sources[k].is_colour, len(sources[k].luminance)))


@dataclass(frozen=True)
class Chroma:
    """The planes that carry colour, and how the rule's weights apply to them."""

    planes: Planes
    colour: list[int]
    relative: bool
    """Whether the planes are the other colour sources' differences from the base."""

    def weights(self, weights: Array) -> Array:
        if len(self.colour) < len(weights):  # grey sources have no say in the colour
            chosen = weights[self.colour]
            weights = shares(np.abs(chosen.view(np.float32))).view(chosen.dtype)
        return weights[1:] if self.relative else weights

    @property
    def minus(self) -> int:
        return -1 if self.relative else 0


class Blend:
    """Surveys the sources and plans on creation; `run` then makes the picture."""

    def __init__(self, sources: Sequence[Source], rule: Rule, layout: Layout, workers: Workers) -> None:
        self.rule, self.layout, self.workers = rule, layout, workers
        self.base = base_of(sources)
        self.luminance = luminance_planes(layout, sources)
        self.survey = Survey(layout.shape, self.luminance.descend(workers, rule), self.luminance.lowpasses)
        self.plan = rule.plan(self.survey)
        self.chroma = self._chroma(sources)

    def run(self, deliver: Callable[[Window, Array], None], maps: Maps | None = None) -> None:
        """Call deliver(pixels, change) for every tile, with the change as (planes, h, w)."""
        coarser = self._lowpass_change(maps)
        for stage in reversed(self.layout.stages):
            finer = np.empty((len(coarser), *self.layout.cells(stage.start - 2)) if stage.start > 1 else 0, np.float32)
            store = deliver if stage.start == 1 else partial(_store, finer)
            tiles = [cells for row in self.layout.tiles(stage, self.rule.reach) for cells in row]
            self.workers.map(partial(self._ascend_tile, stage, coarser, store, maps), tiles)
            coarser = finer

    def _chroma(self, sources: Sequence[Source]) -> Chroma | None:
        colour = [k for k, source in enumerate(sources) if source.is_colour]
        relative = self.rule.sums_to_one or len(colour) < len(sources)
        carriers = [sources[k] for k in colour[relative:]]
        if not carriers:
            return None
        planes = chroma_planes(self.layout, carriers, sources[self.base] if relative else None)
        planes.descend(self.workers)
        return Chroma(planes, colour, relative)

    def _lowpass_change(self, maps: Maps | None) -> Array:
        lowpass = self.luminance.lowpasses[self.layout.levels]
        weights = np.full(lowpass.shape, 1 / len(lowpass), np.float32)
        if self.plan.lowpass is not None:
            weights[:] = self.plan.lowpass
        if maps:
            maps.lowpass[:] = Patch(weights).crop(Window.whole(maps.lowpass.shape))
        change = (weights * (lowpass - lowpass[self.base])).sum(axis=0, keepdims=True)
        if not self.chroma:
            return change
        weights = self.chroma.weights(weights)
        chroma = self.chroma.planes.lowpasses[self.layout.levels].reshape(len(weights), -1, *lowpass.shape[1:])
        return np.concatenate(
            [change, (weights[:, None] * (chroma if self.chroma.relative else chroma - chroma[0])).sum(axis=0)]
        )

    def _ascend_tile(
        self, stage: range, coarser: Array, store: Callable[[Window, Array], None], maps: Maps | None, cells: Window
    ) -> None:
        layout, last, reach = self.layout, stage[-1], self.rule.reach or 0
        # Each level makes `made` cells of the image below it, from the `used` cells around them.
        made, used = {stage.start: cells.finer(1 << last - stage.start)}, {}
        for number in stage:
            used[number] = layout.around(made[number], layout.bank(number).synthesis.margin, number)
            made[number + 1] = used[number].coarser(2)
        luminance = self.luminance.tile(stage, layout.around(used[last], reach, last))
        chroma = self.chroma.planes.tile(stage, used[last]) if self.chroma else None
        change = Patch(coarser)
        for number in reversed(stage):
            window = layout.around(used[number], reach, number)
            level = Level(
                number,
                layout.grid,
                window,
                used[number],
                luminance.bands,
                self.survey.measures[number],
                self.plan.notes,
            )
            weights = Patch(self._weigh(level), window.top, window.left)
            if maps:
                maps.record(number, weights, cells.finer(1 << last - number))
            bank = layout.bank(number)
            samples = made[number].finer(bank.synthesis.step)
            finer = np.empty((len(coarser), *samples.shape), np.float32)
            for plane, bands in enumerate(self._sums(level, weights, chroma)):
                synthesise_into(
                    bank,
                    change.part(plane),
                    Patch(bands, level.inner.top, level.inner.left),
                    made[number],
                    finer[plane],
                )
            change = Patch(finer, samples.top, samples.left)
        store(change.window, change.values)

    def _weigh(self, level: Level) -> Array:
        weights = np.asarray(self.rule.weigh(level))
        count, shape = self.luminance.count, level.window.shape
        if weights.shape not in ((count, 6, *shape), (count, 1, *shape)):
            raise InputError(
                f"{type(self.rule).__name__}.weigh returned shape {weights.shape}; "
                f"it must be {(count, 6, *shape)} or {(count, 1, *shape)}"
            )
        return plain(weights, np.complex64 if np.iscomplexobj(weights) else np.float32)

    def _sums(self, level: Level, weights: Patch, chroma: Tile | None) -> list[Array]:
        """The subbands of the change, plane by plane."""
        inner = level.inner
        sums = list(weighted_sum(weights._replace(values=level.coefficients[:, None]), weights, inner, self.base))
        if self.chroma and chroma:
            weights = weights._replace(values=self.chroma.weights(weights.values))
            bands = chroma.bands(level.number, inner).reshape(len(weights.values), -1, 6, *inner.shape)
            sums.extend(weighted_sum(Patch(bands, inner.top, inner.left), weights, inner, self.chroma.minus))
        return sums


def _store(whole: Array, window: Window, values: Array) -> None:
    Patch(whole).crop(window)[:] = values
