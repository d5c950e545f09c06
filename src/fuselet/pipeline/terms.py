"""The two parts of the change from the base source: that of its luminance, and that of its chroma."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuselet.pipeline.colour import Source
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.planes import Planes, Tile, chroma_planes
from fuselet.pipeline.weighted_sum import weighted_sum
from fuselet.rules.arithmetic import shares
from fuselet.rules.protocol import Plan
from fuselet.runtime.kernel import Array, plain
from fuselet.runtime.windows import Patch, Window


@dataclass(frozen=True)
class Term:
    planes: Planes
    members: list[int]
    """The sources that have a say."""
    base: int
    """The base's place among them."""
    relative: bool
    """Whether only the others' differences from the base are transformed, which needs weights that sum to 1."""
    subtract: bool = False
    """Whether the planes still have to be made so."""

    def tile(self, stage: range, cells: Window) -> Tile:
        return self.planes.tile(stage, cells, self.base if self.subtract else None)

    def lowpass_change(self, weights: Array) -> Array:
        weights, lowpass = self._among_members(weights), self.planes.lowpasses[self.planes.layout.levels]
        if self.relative and not self.subtract:
            weights = np.delete(weights, self.base, axis=0)
        lowpass = lowpass.reshape(len(weights), -1, *lowpass.shape[1:])
        if len(weights) < len(self.members):
            return (weights[:, None] * lowpass).sum(axis=0)
        base, surplus = lowpass[self.base], np.round(weights.sum(axis=0) - 1, 5)  # rounding error is no surplus
        return (weights[:, None] * (lowpass - base)).sum(axis=0) + surplus * base

    def change(self, bands: Patch, weights: Patch, gains: Patch | None, window: Window) -> Array:
        """(planes, 6, h, w), from all the planes' subbands and all the sources' weights."""
        if gains or len(self.members) < len(weights.values):
            own = self._among_members(weights.crop(window)) * (gains.crop(window)[self.members] if gains else 1)
            weights = Patch(plain(own, own.dtype), window.top, window.left)
        others = [k for k in range(len(self.members)) if k != self.base or not self.relative]
        grouped = bands._replace(values=bands.values.reshape(len(others), -1, *bands.values.shape[1:]))
        return weighted_sum(grouped, weights, others, window, self.base)

    def _among_members(self, weights: Array) -> Array:
        if len(self.members) == len(weights):
            return weights
        chosen = plain(weights[self.members], weights.dtype)
        return shares(np.abs(chosen.view(np.float32))).view(chosen.dtype)


def luminance_term(planes: Planes, base: int, plan: Plan, sums_to_one: bool) -> Term:
    relative = sums_to_one and bool(plan.weights) and not plan.gains and planes.count > 1
    return Term(planes, list(range(planes.count)), base, relative, subtract=relative)


def chroma_term(layout: Layout, sources: Sequence[Source], plan: Plan, sums_to_one: bool) -> Term | None:
    """Grey sources have no say in the colour. None if the base's colour stays as it is."""
    colour = [k for k, source in enumerate(sources) if source.is_colour]
    shrunk = any((gains[colour] != 1).any() for gains in plan.gains.values())
    relative = not shrunk and (sums_to_one or len(colour) < len(sources))
    carriers = [sources[k] for k in colour[relative:]]
    if not carriers:
        return None
    return Term(chroma_planes(layout, carriers, sources[colour[0]] if relative else None), colour, 0, relative)
