"""Working through pictures a strip at a time, so that few exist whole in double precision."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuselet.image import Array, Lazy, Pixels, Window
from fuselet.image.windows import strips
from fuselet.runtime.threads import Workers

Value = TypeVar("Value")

STRIP_PIXELS = 1 << 16


def each_strip(
    function: Callable[[list[Array]], Value], images: Sequence[Pixels], window: int, workers: Workers, step: int = 1
) -> Iterator[Value]:
    """A function of strips that between them hold every position of a window once, and start at multiples of `step`."""

    def run(strip: Window) -> Value:
        return function([image[step * strip.top : step * strip.bottom + window - 1] for image in images])

    height, width = images[0].shape
    rows = max(STRIP_PIXELS // width, 6 * max(window, *(2 * getattr(image, "margin", 0) for image in images)))
    return workers.stream(run, strips((-((window - 1 - height) // step), 1), max(rows // step, 1)), 2 * workers.count)


def summed(
    function: Callable[[list[Array]], ArrayLike], images: Sequence[Pixels], window: int, workers: Workers, step: int = 1
) -> Array:
    return reduce(np.add, map(np.asarray, each_strip(function, images, window, workers, step)))


def joined(function: Callable[[Array], Array], image: Pixels, window: int, workers: Workers, step: int = 1) -> Array:
    return np.concatenate(list(each_strip(lambda blocks: function(blocks[0]), [image], window, workers, step)))


def extremes(image: Pixels, workers: Workers) -> tuple[float, float]:
    ends = joined(lambda block: np.array([block.min(), block.max()]), image, 1, workers)
    return ends.min(), ends.max()


def bordered(image: Pixels, mirrored: bool = False) -> Lazy:
    """With one more pixel all round: zeros, or mirrored about the edge pixels."""

    def read(window: Window) -> Array:
        margins = np.array([(window.top == 0, window.bottom == image.shape[0] + 2), (1, 1)], int)
        rows = np.pad(image[max(window.top - 1, 0) : window.bottom - 1], margins, "reflect" if mirrored else "constant")
        return rows[:, window.left : window.right]

    return Lazy((image.shape[0] + 2, image.shape[1] + 2), image.dtype, read)
