"""The interface of a rule, which turns subbands into weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fuselet.image import Array, Patch, Window
from fuselet.rules.survey import Measures, Plan, Survey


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


class Rule:
    """Subclass it and write `weigh`. One that needs the whole picture also has `measure` and `plan`.

    It is called from several threads at once, so must not change itself. To choose its transform, it may have
    `filters`, as for `dtcwt.forward`, and `depth(shape)`, the default number of levels.
    """

    @property
    def reach(self) -> int | None:
        """How many coefficients away `weigh` looks. None is always right, but gets no tiles or threads."""
        return None

    @property
    def measure_reach(self) -> int:
        """The same for `measure`."""
        return 0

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


@dataclass(frozen=True)
class Wrapper(Rule):
    """A rule that is another one in all that it does not override."""

    inner: Rule

    @property
    def reach(self) -> int | None:
        return self.inner.reach

    @property
    def measure_reach(self) -> int:
        return self.inner.measure_reach

    def measure(self, level: Level) -> Measures:
        return self.inner.measure(level.narrowed(self.inner.measure_reach))

    def plan(self, survey: Survey) -> Plan:
        return self.inner.plan(survey)

    def weigh(self, level: Level) -> Array:
        return self.inner.weigh(level)


def unwrapped(rule: Rule) -> Rule:
    return unwrapped(rule.inner) if isinstance(rule, Wrapper) else rule
