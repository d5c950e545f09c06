"""Where in a row of frames each part of the scene is sharpest. Parallax is in proportion to that."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fuselet.alignment.poses import Pose
from fuselet.alignment.thumbnail import CELL, Thumbnail
from fuselet.image import Array, Window
from fuselet.image.filters import blurred, inpainted
from fuselet.image.warping import scaled, warped

FOCUSED = 8  # times its least energy: a cell that never reaches this has no depth of its own
PATCH = 0.6  # cells: the deviation of a blur as wide as a patch


@dataclass(frozen=True, eq=False)
class Depths:
    maps: Array
    """(levels, h, w): the depth that a patch of each level sees there, from 0 at the row's start to 1 at its end."""
    step: int
    range: tuple[float, float]

    @classmethod
    def of(cls, row: Sequence[Thumbnail], poses: Sequence[Pose], reference: int) -> "Depths | None":
        """None if nothing comes into focus."""
        levels = row[reference].levels
        cells = Window.whole(levels[0].energy.shape)
        total, moment, least, most = (np.full(cells.shape, start) for start in (1e-300, 0.0, np.inf, 0.0))
        for place, (thumbnail, pose) in enumerate(zip(row, poses, strict=True)):
            warp = scaled(np.linalg.inv(pose.matrix), 1 / (CELL * thumbnail.step))
            energy = warped(thumbnail.levels[0].energy[..., None], warp, cells, cv2.INTER_LINEAR)[..., 0]
            energy = blurred(energy, PATCH).astype(np.float64) * (thumbnail.unit / row[reference].unit) ** 2
            total += (power := energy**4)
            moment += power * (place / (len(row) - 1))
            least, most = np.minimum(least, energy), np.maximum(most, energy)
        depth, weight = (
            (moment / total).astype(np.float32),
            (np.sqrt(most) * (most > FOCUSED * least)).astype(np.float32),
        )
        if not weight.any():
            return None

        def seen(sigma: float) -> Array:
            moments, weights = blurred(np.stack([depth * weight, weight]), sigma)
            return inpainted(moments / (weights + 1e-9), (weights > 1e-3 * weight.max()).astype(np.float32))

        low, high = np.quantile(depth[weight > 0], (0.01, 0.99))
        return cls(np.array([seen(PATCH * 2**k) for k in range(len(levels))]), levels[0].step, (low, high))

    def under(self, points: Array, steps: Array | int) -> Array:
        x, y = np.clip(points // (CELL * self.step), 0, np.subtract(self.maps.shape[:0:-1], 1)).astype(int).T
        return self.maps[np.log2(steps / self.step).round().astype(int), y, x]
