"""The error that fuselet raises on purpose, and its commonest forms."""

import importlib
from collections.abc import Iterable
from numbers import Integral
from typing import Any


class InputError(ValueError):
    """A file, array or option cannot be used. The message names it and says what to do."""


def require_whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(value)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    return InputError(f"{name!r} is not a known {kind}; choose from: {', '.join(known) or '(there are none)'}")


def from_extra(module: str, extra: str, need: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'{need} needs an extra; install it with: pip install "fuselet[{extra}]"') from error
