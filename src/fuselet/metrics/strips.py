"""Working through pictures a strip at a time, so that few exist whole in double precision."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Window, strips

Result = TypeVar("Result")

STRIP_PIXELS = 1 << 16


class Image(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


def each_strip(
    function: Callable[[list[Array]], Result], images: Sequence[Image], window: int, workers: Workers, step: int = 1
) -> Iterator[Result]:
    """A function of strips that between them hold every position of a window once, and start at multiples of `step`."""

    def run(strip: Window) -> Result:
        return function([image[step * strip.top : step * strip.bottom + window - 1] for image in images])

    height, width = images[0].shape
    rows = max(STRIP_PIXELS // width, 6 * max(window, *(2 * getattr(image, "reach", 0) for image in images)))
    return workers.stream(run, strips((-((window - 1 - height) // step), 1), max(rows // step, 1)), 2 * workers.count)


def summed(
    function: Callable[[list[Array]], ArrayLike], images: Sequence[Image], window: int, workers: Workers, step: int = 1
) -> Array:
    return reduce(np.add, map(np.asarray, each_strip(function, images, window, workers, step)))


def joined(function: Callable[[Array], Array], image: Image, window: int, workers: Workers, step: int = 1) -> Array:
    return np.concatenate(list(each_strip(lambda blocks: function(blocks[0]), [image], window, workers, step)))


def extremes(image: Image, workers: Workers) -> tuple[float, float]:
    ends = joined(lambda block: np.array([block.min(), block.max()]), image, 1, workers)
    return ends.min(), ends.max()


@dataclass(frozen=True)
class Derived:
    """A function of an image that keeps its shape, and looks no further up or down than `reach`."""

    image: Image
    function: Callable[[Array], Array]
    reach: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape

    def __getitem__(self, rows: slice) -> Array:
        top = max(rows.start - self.reach, 0)
        return self.function(self.image[top : rows.stop + self.reach])[rows.start - top : rows.stop - top]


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
