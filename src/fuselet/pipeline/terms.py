"""The two parts of the change from the base source: that of its luminance, and that of its chroma."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fuselet.pipeline.colour import Source
from fuselet.pipeline.fixed import planes_of
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.planes import Planes, chroma_planes
from fuselet.pipeline.weighted_sum import add_weighted, weighted_sum
from fuselet.rules.arithmetic import shares
from fuselet.rules.history import History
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
    relative: bool = False
    """Whether the planes are the others' differences from the base, which needs weights that sum to 1."""

    @property
    def owners(self) -> list[int]:
        return [k for k in range(len(self.members)) if k != self.base or not self.relative]

    @property
    def count(self) -> int:
        """Of the change's planes."""
        return self.planes.count // len(self.owners)

    def change(self, bands: Patch, weights: Patch, gains: Patch | None, window: Window) -> Array:
        """(count, 6, h, w), from all the planes' subbands and all the sources' weights."""
        return weighted_sum(self._by_owner(bands), self._own(weights, gains, window), self.owners, window, self.base)

    def add_change(self, out: Patch, images: Patch, weights: Patch, gains: Patch | None) -> None:
        """The same for images in place of subbands, added to `out`."""
        add_weighted(out, self._by_owner(images), self._own(weights, gains, out.window), self.owners, self.base)

    def _by_owner(self, planes: Patch) -> Patch:
        return planes._replace(values=planes.values.reshape(len(self.owners), -1, *planes.values.shape[1:]))

    def _own(self, weights: Patch, gains: Patch | None, window: Window) -> Patch:
        if not gains and len(self.members) == len(weights.values):
            return weights
        own = plain(weights.crop(window)[self.members], weights.values.dtype)
        if len(self.members) < len(weights.values):
            own = shares(np.abs(own.view(np.float32))).view(own.dtype)
        return Patch(
            plain(own * gains.crop(window)[self.members], own.dtype) if gains else own, window.top, window.left
        )


def chroma_term(
    layout: Layout, sources: Sequence[Source], plan: Plan, sums_to_one: bool, history: History | None
) -> Term | None:
    """Grey sources have no say in the colour. None if the base's colour stays as it is."""
    colour = [k for k, source in enumerate(sources) if source.is_colour]
    shrunk = any((gains[colour] != 1).any() for gains in plan.gains.values())
    relative = not shrunk and (sums_to_one or len(colour) < len(sources))
    carriers = [sources[k] for k in colour[relative:]]
    if not carriers:
        return None
    make = partial(chroma_planes, layout, minus=sources[colour[0]] if relative else None)
    return Term(planes_of(make, carriers, history, "chroma"), colour, 0, relative)
