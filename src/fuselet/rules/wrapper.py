"""The base of rules that change one thing about another rule."""

from dataclasses import dataclass

from fuselet.dtcwt.banks import Filters
from fuselet.rules.rule import Level, Measures, Plan, Rule, Survey
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Shape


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

    @property
    def needs_activity(self) -> bool:
        return self.inner.needs_activity

    @property
    def sums_to_one(self) -> bool:
        return self.inner.sums_to_one

    @property
    def filters(self) -> Filters:
        return self.inner.filters

    def depth(self, shape: Shape) -> int:
        return self.inner.depth(shape)

    def measure(self, level: Level) -> Measures:
        return self.inner.measure(level.narrowed(self.inner.measure_reach))

    def plan(self, survey: Survey) -> Plan:
        return self.inner.plan(survey)

    def weigh(self, level: Level) -> Array:
        return self.inner.weigh(level)
