"""Rules' parameters, declared once for checking, settings files and tuning."""

from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from fuselet.errors import InputError, require_whole_number
from fuselet.rules.rule import Rule


@dataclass(frozen=True)
class Number:
    lowest: float
    highest: float

    def check(self, name: str, value: object) -> None:
        if isinstance(value, bool) or not isinstance(value, Real) or not self.lowest <= float(value) <= self.highest:
            raise InputError(f"{name} must be a number from {self.lowest:g} to {self.highest:g}, not {value!r}")


@dataclass(frozen=True)
class Count:
    lowest: int
    highest: int
    odd: bool = False

    def check(self, name: str, value: object) -> None:
        if require_whole_number(name, value, self.lowest, self.highest) % 2 == 0 and self.odd:
            raise InputError(f"{name} must be odd, not {value!r}")


@dataclass(frozen=True)
class Choice:
    options: tuple[object, ...]

    def check(self, name: str, value: object) -> None:
        if not any(value == option and type(value) is type(option) for option in self.options):
            raise InputError(f"{name} must be one of {', '.join(map(str, self.options))}, not {value!r}")


WINDOW = Count(1, 31, odd=True)
SWITCH = Choice((True, False))


def parameter(default: object, allowed: Number | Count | Choice) -> Any:
    """A dataclass field. One whose default is None may be left so."""
    return field(default=default, metadata={"allowed": allowed})


@dataclass(frozen=True)
class BuiltIn(Rule):
    """A rule whose parameters are checked and whose weights sum to 1."""

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if "allowed" in item.metadata and not (value is None and item.default is None):
                item.metadata["allowed"].check(item.name, value)

    @property
    def sums_to_one(self) -> bool:
        return type(self).__module__.startswith("fuselet.")  # a user's subclass may weigh otherwise
