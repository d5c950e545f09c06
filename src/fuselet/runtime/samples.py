"""What a sample's value means."""

from typing import Any

import numpy as np

RGB = (0.298936, 0.587043, 0.114021)  # each channel's share of the luminance


def full_scale(dtype: np.dtype[Any]) -> float:
    """White, or opaque."""
    return float(np.iinfo(dtype).max) if dtype.kind == "u" else 1.0


def exact_type(*dtypes: np.dtype[Any]) -> Any:
    """The narrower float that holds these types' values."""
    return np.result_type(np.float32, *dtypes).type
