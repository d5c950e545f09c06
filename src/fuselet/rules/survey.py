"""What is known of the whole picture, and what a rule or a method decides from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fuselet.image import Array, Image, Shape
from fuselet.image.filters import pooled
from fuselet.rules.history import STILL, History

Measures = dict[str, Array]


@dataclass(frozen=True)
class Survey:
    """What is known of the whole image before any weight is chosen. Arrays have sources first."""

    shape: Shape
    """The image's size in pixels. Maps also cover its mirrored padding, at the bottom and right."""
    measures: Mapping[int, Measures]
    """By level, from 1: what `Rule.measure` returned, its pieces laid side by side."""
    lowpasses: Mapping[int, Array]
    """By level, from `grid` on: the low-pass images, which have a gain of 2 ** (level − 1)."""
    find_activities: Callable[[], Mapping[int, Array]] = dict
    history: History = STILL
    """In a video, steadies figures and maps with those of the frames before."""
    sources: Sequence[Image] = ()
    """For their roles, types, units and masks."""

    @property
    def roles(self) -> list[str]:
        return [source.meaning.role for source in self.sources]

    @property
    def activities(self) -> Mapping[int, Array]:
        """By level: the orientations' root mean square magnitude, on cells no finer than `grid`."""
        return self.find_activities()

    @property
    def levels(self) -> int:
        return max(self.lowpasses)

    @property
    def grid(self) -> int:
        """The finest level whose maps are small enough to be held whole."""
        return min(self.lowpasses)

    def picture(self, level: int) -> Array:
        """The sources' luminance in 0…1 on the cells of a level, from `grid` on."""
        return pooled(self.lowpasses[level], 1) * np.float32(2.0 ** (1 - level))

    @property
    def base(self) -> Array:
        """The same on the low-pass image's grid."""
        return self.lowpasses[self.levels] * np.float32(2.0 ** (1 - self.levels))

    def cells(self, pixels: float) -> float:
        """A length in cells of level `grid`, from pixels of a picture 500 across; more in larger ones."""
        return pixels * max(np.sqrt(self.shape[0] * self.shape[1]) / 500, 1) / 2**self.grid


@dataclass(frozen=True)
class Plan:
    """Decisions for the whole image."""

    lowpass: Array | None = None
    """Weights of the sources' low-pass images. None averages them."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Anything that `Rule.weigh` or `Method.finish` needs."""
    weights: Mapping[int, Array] | None = None
    """By level, from `grid` on: (sources, h, w) weights on its cells. Those of `grid` serve the finer levels too.
    If they are given, `Rule.weigh` is not called, and the result is made several times faster."""
    gains: Mapping[int, Array] = field(default_factory=dict)
    """Likewise: what each source's detail is first multiplied by, in every channel."""
    overshoot: float | None = None
    """How far a pixel's luminance may leave the range of the sources' there. None sets no limit."""
    colours: Array | None = None
    """Weights on the cells of `grid` that mix the chroma pixel by pixel. `Method.finish` may still change them."""
    recolours: bool = False
    """Whether `Method.finish` needs the chroma planes of a base in colour, even if no other source changes them."""
