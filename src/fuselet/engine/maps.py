"""The weights that a fusion used."""

from dataclasses import dataclass

import numpy as np

from fuselet.image import Array, Patch, Shape, Window


@dataclass(frozen=True, eq=False)
class Maps:
    """Each array is (sources, h, w) and covers the picture at a lower resolution."""

    weights: list[Array]
    """Finest level first: each source's weight, averaged over the orientations."""
    lowpass: Array
    """Each source's low-pass weight. In `enhance`, the first is the importance map."""

    @classmethod
    def blank(cls, sources: int, shape: Shape, levels: int) -> "Maps":
        def blank(level: int) -> Array:
            return np.zeros((sources, *Window.whole(shape).coarser(1 << level).shape), np.float32)

        return cls([blank(level) for level in range(1, levels + 1)], blank(levels - 1))

    def decision(self, level: int = 1) -> Array:
        """The index of the source with most weight at a level, counted from 1."""
        return self.weights[level - 1].argmax(axis=0)

    def record(self, level: int, weights: Patch, window: Window) -> None:
        target = Patch(self.weights[level - 1]).crop(window)
        found = weights.crop(window)[..., : target.shape[1], : target.shape[2]].mean(axis=1)
        target[:] = (found.real + found.imag) / 2 if np.iscomplexobj(found) else found
