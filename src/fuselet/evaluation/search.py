"""Fit a rule's parameters by the Nelder–Mead simplex, as Hill and Bull did."""

from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from fuselet.errors import InputError, require_whole_number, unknown_name
from fuselet.rules import Rule
from fuselet.rules.parameters import Number, with_parameters
from fuselet.runtime import progress
from fuselet.runtime.types import Array

FIRST_STEP = 0.4  # of each starting value


def best_parameters(
    rule: Any, names: Iterable[str] | None, merit: Callable[[Rule], float], evaluations: int
) -> dict[str, float]:
    """The values that gave the greatest merit, for some or all of a rule's real-valued fields."""
    ranges = {
        item.name: item.metadata.get("allowed", Number(-np.inf, np.inf))
        for item in (fields(rule) if is_dataclass(rule) else ())
        if isinstance(getattr(rule, item.name), float) or isinstance(item.metadata.get("allowed"), Number)
    }
    names = list(names or (name for name in ranges if getattr(rule, name) is not None))
    for name in names:
        if name not in ranges:
            raise unknown_name(f"real-valued parameter of {type(rule).__name__}", name, ranges)
        if getattr(rule, name) is None:
            raise InputError(f"{name} has no value to start from; give one with --set {name}=VALUE")
    if not names:
        raise InputError(f"{type(rule).__name__} has no real-valued parameters to tune")
    start = np.array([getattr(rule, name) for name in names])
    limits = [ranges[name].lowest for name in names], [ranges[name].highest for name in names]
    ticks = iter(
        progress.track(range(require_whole_number("evaluations", evaluations, 1, 10**6)), "settings", evaluations)
    )

    def values(steps: Array) -> dict[str, float]:
        clipped = np.clip(start + steps * np.where(start == 0, 1, start), *limits)
        return {name: float(f"{value:.4g}") for name, value in zip(names, clipped, strict=True)}

    def cost(steps: Array) -> float:
        next(ticks, None)
        return -merit(with_parameters(rule, values(steps)))

    simplex = np.vstack([np.zeros(len(names)), -FIRST_STEP * np.eye(len(names))])
    options: Any = {"initial_simplex": simplex, "maxfev": evaluations, "xatol": 0.02, "fatol": 1e-5}
    best = minimize(cost, simplex[0], method="Nelder-Mead", options=options).x
    list(ticks)  # finish the bar
    return values(best)
