"""Dividing by what may be zero."""

import numpy as np

from fuselet.runtime.types import Array


def ratio(above: Array, below: Array, otherwise: float) -> Array:
    """above / below, or a set value where below is 0."""
    with np.errstate(all="ignore"):
        result = above / below
    np.copyto(result, otherwise, where=below == 0)
    return result


def quotient(above: float, below: float) -> float:
    return float(above / below) if below else float("nan")
