"""What a sample's value means."""

from typing import Any

import numpy as np

from fuselet.runtime.types import Array

RGB = (0.298936, 0.587043, 0.114021)  # each channel's share of the luminance


def full_scale(dtype: np.dtype[Any]) -> float:
    """White. Only an unsigned type has one of its own."""
    return float(np.iinfo(dtype).max) if dtype.kind == "u" else 1.0


def exact_type(*dtypes: np.dtype[Any]) -> Any:
    """The narrower float that holds these types' values."""
    return np.result_type(np.float32, *dtypes).type


def opaque(dtype: np.dtype[Any]) -> int:
    """The greatest alpha in a file."""
    return 1 if dtype.kind == "f" else np.iinfo(dtype).max


def opacity_of(mask: Array) -> Array:
    """From 0 to 1, for booleans or an alpha channel."""
    return np.divide(mask, full_scale(mask.dtype), dtype=np.float32)


def native(samples: Array) -> Array:
    """In this machine's byte order, and not marked with any: OpenImageIO refuses such a mark."""
    return samples.astype(samples.dtype.name, copy=False).view(samples.dtype.name)


def stretched(samples: Array, bits: int) -> Array:
    """Unsigned samples of so many bits, brought in place to their type's full scale by repeating those."""
    width = 8 * samples.itemsize
    if samples.dtype.kind == "u" and bits < width:
        samples <<= width - bits
        while bits < width:
            samples |= samples >> bits
            bits *= 2
    return samples


def luminance_shares(channels: int, rgb: bool = True) -> tuple[float, ...]:
    return RGB if channels == 3 and rgb else (1 / channels,) * channels


def integer_limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    info = np.iinfo(dtype)
    # The largest 64-bit integer rounds up as a float, and would wrap.
    return float(info.min), float(info.max) if dtype.itemsize < 8 else float(np.nextafter(float(info.max), 0))


def as_type(values: Array, dtype: np.dtype[Any]) -> Array:
    """Rounded and clipped if they must become integers."""
    is_kept = dtype.kind in ("f", values.dtype.kind)
    return (values if is_kept else np.clip(np.rint(values), *integer_limits(dtype))).astype(dtype, copy=False)
