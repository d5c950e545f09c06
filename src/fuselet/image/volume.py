"""A scan in three dimensions, and its slices on another's grid."""

from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.image.geometry import Geometry
from fuselet.image.meaning import Meaning
from fuselet.image.windows import Shape
from fuselet.runtime.kernel import inlined, kernel
from fuselet.runtime.types import Array

EVEN = 0.02  # of their spacing: slices this near to even steps are taken as even
FINER = 1.5  # times, than a grid: a scan is then averaged before it is sampled


@dataclass(frozen=True, eq=False)
class Grid:
    """Parallel slices in a patient, in mm towards the left, the back and the head."""

    shape: Shape
    affine: Array
    """4×4, from (x, y, level)."""
    levels: Array
    """Each slice's, rising. They are 0, 1, 2… if the slices are evenly spaced."""

    @property
    def spacing(self) -> Array:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def is_even(self) -> bool:
        return bool(np.abs(self.levels - np.arange(len(self.levels))).max() < EVEN)

    @property
    def corners(self) -> Array:
        """(8, 3), of the whole field."""
        ends = (-0.5, self.shape[1] - 0.5), (-0.5, self.shape[0] - 0.5), (self.levels[0] - 0.5, self.levels[-1] + 0.5)
        return np.array([self.affine[:3] @ (*own, 1) for own in product(*ends)])

    def evened(self) -> "Grid":
        return self if self.is_even else replace(self, levels=np.arange(round(self.levels[-1]) + 1.0))

    def geometry(self, index: int) -> Geometry:
        plane = np.column_stack([self.affine[:3, :2], self.affine[:3] @ (0, 0, self.levels[index], 1)])
        across, down = (25.4 / self.spacing[:2]).tolist()
        return Geometry(dpi=(across, down), patient=tuple(map(tuple, plane.tolist())))

    def share_inside(self, other: "Grid") -> float:
        """Of its own voxels."""
        spans = (0, self.shape[1] - 1), (0, self.shape[0] - 1)
        axes = *(np.linspace(*span, 32) for span in spans), self.levels, [1]
        x, y, level, _ = np.linalg.solve(other.affine, self.affine) @ np.reshape(np.meshgrid(*axes), (4, -1))
        ends = (x, other.shape[1] - 1), (y, other.shape[0] - 1), (level, other.levels[-1])
        return float(np.all([(own >= -0.5) & (own <= last + 0.5) for own, last in ends], axis=0).mean())


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: Any
    """(slices, H, W, C) in float32, with NaN for padding. Until it is loaded, a function of workers that reads them."""
    grid: Grid
    name: str
    meaning: Meaning = field(default_factory=Meaning)
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float32))
    """uint8 if its values are ready for display."""
    channels: int = 1
    files: tuple[Path, ...] = ()
    """One, or each slice's."""
    frame: str = ""
    """What identifies its frame of reference, if anything does."""
    header: Any = None
    """Its first file's, for a result in the same format."""
    patient: str = ""
    is_placed: bool = True
    """False if its file does not say which way it lies."""

    @property
    def bytes(self) -> int:
        return 4 * len(self.grid.levels) * self.grid.shape[0] * self.grid.shape[1] * self.channels

    def moved(self, by: Array) -> "Volume":
        return replace(self, grid=replace(self.grid, affine=by @ self.grid.affine))

    def averaged_for(self, grid: Grid) -> "Volume":
        """In place, along the axes on which a coarser grid would step over small things."""
        widths = np.linalg.norm(np.linalg.solve(self.grid.affine, grid.affine)[:3, :3], axis=1)
        for axis, width in zip((2, 1, 0), widths.tolist(), strict=True):
            if width > FINER and self.voxels.shape[axis] > 1:
                from scipy.ndimage import correlate1d

                reach = int(np.ceil(width / 2 - 0.5))
                box = np.clip(width / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
                correlate1d(self.voxels, box / box.sum(), axis, self.voxels, "nearest")
        return self

    def slice_on(self, grid: Grid, index: int, outside: float) -> Array:
        """(h, w, C), by linear interpolation."""
        matrix = np.linalg.solve(self.grid.affine, grid.affine)[:3]
        plane = np.column_stack([matrix[:, :2], matrix @ (0, 0, grid.levels[index], 1)])
        same = np.flatnonzero(np.abs(self.grid.levels - plane[2, 2]) < 1e-4)
        is_parallel = np.abs(plane[:, :2] - np.eye(3, 2)).max() * max(grid.shape) + np.abs(plane[:2, 2]).max() < 1e-3
        if same.size and is_parallel and grid.shape == self.grid.shape:
            return self.voxels[same[0]]
        out = np.full((*grid.shape, self.channels), outside, np.float32)
        _interpolate(self.voxels, self.grid.levels, plane, out)
        return out


@kernel
def _interpolate(voxels: Array, levels: Array, plane: Array, out: Array) -> None:
    count, height, width, channels = voxels.shape
    below = 0
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            x = plane[0, 0] * column + plane[0, 1] * row + plane[0, 2]
            y = plane[1, 0] * column + plane[1, 1] * row + plane[1, 2]
            level = plane[2, 0] * column + plane[2, 1] * row + plane[2, 2]
            if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5 and -0.5 <= level <= levels[-1] + 0.5):
                continue
            while below + 2 < count and levels[below + 1] <= level:
                below += 1
            while below and levels[below] > level:
                below -= 1
            above = min(below + 1, count - 1)
            share = min(max((level - levels[below]) / max(levels[above] - levels[below], 1e-9), 0), 1)
            for channel in range(channels):
                lower, upper = _bilinear(voxels, below, y, x, channel), _bilinear(voxels, above, y, x, channel)
                out[row, column, channel] = lower + share * (upper - lower)


@inlined
def _bilinear(voxels: Array, index: int, y: float, x: float, channel: int) -> float:
    y, x = max(y, 0), max(x, 0)
    top, left = int(y), int(x)
    bottom, right = min(top + 1, voxels.shape[1] - 1), min(left + 1, voxels.shape[2] - 1)
    across, down = x - left, y - top
    upper = (1 - across) * voxels[index, top, left, channel] + across * voxels[index, top, right, channel]
    lower = (1 - across) * voxels[index, bottom, left, channel] + across * voxels[index, bottom, right, channel]
    return upper + down * (lower - upper)
