"""What the network is told of each frame and cell: all in units of the noise, whatever the picture's scale."""

from functools import reduce

import numpy as np

from fuselet.image import Array, Window
from fuselet.image.filters import pooled, quantile, resized, smoothed, window_max, window_min
from fuselet.rules import Survey

BANDS = 4
CUES = 23  # the maps that `Cues.of` gives for each frame
QUIET = 0.1  # the share of the cells that is taken to hold only noise
LEAST_NOISE = 5e-4  # of the picture's range: about what rounding to 8 bits leaves
USUAL_COUNT = 6  # frames, in the middle of the range that the network was fitted to


def activities_on(survey: Survey, grid: int) -> Array:
    """(sources, 4, h, w) on a level's cells: of all finer levels together, of that one, and of the next two."""
    own, shape = survey.activities, tuple(side >> grid - survey.grid for side in survey.activities[1].shape[1:])

    def power(level: int) -> Array:
        return pooled(np.square(own[level]), grid - max(level, survey.grid))

    finer = reduce(np.add, map(power, range(1, max(grid, 2))))
    coarser = (resized(own[min(level, survey.levels)], (shape[0], shape[1])) for level in (grid + 1, grid + 2))
    return np.stack([np.sqrt(finer), np.sqrt(power(grid)), *coarser], axis=1)


class Cues:
    """From (frames, 4, h, w) activities and the cells' (frames, planes, h, w) means: luminance, then any chroma."""

    def __init__(self, activities: Array, means: Array) -> None:
        self.activities, self.means, self.mean = activities, means, means.mean(axis=0)
        self.shape = means.shape[2], means.shape[3]
        self.darkest, self.brightest = means[:, 0].min(axis=0), means[:, 0].max(axis=0)
        self.hue_detail = np.array([np.abs(own[1:] - smoothed(own[1:])).sum(axis=0) for own in means])
        self.black = float(window_max(self.darkest, 2).min())  # no lone cell sets either end
        self.span = max(float(window_min(self.brightest, 2).max()) - self.black, LEAST_NOISE)
        self.noise = np.float32(quantile(activities[:, 0], QUIET) + LEAST_NOISE * self.span)
        self.most, self.least = self._log(activities.max(axis=0)), self._log(activities[:, :2].min(axis=0))

    def __len__(self) -> int:
        return len(self.activities)

    def of(self, index: int, strip: Window) -> Array:
        """(23, h, w), for one frame and a strip of the full width."""
        rows, last, cues = slice(strip.top, strip.bottom), len(self) - 1, np.empty((CUES, *strip.shape), np.float32)
        own, logs = self.means[index, :, rows], self._log(self.activities[index, :, rows])
        np.subtract(logs, np.float32(1.5), cues[:4])
        np.subtract(logs, self.most[:, rows], cues[4:8])
        np.subtract(logs[:2], self.least[:, rows], cues[8:10])
        # What is in focus is sharper than in the frames beside it, however much sharper something else may be.
        beside = [max(last - abs(last - abs(index + step)), 0) for step in (-1, 1)]
        np.subtract(logs[:2], self._log(self.activities[beside, :2, rows].max(axis=0)), cues[10:12])
        cues[10:12] *= 3
        # Light that blur has spread changes from frame to frame, and that of a clear view does not.
        before, after = self.means[beside, :, rows] - own
        light, unusual, steadiest = own[0], own - self.mean[:, rows], np.minimum(np.abs(before), np.abs(after))
        changes = [
            light - self.darkest[rows],
            self.brightest[rows] - light,
            unusual[0],
            before[0] + after[0],
            steadiest[0],
        ]
        changes += [np.abs(chroma).sum(axis=0) for chroma in (unusual[1:], steadiest[1:])]
        changes += [hue := self.hue_detail[index, rows], 3 * (hue - self.hue_detail[beside, rows].max(axis=0))]
        for out, change in zip(cues[12:21], changes, strict=True):
            np.copysign(np.log(1 + np.abs(change) * (0.5 / self.noise)) * np.float32(0.5), change, out)
        cues[21], cues[22] = (
            np.clip((light - self.black) * (1.5 / self.span) - 0.5, -1, 1.5),
            np.log(len(self) / USUAL_COUNT),
        )
        return cues

    def _log(self, activities: Array) -> Array:
        return np.log(activities * (1 / self.noise) + np.float32(0.5))
