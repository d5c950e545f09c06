"""Pictures as the metrics see them: grey, double precision, 0…255, a strip at a time."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fuselet.errors import InputError
from fuselet.image import Array, Image, Lazy, Meaning, Units, Window
from fuselet.image.arrays import from_outside
from fuselet.image.samples import RGB, full_scale


def in_grey(image: Image, channel: int | None = None) -> Lazy:
    """Or one of its channels, of which a grey picture's serves for all."""
    pixels = image.pixels if channel is None or image.channels == 1 else image.pixels[..., channel : channel + 1]
    black, gain = image.meaning.units.black, 255 / (image.meaning.units.span or 1)

    def read(window: Window) -> Array:
        values = pixels[window.slices].astype(np.float64, order="C")
        values = values if (black, gain) == (0, 1) else (values - black) * gain
        if values.shape[2] == 3:
            return np.floor(cv2.transform(values, np.array([RGB])) + 0.5)
        return values[..., 0] if values.shape[2] == 1 else values.mean(axis=2)

    return Lazy(image.shape, np.dtype(np.float64), read)


def with_units(images: Sequence[ArrayLike], data_range: tuple[float, float] | None) -> list[Image]:
    arrays = [np.asarray(from_outside(image, "a picture").pixels) for image in images]
    for array in arrays:
        if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "uif":
            raise InputError(
                "a metric takes a list of sources and a fused picture, each (height, width) or "
                f"(height, width, channels); found {array.dtype} of shape {array.shape}"
            )
        if array.shape[:2] != arrays[0].shape[:2]:
            raise InputError(f"the pictures must be of one size, not {arrays[0].shape} and {array.shape}")
    open_range = _open_range([array for array in arrays if array.dtype.kind != "u"])
    ranges = [
        data_range or ((0, full_scale(array.dtype)) if array.dtype.kind == "u" else open_range) for array in arrays
    ]
    return [
        Image(np.atleast_3d(array), None, Meaning(units=Units(*own))) for array, own in zip(arrays, ranges, strict=True)
    ]


def _open_range(arrays: list[Array]) -> tuple[float, float]:
    """Floats and signed integers have no full scale: take 0…1, 0…255 or their own range, whichever fits."""
    ends = [float(end) for array in arrays for end in (array.min(), array.max())] or [0.0]
    if not np.isfinite(ends).all():
        raise InputError("a picture holds NaN or infinite values, which the metrics cannot score; crop or fill them")
    low, high = min(ends), max(ends)
    # Half as much again leaves room for a result that was not clipped.
    return next(((0, white) for white in (1, 255) if -white / 2 <= low and high <= 1.5 * white), (low, high))
