"""The pass back up the levels: weigh, sum and invert, a tile at a time.

What is inverted is the change from one source, the base. So a picture fused with itself comes back exactly,
a lone colour source keeps its colour untouched, and two sources need only their difference transformed.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fuselet.dtcwt.level import synthesise_into
from fuselet.errors import InputError
from fuselet.pipeline.colour import Source
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.maps import Maps
from fuselet.pipeline.planes import Tile, luminance_planes
from fuselet.pipeline.terms import Term, chroma_term, luminance_term
from fuselet.rules.maps import sampled
from fuselet.rules.protocol import Level, Rule, Survey
from fuselet.runtime.kernel import Array, Real, kernel, plain, unsigned
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Patch, Window

Store = Callable[[Window, Array], None]


def base_of(sources: Sequence[Source]) -> int:
    """The source that the result is a change of: the first with colour, or else with most channels."""
    return max(range(len(sources)), key=lambda k: (sources[k].is_colour, len(sources[k].luminance)))


class Blend:
    """Surveys the sources and plans on creation; `run` then makes the picture."""

    def __init__(self, sources: Sequence[Source], rule: Rule, layout: Layout, workers: Workers) -> None:
        self.rule, self.layout, self.workers = rule, layout, workers
        self.base = base_of(sources)
        self.luminance = luminance_planes(layout, sources)
        self.survey = Survey(layout.shape, self.luminance.descend(workers, rule), self.luminance.lowpasses)
        self.plan = rule.plan(self.survey)
        self.reach = 0 if self.plan.weights else rule.reach
        self.terms: list[Term] = [luminance_term(self.luminance, self.base, self.plan, rule.sums_to_one)]
        if chroma := chroma_term(layout, sources, self.plan, rule.sums_to_one):
            chroma.planes.descend(workers)
            self.terms.append(chroma)

    def run(self, deliver: Store, maps: Maps | None = None) -> None:
        """Call deliver(pixels, change) for every tile, with the change as (planes, h, w)."""
        weights = np.full_like(self.luminance.lowpasses[self.layout.levels], 1 / self.luminance.count)
        if self.plan.lowpass is not None:
            weights[:] = self.plan.lowpass
        if maps:
            maps.lowpass[:] = Patch(weights).crop(Window.whole(maps.lowpass.shape))
        coarser = np.concatenate([term.lowpass_change(weights) for term in self.terms])
        for stage in reversed(self.layout.stages):
            if stage.start == 1 and self.plan.retouch:
                self.plan.retouch(self.luminance.lowpasses[stage[-1]][self.base], coarser)
            finer = np.empty((len(coarser), *self.layout.cells(stage.start - 2)) if stage.start > 1 else 0, np.float32)
            store = deliver if stage.start == 1 else partial(_store, finer)
            tiles = [cells for row in self.layout.tiles(stage, self.reach) for cells in row]
            self.workers.map(partial(self._ascend_tile, stage, coarser, store, maps), tiles)
            coarser = finer

    def _ascend_tile(self, stage: range, coarser: Array, store: Store, maps: Maps | None, cells: Window) -> None:
        layout, last = self.layout, stage[-1]
        # Each level makes `made` cells of the image below it, from the `used` cells around them.
        made, used = {stage.start: cells.finer(1 << last - stage.start)}, {}
        for number in stage:
            used[number] = layout.around(made[number], layout.bank(number).synthesis.margin, number)
            made[number + 1] = used[number].coarser(2)
        luminance = self.terms[0].tile(stage, layout.around(used[last], self.reach or 0, last))
        tiles = [luminance, *(term.tile(stage, used[last]) for term in self.terms[1:])]
        change = Patch(coarser)
        for number in reversed(stage):
            window, bank = used[number], layout.bank(number)
            weights, known = self._weigh(number, window, luminance)
            if maps:
                maps.record(number, weights, cells.finer(1 << last - number))
            gains = self._sampled(self.plan.gains[number], number, window) if number in self.plan.gains else None
            samples = made[number].finer(bank.synthesis.step)
            finer = np.empty((len(coarser), *samples.shape), np.float32)
            sums = (
                bands
                for term, tile in zip(self.terms, tiles, strict=True)
                for bands in term.change(
                    known if known and tile is luminance else tile.patch(number, window), weights, gains, window
                )
            )
            for plane, bands in enumerate(sums):
                synthesise_into(
                    bank, change.part(plane), Patch(bands, window.top, window.left), made[number], finer[plane]
                )
            change = Patch(finer, samples.top, samples.left)
        if stage.start == 1 and self.plan.overshoot is not None:
            pixels = luminance.pixels
            at = change.top - pixels.top, change.left - pixels.left
            _confine(change.values[0], pixels.values, at, self.base, np.float32(self.plan.overshoot))
        store(change.window, change.values)

    def _sampled(self, maps: Array, number: int, window: Window) -> Patch:
        patch = sampled(maps, self.layout.cells(number), window)
        return patch._replace(values=plain(patch.values)[:, None])

    def _weigh(self, number: int, inner: Window, luminance: Tile) -> tuple[Patch, Patch | None]:
        """The weights, and the luminance's subbands if the rule needed them."""
        if self.plan.weights:
            return self._sampled(self.plan.weights[number], number, inner), None
        window = self.layout.around(inner, self.reach or 0, number)
        level = Level(
            number, self.layout.grid, window, inner, luminance.bands, self.survey.measures[number], self.plan.notes
        )
        weights, count = np.asarray(self.rule.weigh(level)), self.luminance.count
        if weights.shape not in ((count, 6, *window.shape), (count, 1, *window.shape)):
            raise InputError(
                f"{type(self.rule).__name__}.weigh returned shape {weights.shape}; "
                f"it must be {(count, 6, *window.shape)} or {(count, 1, *window.shape)}"
            )
        weights = plain(weights, np.complex64 if np.iscomplexobj(weights) else np.float32)
        return Patch(weights, window.top, window.left), Patch(level.coefficients, window.top, window.left)


def _store(whole: Array, window: Window, values: Array) -> None:
    Patch(whole).crop(window)[:] = values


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
