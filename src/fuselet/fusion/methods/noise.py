"""How much of each source's activity is white noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from fuselet.dtcwt.banks import Filters
from fuselet.dtcwt.transform import forward
from fuselet.image.filters import pooled, window_mean
from fuselet.rules.arithmetic import ramp
from fuselet.runtime.types import Array

NOISY_LEVELS = 4  # beyond these, pictures outweigh any noise
QUIET_SHARE = 0.15  # of the blocks: those taken to show noise alone
QUIET_BIAS = 1.12  # by which that quantile of pure noise falls short of its mean
FEWEST_BLOCKS = 16
MOST_BLOCKS = 8000
UNCLIPPED = (0.06, 0.94)  # nearer black or white, noise is cut off
NOTICEABLE = (0.008, 0.016)  # of the range: shrinking starts and is complete at these deviations


@dataclass(frozen=True)
class Noise:
    sigma: Array
    """Each source's standard deviation, shaped (sources, 1, 1)."""
    filters: Filters

    @classmethod
    def estimate(cls, activities: Mapping[int, Array], lowpass: Array, gain: float, filters: Filters) -> "Noise":
        """From the two finest levels' activity, on one grid, in the quietest blocks of that grid's low-pass."""
        sigma = np.zeros((len(lowpass), 1, 1), np.float32)
        if len(activities) < 2 or min(activities[2].shape[1:]) < 2 or activities[2][0].size < 4 * FEWEST_BLOCKS:
            return cls(sigma, filters)
        fine, coarse = (pooled(activities[level], 1) / _unit_activity(filters)[level - 1] for level in (1, 2))
        light = lowpass[:, 2::4, 2::4][:, : fine.shape[1], : fine.shape[2]]
        step = 1 + int(np.sqrt(fine[0].size / MOST_BLOCKS))
        for k, (first, second, brightness) in enumerate(
            zip(*(maps[:, ::step, ::step] for maps in (fine, coarse, light)), strict=True)
        ):
            usable = (brightness > gain * UNCLIPPED[0]) & (brightness < gain * UNCLIPPED[1])
            if usable.sum() >= max(usable.size / 10, 1):
                first, second = first[usable], second[usable]
            one, two = (float(np.sort(values, axis=None)[int(QUIET_SHARE * values.size)]) for values in (first, second))
            # Texture is at least four times as strong at level 2 as at level 1, in power; white noise is level.
            sigma[k] = QUIET_BIAS * np.sqrt(max(one**2 - max(two**2 - one**2, 0) / 3, 0))
        return cls(sigma, filters)

    def activity(self, level: int) -> Array:
        """What the noise alone would give."""
        return self.sigma * _unit_activity(self.filters)[min(level, NOISY_LEVELS) - 1]

    def discounted(self, found: Array, level: int, margin: float = 1.2) -> Array:
        if not self.sigma.any():
            return found
        power = np.square(found)
        power -= np.square(margin * self.activity(level))
        return np.sqrt(np.maximum(power, 0, out=power), out=power)

    def excess(self) -> "Noise":
        """What each source has beyond the cleanest, if that shows. A picture fused with itself has none."""
        beyond = np.sqrt(np.square(self.sigma) - np.square(self.sigma).min())
        return Noise(beyond * ramp(beyond, *NOTICEABLE), self.filters)

    def gains(self, activities: dict[int, Array], grid: int) -> dict[int, Array]:
        """Wiener's, by level, with one for all the levels up to `grid`; none if there is no noise."""
        gains = {}
        for level in range(grid, min(max(NOISY_LEVELS, grid), len(activities)) + 1) if self.sigma.any() else ():
            # Each level has a quarter of the coefficients of the one before.
            counts = {own: 4.0**-own for own in (range(1, grid + 1) if level == grid else [level])}
            power = window_mean(
                np.sum([count * np.square(activities[own]) for own, count in counts.items()], axis=0), 3
            )
            noise = np.sum([count * np.square(1.05 * self.activity(own)) for own, count in counts.items()], axis=0)
            gains[level] = np.clip(1 - noise / (power + 1e-20), 0, 1)
        return gains


@cache
def _unit_activity(filters: Filters) -> list[float]:
    white = np.random.default_rng(0).standard_normal((192, 192), np.float32)
    highpasses = forward(white, NOISY_LEVELS, filters, workers=1).highpasses
    return [float(np.sqrt(np.square(np.abs(bands)).mean(axis=0)).mean()) for bands in highpasses]
