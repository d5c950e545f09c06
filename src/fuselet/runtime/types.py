"""Names for what the type checker cannot say more exactly."""

from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Real = Any  # a NumPy scalar: a Python float would turn single-precision work into double
Vector = Any  # see `vectors.py`
Function = TypeVar("Function", bound=Callable[..., Any])
