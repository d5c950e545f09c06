"""Lengths and times, as ImageJ and OME spell them."""

import math
import unicodedata
from typing import Any

_PREFIXES = {"a": -18, "f": -15, "p": -12, "n": -9, "u": -6, "μ": -6, "m": -3, "c": -2, "d": -1, "": 0, "k": 3}
_PREFIX_WORDS = {"pico": -12, "nano": -9, "micro": -6, "milli": -3, "centi": -2, "": 0, "kilo": 3}
MICROMETRES = {f"{prefix}m": 10.0 ** (power + 6) for prefix, power in _PREFIXES.items()}
MICROMETRES |= {f"{word}met{end}": 10.0 ** (power + 6) for word, power in _PREFIX_WORDS.items() for end in ("er", "re")}
MICROMETRES |= dict.fromkeys(["å", "a", "ang", "angstrom", "ångström", "angstroem"], 1e-4)
MICROMETRES |= {"micron": 1.0, "μ": 1.0, "thou": 25.4, "ft": 304800.0} | dict.fromkeys(["in", "inch", "inche"], 25400.0)

# OME's symbols for times, and their other spellings.
TIMES = {
    "s": ("sec", "second"),
    "ms": ("msec", "millisecond"),
    "µs": ("us", "usec", "μs", "μsec", "microsecond"),
    "ns": ("nsec", "nanosecond"),
    "ps": ("psec", "picosecond"),
    "min": ("minute",),
    "h": ("hr", "hour"),
    "d": ("day",),
}


def number(value: Any) -> float:
    """0 for what is missing, or is not a finite number."""
    try:
        return float(value) if math.isfinite(float(value)) else 0.0
    except (TypeError, ValueError):
        return 0.0


def micrometres(size: Any, unit: str) -> float | None:
    """None if there is no size, or the unit is not a length."""
    return abs(number(size)) * MICROMETRES.get(_folded(unit).removesuffix("s"), 0) or None


def interval(size: Any, unit: str) -> tuple[float, str] | None:
    spelling = {_folded(unit), _folded(unit).removesuffix("s")}
    symbol = next((symbol for symbol, others in TIMES.items() if spelling & {symbol, *others}), unit)
    return (number(size), symbol) if number(size) > 0 else None


def _folded(unit: str) -> str:
    """Unicode has two of both µ and Å."""
    return unicodedata.normalize("NFKC", unit).strip().lower()
