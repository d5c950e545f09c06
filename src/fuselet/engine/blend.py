"""The pass back up the levels: weigh, sum and invert, a tile at a time.

What is inverted is the change from one source, the base. So a picture fused with itself comes back exactly,
a lone colour source keeps its colour untouched, and two sources need only their difference transformed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from fuselet.dtcwt.level import synthesise_into
from fuselet.engine.fixed import planes_of
from fuselet.engine.layout import Layout
from fuselet.engine.method import Method
from fuselet.engine.planes import Tile, expanded, source_planes
from fuselet.engine.terms import Term, chroma_term, luminance_term
from fuselet.engine.weighted_sum import add_weighted
from fuselet.errors import InputError
from fuselet.image import Array, Image, Lazy, Patch, Window
from fuselet.image.filters import sampled
from fuselet.rules import Level, Rule
from fuselet.rules.history import History
from fuselet.runtime.kernel import kernel
from fuselet.runtime.memory import contiguous, empty, flat
from fuselet.runtime.threads import Workers
from fuselet.runtime.vectors import LANES, load, maximum, minimum, repeated, store


def base_of(sources: Sequence[Image]) -> int:
    """The source that the result is a change of: the first with colour, or else with most channels."""
    return max(range(len(sources)), key=lambda k: (not sources[k].is_grey, sources[k].channels))


class Blend:
    """Surveys the sources, plans, and climbs the coarse levels on creation. `change` then finishes any window."""

    def __init__(
        self, sources: Sequence[Image], method: Method, layout: Layout, workers: Workers, history: History
    ) -> None:
        self.rule, self.layout = method.rule or Rule(), layout
        self.base = base_of(sources)
        remembered = history if sources[-1].meaning.role == "background" else None
        self.luminance = planes_of(partial(source_planes, layout), sources, remembered, "luminance")
        survey = replace(self.luminance.survey(workers, method.rule), history=history, sources=sources)
        history.advance(partial(survey.picture, layout.grid))
        self.measures, self.plan = survey.measures, method.plan(survey)
        self.reach = 0 if self.plan.weights else self.rule.reach
        self.terms = [luminance_term(self.luminance, sources, self.base, self.plan, method.sums_to_one)]
        chroma = chroma_term(layout, sources, self.plan, method.sums_to_one, remembered)
        if chroma and self.plan.colours is None:
            chroma.planes.descend(workers)
            self.terms.append(chroma)
        self.coarser = self._lowpass_change()
        for stage in reversed(layout.stages[1:]):
            finer = empty((len(self.coarser), *layout.cells(stage.start - 2)))
            workers.map(partial(self._ascend_into, finer, stage), layout.tiles(stage, self.reach))
            self.coarser = finer
        if (
            self.plan.recolours
            and len(self.coarser) < len(base := sources[self.base].meaning.luminance)
            and any(base[1:])
        ):
            self.coarser, luminance = np.zeros((len(base), *self.coarser.shape[1:]), np.float32), self.coarser[0]
            self.coarser[0] = luminance
        method.finish(survey, self.plan, self.luminance.lowpasses[layout.grid][self.base], self.coarser)
        self.fine_factors, colours = self._fine_factors(), self.plan.colours
        self.mixed = (chroma, chroma.factors(colours, None)) if chroma and colours is not None else None
        # What only the plan needed can go, and need not travel to a cluster.
        self.luminance.activities = {}
        if self.plan.weights:
            self.plan = replace(self.plan, notes={})
        if self.plan.weights and self.terms[0].relative:
            self.luminance.lowpasses = {}
        for planes in (term.planes for term in self.terms if self.plan.weights):
            planes.lowpasses = {level: own for level, own in planes.lowpasses.items() if level == layout.grid}

    def change(self, window: Window) -> Array:
        """From the base source's pixels to the result's: (planes, h, w), luminance first."""
        cells, luminance = window.coarser(1 << self.layout.grid), self.terms[0]
        overshoot = self.plan.overshoot
        pixels = None if overshoot is None else luminance.planes.read(cells.finer(1 << self.layout.grid))
        change = self._expand(cells, pixels) if self.plan.weights else self._ascend(self.layout.stages[0], cells)
        if pixels and overshoot is not None:
            offsets = pixels.values if luminance.relative else pixels.values - pixels.values[self.base]
            _confine(flat(change.values[0]), offsets.ravel(), len(offsets), float(overshoot))
        if self.mixed:
            (chroma, factors), own = self.mixed, change.window
            change = Patch(
                np.concatenate([change.values, np.zeros((chroma.count, *own.shape), np.float32)]), *own.corner
            )
            add_weighted(change.part(slice(1, None)), [chroma.planes.read(own).values], self._sampled(factors, 0, own))
        return contiguous(change.crop(window))

    def lowpass_weights(self) -> Array:
        weights = np.full(
            (self.luminance.count, *self.layout.cells(self.layout.levels - 1)), 1 / self.luminance.count, np.float32
        )
        if self.plan.lowpass is not None:
            weights[:] = self.plan.lowpass
        return weights

    def weights(self, number: int) -> Lazy:
        """(h, w, sources) on a level's cells, averaged over the orientations. A rule has to weigh them again."""
        layout = self.layout
        stage = next(stage for stage in layout.stages if number in stage)
        factor = 1 << stage[-1] - number

        def read(window: Window) -> Array:
            if self.plan.weights:
                weights = self._sampled(self.plan.weights[stage[-1]], number, window)
            else:
                cells = layout.around(window.coarser(factor), self.reach or 0, stage[-1])
                weights = self._weigh(number, window, self.luminance.tile(stage, cells))
            found = np.moveaxis(weights.crop(window).mean(axis=1), 0, 2)
            return (found.real + found.imag) / 2 if np.iscomplexobj(found) else found

        rows, columns = layout.tile_shape(stage, self.reach)
        shape = Window.whole(layout.shape).coarser(1 << number).shape
        return Lazy((*shape, self.luminance.count), np.dtype(np.float32), read, (rows * factor, columns * factor))

    def _lowpass_change(self) -> Array:
        weights = self.lowpass_weights()
        change = np.zeros((sum(term.count for term in self.terms), *weights.shape[1:]), np.float32)
        for term, own in self._by_term(Patch(change)):
            add_weighted(own, [term.planes.lowpasses[self.layout.levels]], Patch(term.factors(weights, None)))
        return change

    def _fine_factors(self) -> list[Array]:
        """Where one map weighs all the fine levels: each term's, unless they are those of the one before."""
        if not self.plan.weights:
            return []
        maps = self.plan.weights[self.layout.grid], self.plan.gains.get(self.layout.grid)
        kinds = {(tuple(term.members), term.base, term.relative): term for term in self.terms}
        return [term.factors(*maps) for term in kinds.values()]

    def _ascend_into(self, finer: Array, stage: range, cells: Window) -> None:
        change = self._ascend(stage, cells)
        Patch(finer).crop(change.window)[:] = change.values

    def _by_term(self, change: Patch) -> Iterator[tuple[Term, Patch]]:
        return zip(self.terms, (change.part(slice(1)), change.part(slice(1, None))), strict=False)

    def _ascend(self, stage: range, cells: Window) -> Patch:
        """The change below a stage's levels."""
        layout, last = self.layout, stage[-1]
        made, used = layout.synthesis_windows(stage, cells)
        weights = self._weights(stage, used)
        change, tiles = Patch(self.coarser), [term.planes.tile(stage, used[last]) for term in self.terms]
        for number in reversed(stage):
            window, own = used[number], weights.pop(number)
            gains = self._sampled(self.plan.gains.get(number), number, window)
            sums = [
                term.change(tile.coefficients(number, window), own, gains, window)
                for term, tile in zip(self.terms, tiles, strict=True)
            ]
            finer = Patch.blank(len(change.values), made[number].finer(layout.bank(number).step))
            for (_, lowpass), (_, out), bands in zip(self._by_term(change), self._by_term(finer), sums, strict=True):
                synthesise_into(layout.bank(number), lowpass, bands, window, made[number], out.values)
            change = finer
        return change

    def _expand(self, cells: Window, luminance: Patch | None) -> Patch:
        """The fine levels when one smooth map weighs them all: their subbands add up to the image less its low-pass."""
        coarser, used = self.coarser, self.layout.synthesis_windows(self.layout.stages[0], cells)[1][self.layout.grid]
        if len(self.terms) == 1 and not Patch(coarser[1:]).crop(used.finer(2)).any():  # nothing here is recoloured
            coarser = coarser[:1]
        change = expanded(self.layout, coarser, cells)
        factors = [self._sampled(maps, 0, change.window) for maps in self.fine_factors]
        for (term, own), pixels, factor in zip(self._by_term(change), (luminance, None), cycle(factors), strict=False):
            add_weighted(own, term.planes.detail(cells, pixels), factor)
        return change

    def _sampled(self, maps: Array | None, number: int, window: Window) -> Any:
        """A patch of (sources, 1, h, w) on a level's cells, or on pixels for level 0. None for None."""
        if maps is None:
            return None
        patch = sampled(maps, self.layout.cells(number), window)
        return patch._replace(values=contiguous(patch.values)[:, None])

    def _weights(self, stage: range, used: dict[int, Window]) -> dict[int, Patch]:
        if self.plan.weights:
            return {number: self._sampled(self.plan.weights[number], number, used[number]) for number in stage}
        luminance = self.luminance.tile(stage, self.layout.around(used[stage[-1]], self.reach or 0, stage[-1]))
        return {number: self._weigh(number, used[number], luminance) for number in reversed(stage)}

    def _weigh(self, number: int, inner: Window, luminance: Tile) -> Patch:
        window = self.layout.around(inner, self.reach or 0, number)
        level = Level(number, self.layout.grid, window, inner, luminance, self.measures[number], self.plan.notes)
        weights, count = np.asarray(self.rule.weigh(level)), self.luminance.count
        if weights.shape not in ((count, 6, *window.shape), (count, 1, *window.shape)):
            raise InputError(
                f"{type(self.rule).__name__}.weigh returned shape {weights.shape}; "
                f"it must be {(count, 6, *window.shape)} or {(count, 1, *window.shape)}"
            )
        weights = contiguous(weights, np.complex64 if np.iscomplexobj(weights) else np.float32)
        return Patch(weights, window.top, window.left)


@kernel
def _confine(change: Array, offsets: Array, sources: int, margin: float) -> None:
    """Keep a change within the range of the sources' offsets from the base, which removes most ringing."""
    for x in range(0, change.size, LANES):
        low, high, count = repeated(0, change), repeated(0, change), change.size - x
        for k in range(sources):
            offset = load(offsets, k * change.size + x, count)
            low, high = minimum(low, offset), maximum(high, offset)
        room = repeated(margin, change)
        store(change, x, minimum(maximum(load(change, x, count), low - room), high + room), count)
