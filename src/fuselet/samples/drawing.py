"""A canvas of linear light, and the lens and sensor that it is seen through."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from fuselet.runtime.types import Array

SHAPE = (600, 900)
SUBPIXEL = 4  # bits


class Canvas:
    """Any number of channels, premultiplied by an opacity that is the last of them."""

    def __init__(self, channels: int = 3, shape: tuple[int, int] = SHAPE) -> None:
        self.values = np.zeros((*shape, channels + 1), np.float32)

    def fill(self, points: Any, colour: Any) -> None:
        """A polygon of (x, y), in one colour or from a picture as large as the canvas."""
        points = np.asarray(points, float)
        (left, top), (right, bottom) = (
            np.maximum(own, 0).astype(int) for own in (points.min(0) - 2, points.max(0) + 3)
        )
        under = self.values[top:bottom, left:right]
        if not under.size:
            return
        large = np.zeros((4 * under.shape[0], 4 * under.shape[1]), np.uint8)
        cv2.fillPoly(
            large, [np.rint((4 * (points - (left, top)) + 1.5) * 2**SUBPIXEL).astype(np.int32)], (255,), 8, SUBPIXEL
        )
        cover = cv2.resize(large, under.shape[1::-1], interpolation=cv2.INTER_AREA)[..., None] / np.float32(255)
        under *= 1 - cover
        under[..., :-1] += cover * (colour[top:bottom, left:right] if np.ndim(colour) == 3 else np.float32(colour))
        under[..., -1:] += cover

    def box(self, left: float, top: float, width: float, height: float, colour: Any) -> None:
        self.fill([(left, top), (left + width, top), (left + width, top + height), (left, top + height)], colour)

    def oval(self, x: float, y: float, across: float, down: float, colour: Any) -> None:
        turns = np.linspace(0, 2 * np.pi, 60)
        self.fill(np.column_stack([x + across * np.cos(turns), y + down * np.sin(turns)]), colour)

    def stroke(self, points: Any, widths: tuple[float, float], colour: Any) -> None:
        """A line that tapers."""
        path = np.asarray(points, float) @ (1, 1j)
        ways = np.gradient(path)
        side = 0.5j * ways / np.abs(ways) * np.linspace(*widths, len(path))
        outline = np.concatenate([path + side, (path - side)[::-1]])
        self.fill(np.column_stack([outline.real, outline.imag]), colour)


def arc(start: Sequence[float], turn: float, length: float, bend: float) -> Array:
    path = complex(*start) + np.cumsum(np.exp(1j * (turn + bend * np.linspace(0, 1, 12)))) * length / 12
    return np.column_stack([path.real, path.imag])


def grain(rng: np.random.Generator, size: float, shape: tuple[int, int] = SHAPE) -> Array:
    """(H, W, 1) blotches of about this size, with a deviation near 1."""
    coarse = rng.standard_normal([int(side / size) + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def defocused(light: Array, radius: float) -> Array:
    reach = int(radius) + 1
    disc = np.clip(max(radius, 0.75) + 0.5 - np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]), 0, 1)
    return cv2.filter2D(light, -1, disc / disc.sum())


def photographed(light: Array, rng: np.random.Generator, noise: float = 1) -> Array:
    values = 255 * np.maximum(light, 0) ** (1 / 2.2) + noise * rng.standard_normal(light.shape, np.float32)
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)
