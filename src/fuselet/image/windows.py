"""Rectangles of a grid, and the pieces of an image that they hold."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import DTypeLike

from fuselet.runtime.memory import empty
from fuselet.runtime.types import Array

Shape = tuple[int, int]
BORDERED = ("uint8", "uint16", "float32")


class Window(NamedTuple):
    """Rows top..bottom and columns left..right, the ends left out."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Window":
        return cls(0, shape[-2], 0, shape[-1])

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    @property
    def corner(self) -> tuple[int, int]:
        return self.top, self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, margin: int, within: Shape) -> "Window":
        top, left = max(self.top - margin, 0), max(self.left - margin, 0)
        return Window(top, min(self.bottom + margin, within[0]), left, min(self.right + margin, within[1]))

    def overlap(self, other: "Window") -> "Window":
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Window(top, min(self.bottom, other.bottom), left, min(self.right, other.right))

    def inside(self, other: "Window") -> "Window":
        """Counted from the other's corner."""
        return self.shifted(-other.top, -other.left)

    def shifted(self, down: int, across: int) -> "Window":
        return Window(self.top + down, self.bottom + down, self.left + across, self.right + across)

    def finer(self, factor: int) -> "Window":
        return Window(self.top * factor, self.bottom * factor, self.left * factor, self.right * factor)

    def coarser(self, factor: int) -> "Window":
        """The smallest window of the coarser grid that covers this one."""
        return Window(self.top // factor, -(-self.bottom // factor), self.left // factor, -(-self.right // factor))


class Patch(NamedTuple):
    """An array whose last two axes are part of a larger grid, starting at (top, left)."""

    values: Array
    top: int = 0
    left: int = 0

    @classmethod
    def blank(cls, planes: int, window: Window, dtype: DTypeLike = np.float32) -> "Patch":
        return cls(empty((planes, *window.shape), dtype), window.top, window.left)

    @property
    def window(self) -> Window:
        height, width = self.values.shape[-2:]
        return Window(self.top, self.top + height, self.left, self.left + width)

    def part(self, index: int | slice) -> "Patch":
        """Select along the first axis."""
        return Patch(self.values[index], self.top, self.left)

    def crop(self, window: Window) -> Array:
        top, left = window.top - self.top, window.left - self.left
        height, width = window.shape
        return self.values[..., top : top + height, left : left + width]


def tile_rows(shape: Shape, largest: Shape, multiple: int = 1) -> list[list[Window]]:
    """Rows of nearly equal windows that cover a grid. They never depend on the number of workers."""

    def spans(length: int, most: int) -> list[tuple[int, int]]:
        units = -(-length // multiple)
        count = min(-(-length // most), units)
        return list(pairwise(min(units * index // count * multiple, length) for index in range(count + 1)))

    columns = spans(shape[1], largest[1])
    return [[Window(*rows, *span) for span in columns] for rows in spans(shape[0], largest[0])]


def tiles(shape: Shape, largest: Shape, multiple: int = 1) -> list[Window]:
    return [window for row in tile_rows(shape, largest, multiple) for window in row]


def covering(window: Window, tile: Shape, within: Shape) -> list[Window]:
    """Those tiles of a regular grid that a window touches."""
    return [
        Window(top, min(top + tile[0], within[0]), left, min(left + tile[1], within[1]))
        for top in range(window.top // tile[0] * tile[0], window.bottom, tile[0])
        for left in range(window.left // tile[1] * tile[1], window.right, tile[1])
    ]


def strips(shape: Shape, area: int) -> list[Window]:
    """Full-width windows of about `area` samples each."""
    return tiles(shape, (max(area // shape[1], 1), shape[1]))


def read_mirrored(image: Any, window: Window) -> Array:
    """A window of an (H, W, ...) image that is mirrored past its bottom and right edges."""
    height, width = image.shape[:2]
    below, beside = max(window.bottom - height, 0), max(window.right - width, 0)
    if not below and not beside:
        return np.asarray(image[window.slices])
    top, left = max(min(window.top, height - below), 0), max(min(window.left, width - beside), 0)
    block = np.asarray(image[top : window.bottom, left : window.right])
    if block.dtype in BORDERED and math.prod(block.shape[2:]) <= 4:  # ten times as fast
        padded = cv2.copyMakeBorder(block, 0, below, 0, beside, cv2.BORDER_REFLECT)
        block = padded.reshape(*padded.shape[:2], *block.shape[2:])
    else:
        block = np.pad(block, [(0, below), (0, beside)] + [(0, 0)] * (block.ndim - 2), mode="symmetric")
    return block[window.top - top :, window.left - left :]
