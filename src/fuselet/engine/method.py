"""The interface of a method, which turns a survey of the whole picture into weight maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fuselet.dtcwt.banks import DEFAULT_FILTERS, Filters
from fuselet.image import Array, Image, Shape, Units
from fuselet.image.units import common_blank, common_dtype, in_common_units
from fuselet.rules import Plan, Rule, Survey
from fuselet.rules.history import History
from fuselet.rules.parameters import has_unit_sum
from fuselet.rules.rule import unwrapped

Align = Callable[[Sequence[Image]], Sequence[Image]]  # brings the sources, or what is made of them, into register


@dataclass(frozen=True)
class Method:
    @property
    def filters(self) -> Filters:
        return "legall", "qshift_06"

    @property
    def rule(self) -> Rule | None:
        """What measures the subbands, and weighs them if the plan has no maps."""
        return None

    @property
    def sums_to_one(self) -> bool:
        return has_unit_sum(self)

    @property
    def aligns_other_sizes(self) -> bool:
        """Whether sources of different sizes are aligned without being asked for."""
        return False

    def levels(self, shape: Shape) -> int:
        """Unless the caller chooses. This leaves about 16 cells across."""
        return int(np.clip(min(round(np.log2(shape[0] * shape[1]) / 2) - 4, np.log2(min(shape))), 2, 8))

    def reference(self, images: Sequence[Image]) -> int:
        """The source that stays put when they are aligned, unless the caller chooses."""
        return 0

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        """Sources that are normalised and of one size, and the blank result. By default, in their own units."""
        images = align(images)
        if not history.is_video:
            return in_common_units(images)
        units = Units(0, 255) if common_dtype(images) == np.uint8 else common_blank(images).meaning.units
        return in_common_units(images, history.units("range", units))

    def plan(self, survey: Survey) -> Plan:
        raise NotImplementedError

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        """Edit the result's low-pass image at level `grid`, which is the base source's plus a change.

        The change is (planes, h, w), luminance first. The base is the first source with colour.
        """


@dataclass(frozen=True)
class RuleMethod(Method):
    """A rule, as the engine takes it."""

    own: Rule

    @property
    def filters(self) -> Filters:
        return getattr(unwrapped(self.own), "filters", DEFAULT_FILTERS)

    @property
    def rule(self) -> Rule:
        return self.own

    @property
    def sums_to_one(self) -> bool:
        return has_unit_sum(self.own)

    def levels(self, shape: Shape) -> int:
        return getattr(unwrapped(self.own), "depth", lambda _: 4)(shape)

    def plan(self, survey: Survey) -> Plan:
        return self.own.plan(survey)


@dataclass(frozen=True)
class Hybrid(Method):
    """One method's weights and finish, on sources as another prepares them."""

    weights: Method
    preparation: Method = Method()

    @property
    def filters(self) -> Filters:
        return self.weights.filters

    @property
    def rule(self) -> Rule | None:
        return self.weights.rule

    @property
    def sums_to_one(self) -> bool:
        return self.weights.sums_to_one

    def levels(self, shape: Shape) -> int:
        return self.weights.levels(shape)

    def reference(self, images: Sequence[Image]) -> int:
        return self.preparation.reference(images)

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        return self.preparation.prepare(images, align, history)

    def plan(self, survey: Survey) -> Plan:
        return self.weights.plan(survey)

    def finish(self, survey: Survey, plan: Plan, base: Array, change: Array) -> None:
        self.weights.finish(survey, plan, base, change)
