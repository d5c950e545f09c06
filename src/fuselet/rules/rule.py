"""What a fusion rule is given and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fuselet.dtcwt.banks import DEFAULT_FILTERS, Filters
from fuselet.rules.history import STILL, History
from fuselet.rules.maps import pooled
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Patch, Shape, Window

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
    activities: Mapping[int, Array] = field(default_factory=dict)
    """By level, if the rule needs them: the orientations' root mean square magnitude, on cells no finer than `grid`."""
    history: History = STILL
    """In a video, steadies figures and maps with those of the frames before."""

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
    """A rule's decisions for the whole image."""

    lowpass: Array | None = None
    """Weights of the sources' low-pass images. None averages them."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Anything that `Rule.weigh` needs."""
    weights: Mapping[int, Array] | None = None
    """By level, from `grid` on: (sources, h, w) weights on its cells. Those of `grid` serve the finer levels too.
    If they are given, `Rule.weigh` is not called, and the result is made several times faster."""
    gains: Mapping[int, Array] = field(default_factory=dict)
    """Likewise: what each source's detail is first multiplied by, in every channel."""
    overshoot: float | None = None
    """How far a pixel's luminance may leave the range of the sources' there. None sets no limit."""
    retouch: Callable[[Array, Array], None] | None = None
    """Called with a source's low-pass image at level `grid` and the result's difference from it, which it
    may edit in place. That is (planes, h, w), luminance first. The source is the first with colour."""


class Subbands(Protocol):
    """Computes a window of a level, into a new array shaped (sources, 6, h, w)."""

    def coefficients(self, level: int, cells: Window) -> Array: ...

    def magnitudes(self, level: int, cells: Window) -> Array: ...


@dataclass(frozen=True)
class Level:
    """A piece of one level of every source's pyramid, for luminance scaled to 0…1."""

    number: int
    """1 is the finest."""
    grid: int
    """As in `Survey`."""
    window: Window
    """Where the piece lies in the level."""
    inner: Window
    """The part that will be used: `window` without the margin that the rule's reach asked for."""
    subbands: Subbands
    measured: Measures = field(default_factory=dict)
    """This level's measures for the whole image (in `weigh`)."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """The plan's notes (in `weigh`)."""

    @cached_property
    def coefficients(self) -> Array:
        """Complex, (sources, 6, h, w). Do not modify them."""
        return self.subbands.coefficients(self.number, self.window)

    @cached_property
    def magnitudes(self) -> Array:
        return self.subbands.magnitudes(self.number, self.window)

    @cached_property
    def parents(self) -> Array:
        """Each coefficient's parent, one level coarser (in `weigh`)."""
        above = self.window.coarser(2)
        repeated = self.subbands.coefficients(self.number + 1, above).repeat(2, axis=-2).repeat(2, axis=-1)
        return Patch(repeated, 2 * above.top, 2 * above.left).crop(self.window)

    def narrowed(self, margin: int) -> "Level":
        """The same piece with a margin no wider than this."""
        window = self.inner.grown(margin, (self.window.bottom, self.window.right))
        return self if window == self.window else replace(self, window=window)

    def core(self, values: Array) -> Array:
        """Drop the margin from a map of this piece."""
        return Patch(values, self.window.top, self.window.left).crop(self.inner)


@runtime_checkable
class Rule(Protocol):
    """Turns the sources' pyramids into weights. Subclass it and write `weigh`; the rest has safe defaults.

    Methods are called from several threads at once, so they must not change the rule.
    """

    @property
    def reach(self) -> int | None:
        """How many coefficients away `weigh` looks. None is always right, but gets no tiles or threads."""
        return None

    @property
    def measure_reach(self) -> int:
        """How many coefficients away `measure` looks."""
        return 0

    @property
    def needs_activity(self) -> bool:
        """Whether `plan` reads `Survey.activities`."""
        return False

    @property
    def sums_to_one(self) -> bool:
        """A promise about all the weights, the low-pass ones too, which saves transforming one source."""
        return False

    @property
    def filters(self) -> Filters:
        return DEFAULT_FILTERS

    def depth(self, shape: Shape) -> int:
        """The number of levels, unless the caller chooses."""
        return 4

    def measure(self, level: Level) -> Measures:
        """Gather what is needed from the whole image, a piece at a time.

        The pieces' arrays are joined along their last two axes: return a map, or a total shaped (..., 1, 1).
        """
        return {}

    def plan(self, survey: Survey) -> Plan:
        return Plan()

    def weigh(self, level: Level) -> Array:
        """Weights shaped (sources, 6, h, w), or (sources, 1, h, w) to serve all orientations.

        A complex weight's real and imaginary parts weigh those parts of the coefficient.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method weigh(self, level)")

    def salience(self, level: Level) -> Array:
        """How much each source has to offer, for `Coherent`: not negative, and shaped as weights are."""
        weights = self.weigh(level)
        return np.abs(weights.real + weights.imag)
