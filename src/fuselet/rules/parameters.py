"""Parameters of rules and methods, declared once for checking, settings files and tuning."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from numbers import Real
from typing import Any, TypeVar

from fuselet.errors import InputError, require_whole_number, unknown_name

Owner = TypeVar("Owner")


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
class OneOf:
    options: tuple[object, ...]

    def check(self, name: str, value: object) -> None:
        if not any(value == option and type(value) is type(option) for option in self.options):
            raise InputError(f"{name} must be one of {', '.join(map(str, self.options))}, not {value!r}")


WINDOW = Count(1, 31, odd=True)
SWITCH = OneOf((True, False))


def parameter(default: object, allowed: Number | Count | OneOf) -> Any:
    """A dataclass field. One whose default is None may be left so."""
    return field(default=default, metadata={"allowed": allowed})


@dataclass(frozen=True)
class Checked:
    """The base of rules and methods whose parameters are checked."""

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if "allowed" in item.metadata and not (value is None and item.default is None):
                item.metadata["allowed"].check(item.name, value)


def unit_sum(kind: type[Owner]) -> type[Owner]:
    """Promise that a class's weights sum to 1, the low-pass ones too, which saves transforming one source."""
    kind._unit_sum = True  # type: ignore[attr-defined]
    return kind


def has_unit_sum(weigher: object) -> bool:
    """A subclass may weigh otherwise, so it does not inherit the promise."""
    return "_unit_sum" in vars(type(weigher))


def with_parameters(rule: Any, parameters: Mapping[str, object]) -> Any:
    """A copy of a rule or method with some of its dataclass fields changed."""
    known = [item.name for item in fields(rule)] if is_dataclass(rule) else []
    for name in parameters:
        if name not in known:
            raise unknown_name(f"parameter of {type(rule).__name__}", name, known)
    return replace(rule, **parameters) if parameters else rule
