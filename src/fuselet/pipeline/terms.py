"""The two parts of the change from the base source: that of its luminance, and that of its chroma."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fuselet.pipeline.colour import Source
from fuselet.pipeline.fixed import planes_of
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.planes import Planes, source_planes
from fuselet.pipeline.weighted_sum import add_weighted, weighted_sum
from fuselet.rules.arithmetic import shares
from fuselet.rules.history import History
from fuselet.rules.protocol import Plan
from fuselet.runtime.kernel import Array, plain
from fuselet.runtime.memory import empty
from fuselet.runtime.windows import Patch, Window


@dataclass(frozen=True)
class Term:
    planes: Planes
    members: list[int]
    """The sources that have a say."""
    base: int
    """The base's place among them."""
    relative: bool = False
    """Whether the planes are the others' differences from the base, which needs weights that sum to 1."""

    @property
    def owners(self) -> list[int]:
        return [k for k in range(len(self.members)) if k != self.base or not self.relative]

    @property
    def count(self) -> int:
        """Of the change's planes."""
        return self.planes.count // len(self.owners)

    def change(self, bands: Array, weights: Patch, gains: Patch | None, window: Window) -> Patch:
        """(count, 6, h, w), from all the sources' weights and all the planes' subbands, which it writes over."""
        by_owner = Patch(bands.reshape(-1, self.count, *bands.shape[1:]), window.top, window.left)
        return weighted_sum(by_owner, self._own(weights, gains, window), self.owners, self.base)

    def add_change(self, out: Patch, images: list[Array], weights: Patch, gains: Patch | None) -> None:
        """The same for runs of images in place of subbands, added to `out`."""
        own = self._own(weights, gains, out.window)
        by_owner = (planes for run in images for planes in run.reshape(-1, *out.values.shape))
        for owner, planes in zip(self.owners, by_owner, strict=True):
            add_weighted(out, planes, own.part(owner), float(owner == self.base))

    def _own(self, weights: Patch, gains: Patch | None, window: Window) -> Patch:
        if not gains and len(self.members) == len(weights.values):
            return weights
        own = plain(weights.crop(window)[self.members], weights.values.dtype)
        if len(self.members) < len(weights.values):
            own = shares(np.abs(own.view(np.float32))).view(own.dtype)
        return Patch(
            plain(own * gains.crop(window)[self.members], own.dtype) if gains else own, window.top, window.left
        )


def luminance_term(luminance: Planes, sources: Sequence[Source], base: int, plan: Plan, sums_to_one: bool) -> Term:
    """From the sources' own planes, once their low-pass images are known."""
    everyone = list(range(len(sources)))
    if len(sources) == 1 or not sums_to_one or _shrinks(plan, everyone):
        return Term(luminance, everyone, base)
    differences = source_planes(luminance.layout, [*sources[:base], *sources[base + 1 :]], sources[base])
    for level, own in luminance.lowpasses.items():
        differences.lowpasses[level] = out = empty((differences.count, *own.shape[1:]))
        np.subtract(own[:base], own[base], out[:base])
        np.subtract(own[base + 1 :], own[base], out[base:])
    return Term(differences, everyone, base, relative=True)


def chroma_term(
    layout: Layout, sources: Sequence[Source], plan: Plan, sums_to_one: bool, history: History | None
) -> Term | None:
    """Grey sources have no say in the colour. None if the base's colour stays as it is."""
    colour = [k for k, source in enumerate(sources) if source.is_colour]
    relative = not _shrinks(plan, colour) and (sums_to_one or len(colour) < len(sources))
    carriers = [sources[k] for k in (colour[1:] if relative else colour)]
    if not carriers:
        return None
    make = partial(source_planes, layout, minus=sources[colour[0]] if relative else None, chroma=True)
    return Term(planes_of(make, carriers, history, "chroma"), colour, 0, relative)


def _shrinks(plan: Plan, members: list[int]) -> bool:
    return any((gains[members] != 1).any() for gains in plan.gains.values())
