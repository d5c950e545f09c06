"""The two parts of the change from the base source: that of its luminance, and that of its chroma."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fuselet.engine.fixed import planes_of
from fuselet.engine.layout import Layout
from fuselet.engine.planes import Planes, source_planes
from fuselet.engine.weighted_sum import weighted_sum
from fuselet.image import Array, Image, Patch, Window
from fuselet.rules import Plan, shares
from fuselet.rules.history import History
from fuselet.runtime.memory import contiguous, empty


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
        if gains or len(self.members) < len(weights.values):
            weights = Patch(self._own(weights.crop(window), gains.crop(window) if gains else None), *window.corner)
        by_owner = Patch(bands.reshape(-1, self.count, *bands.shape[1:]), *window.corner)
        return weighted_sum(by_owner, weights, self.owners, self.base)

    def factors(self, weights: Array, gains: Array | None) -> Array:
        """From all the sources' maps: what each owner's image is multiplied by."""
        own = self._own(weights, gains)
        own[self.base] -= 1
        return own[self.owners] if self.relative else own

    def _own(self, weights: Array, gains: Array | None) -> Array:
        own = contiguous(weights[self.members], np.complex64 if np.iscomplexobj(weights) else np.float32)
        if len(self.members) < len(weights):
            own = shares(np.abs(own.view(np.float32))).view(own.dtype)
        return own if gains is None else np.multiply(own, gains[self.members], out=own)


def luminance_term(luminance: Planes, sources: Sequence[Image], base: int, plan: Plan, sums_to_one: bool) -> Term:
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
    layout: Layout, sources: Sequence[Image], plan: Plan, sums_to_one: bool, history: History | None
) -> Term | None:
    """Grey sources have no say in the colour. None if the base's colour stays as it is."""
    colour = [k for k, source in enumerate(sources) if not source.is_grey]
    relative = plan.colours is None and not _shrinks(plan, colour) and (sums_to_one or len(colour) < len(sources))
    carriers = [sources[k] for k in (colour[1:] if relative else colour)]
    if not carriers:
        return None
    make = partial(source_planes, layout, minus=sources[colour[0]] if relative else None, chroma=True)
    return Term(planes_of(make, carriers, history, "chroma"), colour, 0, relative)


def _shrinks(plan: Plan, members: list[int]) -> bool:
    return any((gains[members] != 1).any() for gains in plan.gains.values())
