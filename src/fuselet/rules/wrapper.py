"""The base of rules that change one thing about another rule."""

from dataclasses import dataclass

from fuselet.rules.rule import Level, Rule
from fuselet.rules.survey import Measures, Plan, Survey
from fuselet.runtime.types import Array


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
