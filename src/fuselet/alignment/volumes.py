"""Rigid registration of two scans in three dimensions, by mutual information, through SimpleITK."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.image import Array
from fuselet.image.volume import Grid, Volume
from fuselet.runtime.threads import Workers

VOXELS = (4_000, 30_000, 250_000, 2_000_000)  # in the smaller field, from coarse to fine
SAMPLES, BINS = 40_000, (12, 32)  # the first for the coarsest level, which has few samples
MOST_STARTS, FOLLOWED = 1500, (24, 6)  # positions that are scored; and those that are refined on the first two levels
MOST_TURN = np.radians(30)
PROBE = 4  # voxels of the second level by which the answer is moved, to see whether it stands out
LEAST_FALL, LEAST_INFORMATION = 0.05, 0.1  # the share that must be lost so, or in any other position found; in nats


def registered(fixed: Volume, moving: Volume, workers: Workers) -> Volume:
    """The moving scan, placed in the fixed one's frame of reference."""
    sitk = from_extra("SimpleITK", "scans", "aligning volumes")
    for own in (fixed, moving):
        if len(own.grid.levels) < 4:
            raise InputError(f"{own.name} has too few slices to align in three dimensions")
    small, large = sorted((fixed, moving), key=lambda own: _field(own.grid))  # samples of the small all count
    finest = max(float(own.grid.spacing.min()) for own in (fixed, moving))
    widths = [max((_field(small.grid) / count) ** (1 / 3), finest * 2 ** (2 - k)) for k, count in enumerate(VOXELS)]
    widths[-1] = max(widths[-1], finest)
    pyramids = workers.map(lambda own: _pyramid(sitk, own, widths), [small, large])
    levels = [
        _Level(sitk, one[0], other[0], width, BINS[width < widths[0]])
        for one, other, width in zip(*pyramids, widths, strict=True)
    ]
    centre, other = (own[0][1] for own in pyramids)
    shifts = [np.zeros(3), other - centre, *_places_within(small.grid, large.grid, 2 * widths[0])]
    found = [sitk.Euler3DTransform(centre.tolist(), 0, 0, 0, shift.tolist()) for shift in shifts]
    found = [*found[:2], *levels[0].ranked(found[2:], workers)]
    for level, count in zip(levels, FOLLOWED, strict=False):
        found = level.ranked(workers.map(level.refined, found[:count]), workers)
    best, reach, judge = found[0], PROBE * widths[1], levels[1]

    def moved(way: Array) -> Any:
        probe = sitk.Euler3DTransform(best)
        probe.SetTranslation((best.GetTranslation() + reach * way).tolist())
        return probe

    rivals = [own for own in found if np.linalg.norm(np.subtract(own.GetTranslation(), best.GetTranslation())) > reach]
    score, *others = workers.map(judge.information, [best, *rivals, *map(moved, [*np.eye(3), *-np.eye(3)])])
    if score < LEAST_INFORMATION or max(others) > (1 - LEAST_FALL) * score:
        raise InputError(
            f"cannot align {moving.name} to {fixed.name}: no position fits clearly best; use another program"
        )
    for level in levels[2:]:
        best = level.refined(best)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = np.reshape(best.GetMatrix(), (3, 3)), best.TransformPoint((0, 0, 0))
    return moving.moved(matrix if small is moving else np.linalg.inv(matrix))


def _places_within(small: Grid, large: Grid, finest_step: float) -> Array:
    """Shifts that put one field anywhere in the other, since a head may be anywhere along a whole body."""
    room = np.maximum(np.ptp(large.corners, axis=0) - np.ptp(small.corners, axis=0) / 2, finest_step)
    counts = np.ceil(room / max(finest_step, (room.prod() / MOST_STARTS) ** (1 / 3))).astype(int)
    places = (np.indices(counts).reshape(3, -1).T + 0.5) / counts - 0.5
    return large.corners.mean(axis=0) - small.corners.mean(axis=0) + places * room


def _field(grid: Grid) -> float:
    return float(abs(np.linalg.det(grid.affine)) * grid.shape[0] * grid.shape[1] * (grid.levels[-1] + 1))


def _pyramid(sitk: Any, volume: Volume, widths: list[float]) -> list[tuple[Any, Array]]:
    """On even grids that are square and no finer than each width: the image, and its centre of mass."""
    found, volume = [], _halved(volume, widths[-1])
    low, high = np.quantile(volume.voxels[::2, ::2, ::2], (0.001, 0.9995)).tolist()
    volume = replace(
        volume, voxels=np.clip(volume.voxels.mean(axis=3, keepdims=True), low, high) - np.float32(low), channels=1
    )
    across, down = (volume.grid.affine[:3, :2] / volume.grid.spacing[:2]).T
    normal = np.cross(across, down) / np.linalg.norm(np.cross(across, down))
    ways = np.column_stack([across, np.cross(normal, across), normal])
    for width in reversed(widths):
        spacing, corners = np.maximum(volume.grid.spacing, width), volume.grid.corners @ ways
        sizes = np.maximum(np.ptp(corners, axis=0) // spacing, 4).astype(int)
        origin = ways @ (corners.mean(axis=0) - spacing * (sizes - 1) / 2)
        affine = np.vstack([np.column_stack([ways * spacing, origin]), (0, 0, 0, 1)])
        grid, volume = (
            Grid((sizes[1], sizes[0]), affine, np.arange(float(sizes[2]))),
            replace(volume, voxels=volume.voxels.copy()),
        )
        volume = volume.averaged_for(grid)
        volume = replace(volume, voxels=np.array([volume.slice_on(grid, k, 0) for k in range(sizes[2])]), grid=grid)
        image = sitk.GetImageFromArray(volume.voxels[..., 0])
        image.SetOrigin(origin.tolist()), image.SetSpacing(spacing.tolist()), image.SetDirection(ways.ravel().tolist())
        body = np.argwhere(volume.voxels[..., 0] >= volume.voxels.mean() / 2).mean(axis=0)[::-1]
        found.append((image, affine[:3] @ (*body, 1)))
    return found[::-1]


def _halved(volume: Volume, width: float) -> Volume:
    """Within its slices, as long as it stays finer than the width, which is quick and leaves less to copy."""
    while 2 * volume.grid.spacing[:2].max() <= width and min(volume.grid.shape) > 8:
        rows, columns = (side // 2 for side in volume.grid.shape)
        voxels = sum(volume.voxels[:, y : 2 * rows : 2, x : 2 * columns : 2] for y in (0, 1) for x in (0, 1)) / 4
        affine = volume.grid.affine @ [(2, 0, 0, 0.5), (0, 2, 0, 0.5), (0, 0, 1, 0), (0, 0, 0, 1)]
        volume = replace(volume, voxels=voxels, grid=Grid((rows, columns), affine, volume.grid.levels))
    return volume


class _Level:
    def __init__(self, sitk: Any, one: Any, other: Any, width: float, bins: int) -> None:
        self.sitk, self.pair, self.width, self.bins = sitk, (one, other), width, bins

    def information(self, transform: Any) -> float:
        """Less for a part that hangs over the edge, since few samples agree more easily by chance."""
        one, other = self.pair
        places = np.indices((4, 4, 4)).reshape(3, -1).T * (np.array(one.GetSize()) - 1) / 3
        landed = [transform.TransformPoint(one.TransformContinuousIndexToPhysicalPoint(own)) for own in places.tolist()]
        at = np.array(list(map(other.TransformPhysicalPointToContinuousIndex, landed)))
        inside = ((at > -1) & (at < other.GetSize())).all(axis=1).mean()
        if not inside or np.linalg.norm(transform.GetParameters()[:3]) > MOST_TURN:
            return 0
        try:
            return -self._method(transform).MetricEvaluate(*self.pair) * inside**0.25
        except RuntimeError as error:
            _pass_if_apart(error)
            return 0

    def ranked(self, transforms: list[Any], workers: Workers) -> list[Any]:
        return [transforms[k] for k in np.argsort(workers.map(self.information, transforms), stable=True)[::-1]]

    def refined(self, start: Any) -> Any:
        method = self._method(transform := self.sitk.Euler3DTransform(start))
        method.SetOptimizerAsRegularStepGradientDescent(self.width, self.width / 200, 200, 0.6, 1e-10)
        radius = np.multiply(self.pair[0].GetSize(), self.pair[0].GetSpacing()).mean() / 3
        method.SetOptimizerScales([radius**2] * 3 + [1] * 3)
        try:
            method.Execute(*self.pair)
        except RuntimeError as error:
            _pass_if_apart(error)
            return start
        return transform

    def _method(self, transform: Any) -> Any:
        method = self.sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # more would sum in another order each time
        method.SetMetricAsMattesMutualInformation(self.bins)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(SAMPLES / self.pair[0].GetNumberOfPixels(), 1), seed=1)
        method.MetricUseFixedImageGradientFilterOff(), method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(self.sitk.sitkLinear)
        method.SetInitialTransform(transform, inPlace=True)
        return method


def _pass_if_apart(error: RuntimeError) -> None:
    """A trial position may leave no overlap, or only one value in it."""
    if not re.search("overlap|outside|constant|Joint PDF|valid points", str(error), re.IGNORECASE):
        raise error
