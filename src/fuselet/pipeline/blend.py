"""The pass back up the levels: weigh, sum and invert, a tile at a time.

What is inverted is the change from one source, the base. So a picture fused with itself comes back exactly,
a lone colour source keeps its colour untouched, and two sources need only their difference transformed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fuselet.dtcwt.level import image_of
from fuselet.errors import InputError
from fuselet.pipeline.colour import Source
from fuselet.pipeline.fixed import planes_of
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.maps import Maps
from fuselet.pipeline.planes import Tile, expanded, luminance_planes
from fuselet.pipeline.terms import Term, chroma_term
from fuselet.rules.history import History
from fuselet.rules.maps import sampled
from fuselet.rules.protocol import Level, Rule
from fuselet.runtime.kernel import Array, Real, kernel, plain, unsigned
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Patch, Window


def base_of(sources: Sequence[Source]) -> int:
    """The source that the result is a change of: the first with colour, or else with most channels."""
    return max(range(len(sources)), key=lambda k: (sources[k].is_colour, len(sources[k].luminance)))


class Blend:
    """Surveys the sources, plans, and climbs the coarse levels on creation. `change` then finishes any window."""

    def __init__(
        self,
        sources: Sequence[Source],
        rule: Rule,
        layout: Layout,
        workers: Workers,
        history: History,
        last_is_fixed: bool,
        maps: Maps | None,
    ) -> None:
        self.rule, self.layout, self.maps = rule, layout, maps
        self.base = base_of(sources)
        remembered = history if last_is_fixed else None
        self.luminance = planes_of(partial(luminance_planes, layout), sources, remembered, "luminance")
        survey = self.luminance.survey(workers, rule, history)
        history.advance(partial(survey.picture, layout.grid))
        self.measures, self.plan = survey.measures, rule.plan(survey)
        self.reach = 0 if self.plan.weights else rule.reach
        self.terms = [Term(self.luminance, list(range(len(sources))), self.base)]
        if chroma := chroma_term(layout, sources, self.plan, rule.sums_to_one, remembered):
            chroma.planes.descend(workers)
            self.terms.append(chroma)
        self.coarser = self._lowpass_change()
        for stage in reversed(layout.stages[1:]):
            finer = np.empty((len(self.coarser), *layout.cells(stage.start - 2)), np.float32)
            workers.map(
                partial(self._ascend_into, finer, stage),
                [cells for row in layout.tiles(stage, self.reach) for cells in row],
            )
            self.coarser = finer
        if self.plan.retouch:
            self.plan.retouch(self.luminance.lowpasses[layout.grid][self.base], self.coarser)
        # Where nothing else needs the sources themselves, their differences from the base are one plane fewer.
        weights, plain_sum = self.plan.weights, rule.sums_to_one and not self.plan.gains and self.plan.overshoot is None
        self.differences = None
        if weights and plain_sum and not chroma and len(sources) > 1:
            self.differences = self.luminance.less(self.base), np.delete(weights[layout.grid], self.base, axis=0)
        # What only the plan needed can go, and need not travel to a cluster.
        self.plan, self.luminance.activities = replace(self.plan, retouch=None), {}

    def change(self, window: Window) -> Array:
        """From the base source's pixels to the result's: (planes, h, w), luminance first."""
        stage, cells = self.layout.stages[0], window.coarser(1 << self.layout.grid)
        change, pixels = self._expand(cells) if self.plan.weights else self._ascend(stage, cells)
        if pixels and self.plan.overshoot is not None:
            at = change.top - pixels.top, change.left - pixels.left
            _confine(change.values[0], pixels.values, at, self.base, np.float32(self.plan.overshoot))
        return plain(change.crop(window))

    def _lowpass_change(self) -> Array:
        weights = np.full_like(self.luminance.lowpasses[self.layout.levels], 1 / self.luminance.count)
        if self.plan.lowpass is not None:
            weights[:] = self.plan.lowpass
        if self.maps:
            self.maps.lowpass[:] = Patch(weights).crop(Window.whole(self.maps.lowpass.shape))
        change = np.zeros((sum(term.count for term in self.terms), *weights.shape[1:]), np.float32)
        for term, own in self._by_term(Patch(change)):
            term.add_change(own, Patch(term.planes.lowpasses[self.layout.levels]), Patch(weights[:, None]), None)
        return change

    def _ascend_into(self, finer: Array, stage: range, cells: Window) -> None:
        change, _ = self._ascend(stage, cells)
        Patch(finer).crop(change.window)[:] = change.values

    def _by_term(self, change: Patch) -> Iterator[tuple[Term, Patch]]:
        return zip(self.terms, (change.part(slice(1)), change.part(slice(1, None))), strict=False)

    def _ascend(self, stage: range, cells: Window) -> tuple[Patch, Patch | None]:
        """The change below a stage's levels, and the luminance's pixels if those are the finest."""
        layout, last = self.layout, stage[-1]
        made, used = layout.synthesis_windows(stage, cells)
        luminance = self.luminance.tile(stage, layout.around(used[last], self.reach or 0, last))
        change, chroma = Patch(self.coarser), [term.planes.tile(stage, used[last]) for term in self.terms[1:]]
        for number in reversed(stage):
            window = used[number]
            weights, bands = self._weigh(number, window, luminance)
            if self.maps:
                self.maps.record(number, weights, cells.finer(1 << last - number))
            gains = self._sampled(self.plan.gains.get(number), number, window)
            own = zip(self.terms, [bands, *(tile.patch(number, window) for tile in chroma)], strict=True)
            sums = [plane for term, planes in own for plane in term.change(planes, weights, gains, window)]
            change = image_of(layout.bank(number), change, sums, window, made[number])
        return change, luminance.inputs.get(1)

    def _expand(self, cells: Window) -> tuple[Patch, Patch | None]:
        """The fine levels when one smooth map weighs them all: their subbands add up to the image less its low-pass."""
        assert self.plan.weights
        grid, change = self.layout.grid, expanded(self.layout, self.coarser, cells)
        pixels = None if self.plan.overshoot is None else self.luminance.read(change.window)
        if self.differences:
            planes, maps = self.differences
            add = Term(planes, list(range(planes.count)), base=-1).add_change
            add(change, planes.detail(cells), self._sampled(maps, 0, change.window), None)
        else:
            weights, gains = (
                self._sampled(by_level.get(grid), 0, change.window) for by_level in (self.plan.weights, self.plan.gains)
            )
            for term, own in self._by_term(change):
                detail = term.planes.detail(cells, pixels if term.planes is self.luminance else None)
                term.add_change(own, detail, weights, gains)
        if self.maps:
            for number in self.layout.stages[0]:
                window = cells.finer(1 << grid - number)
                self.maps.record(number, self._sampled(self.plan.weights[grid], number, window), window)
        return change, pixels

    def _sampled(self, maps: Array | None, number: int, window: Window) -> Any:
        """A patch of (sources, 1, h, w) on a level's cells, or on pixels for level 0. None for None."""
        if maps is None:
            return None
        patch = sampled(maps, self.layout.cells(number), window)
        return patch._replace(values=plain(patch.values)[:, None])

    def _weigh(self, number: int, inner: Window, luminance: Tile) -> tuple[Patch, Patch]:
        """The weights, and the luminance's subbands."""
        if self.plan.weights:
            return self._sampled(self.plan.weights[number], number, inner), luminance.patch(number, inner)
        window = self.layout.around(inner, self.reach or 0, number)
        level = Level(number, self.layout.grid, window, inner, luminance.bands, self.measures[number], self.plan.notes)
        weights, count = np.asarray(self.rule.weigh(level)), self.luminance.count
        if weights.shape not in ((count, 6, *window.shape), (count, 1, *window.shape)):
            raise InputError(
                f"{type(self.rule).__name__}.weigh returned shape {weights.shape}; "
                f"it must be {(count, 6, *window.shape)} or {(count, 1, *window.shape)}"
            )
        weights = plain(weights, np.complex64 if np.iscomplexobj(weights) else np.float32)
        return Patch(weights, window.top, window.left), Patch(level.coefficients, window.top, window.left)


@kernel
def _confine(change: Array, sources: Array, at: tuple[int, int], base: int, margin: Real) -> None:
    """Keep base + change within the sources' range at each pixel, which removes most ringing."""
    height, width = change.shape
    left, low, high = unsigned(at[1]), np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        low[:], high[:] = 0, 0
        for k in range(len(sources)):
            for x in range(unsigned(width)):
                offset = sources[k, at[0] + y, left + x] - sources[base, at[0] + y, left + x]
                low[x], high[x] = min(low[x], offset), max(high[x], offset)
        for x in range(width):
            change[y, x] = min(max(change[y, x], low[x] - margin), high[x] + margin)
