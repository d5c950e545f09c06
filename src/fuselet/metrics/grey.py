"""Pictures as the metrics see them: grey, double precision, 0…255, a strip at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from fuselet.errors import InputError
from fuselet.runtime.kernel import Array
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Window, strips

RGB = np.array([0.298936, 0.587043, 0.114021])
STRIP_PIXELS = 1 << 16


class Image(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class Grey:
    """Converts the rows that it is sliced by."""

    pixels: Array
    black: float
    gain: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[:2]

    def scaled(self, rows: slice) -> Array:
        values = self.pixels[rows].astype(np.float64, order="C")
        return values if (self.black, self.gain) == (0, 1) else (values - self.black) * self.gain

    def __getitem__(self, rows: slice) -> Array:
        values = self.scaled(rows)
        if values.shape[2] == 3:
            return np.floor(np.einsum("ijk,k->ij", values, RGB) + 0.5)
        return values[..., 0] if values.shape[2] == 1 else values.mean(axis=2)

    def channel(self, index: int) -> "Grey":
        return self if self.pixels.shape[2] == 1 else Grey(self.pixels[..., index : index + 1], self.black, self.gain)


def as_grey(images: Sequence[ArrayLike], data_range: tuple[float, float] | None) -> list[Grey]:
    arrays = [np.asarray(image) for image in images]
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
        data_range or ((0, np.iinfo(array.dtype).max) if array.dtype.kind == "u" else open_range) for array in arrays
    ]
    return [
        Grey(np.atleast_3d(array), low, 255 / (high - low or 1))
        for array, (low, high) in zip(arrays, ranges, strict=True)
    ]


def _open_range(arrays: list[Array]) -> tuple[float, float]:
    """Floats and signed integers have no full scale: take 0…1, 0…255 or their own range, whichever fits."""
    ends = [float(end) for array in arrays for end in (array.min(), array.max())] or [0.0]
    if not np.isfinite(ends).all():
        raise InputError("a picture holds NaN or infinite values, which the metrics cannot score; crop or fill them")
    low, high = min(ends), max(ends)
    # Half as much again leaves room for a result that was not clipped.
    return next(((0, white) for white in (1, 255) if -white / 2 <= low and high <= 1.5 * white), (low, high))


def summed(
    function: Callable[[list[Array]], ArrayLike], images: Sequence[Image], window: int, workers: Workers
) -> Array:
    """Add up a function of strips, which between them hold every position of a window exactly once."""

    def run(strip: Window) -> ArrayLike:
        return function([image[strip.top : strip.bottom + window - 1] for image in images])

    height, width = images[0].shape
    return np.array(workers.map(run, strips((height - window + 1, width), max(STRIP_PIXELS, 6 * window * width)))).sum(
        axis=0
    )


@dataclass(frozen=True)
class Bordered:
    """An image with one more pixel all round: zeros, or mirrored about the edge pixels."""

    image: Image
    mirrored: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape[0] + 2, self.image.shape[1] + 2

    def __getitem__(self, rows: slice) -> Array:
        margins = (rows.start == 0, rows.stop == self.shape[0]), (1, 1)
        inside = self.image[max(rows.start - 1, 0) : rows.stop - 1]
        return np.pad(inside, np.array(margins, int), mode="reflect" if self.mirrored else "constant")


def ratio(above: Array, below: Array, otherwise: float) -> Array:
    """above / below, or a set value where below is 0."""
    return np.divide(
        above, below, out=np.full(np.broadcast(above, below).shape, otherwise, np.float64), where=below != 0
    )


def quotient(above: float, below: float) -> float:
    return float(above / below) if below else float("nan")
