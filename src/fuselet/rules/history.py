"""What a video's earlier frames say, for steadying decisions. Pixels are never carried over."""

from collections import deque
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from fuselet.image import Array, Units
from fuselet.image.filters import quantile, resized, window_max, window_min
from fuselet.rules.arithmetic import ramp

MEDIAN_FRAMES = 31
EASING = 0.1  # of the way to the median, each frame
MOST_KEPT = 0.9  # of a map, where nothing moves
MOVED = (0.004, 0.05)  # limits of the change in a cell's brightness that counts as motion


class History:
    """That of a still picture: everything comes back as it is."""

    is_video = False

    def number(self, name: str, value: float) -> float:
        """A figure for the whole image, changing smoothly."""
        return value

    def units(self, name: str, units: Units) -> Units:
        black = self.number(f"{name} black", units.black)
        return Units(black, black + self.number(f"{name} span", units.span))

    def map(self, name: str, values: Array) -> Array:
        """A map on any grid, averaged over the frames since anything last moved there."""
        return values

    def message(self, name: str, strength: float) -> Array | float:
        """The beliefs kept under this name, as evidence of at most this strength where nothing has moved."""
        return 0

    def keep(self, name: str, beliefs: Array) -> None:
        pass

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        """What the first frame made."""
        return make()

    def advance(self, pictures: Callable[[], Array]) -> None:
        """Begin a frame, given its sources' luminance on the finest grid of maps."""


STILL = History()


class VideoHistory(History):
    is_video = True

    def __init__(self) -> None:
        self._constants: dict[str, Any] = {}
        self.forget()

    def forget(self) -> None:
        """After a cut."""
        self._numbers: dict[str, tuple[deque[float], float]] = {}
        self._maps: dict[str, Array] = {}
        self._pictures: Array | None = None
        self._ages: Array = np.empty(0)
        self._weights: dict[tuple[int, ...], Array] = {}

    def number(self, name: str, value: float) -> float:
        # A median ignores whatever passes briefly, so that nothing lingers once it has gone.
        recent, steady = self._numbers.get(name, (deque(maxlen=MEDIAN_FRAMES), value))
        recent.append(value)
        steady += EASING * (median(recent) - steady)
        self._numbers[name] = recent, steady
        return steady

    def map(self, name: str, values: Array) -> Array:
        if name in self._maps:
            steadied = self._maps[name] - values
            steadied *= self._stillness(values.shape[-2:])
            values = np.add(steadied, values, out=steadied)
        self._maps[name] = values
        return values

    def message(self, name: str, strength: float) -> Array | float:
        if name not in self._maps:
            return 0
        beliefs = self._maps[name]
        return self._stillness(beliefs.shape[-2:]) * np.maximum(beliefs - beliefs.max(axis=0), np.float32(-strength))

    def keep(self, name: str, beliefs: Array) -> None:
        self._maps[name] = beliefs

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        if name not in self._constants:
            self._constants[name] = make()
        return self._constants[name]

    def advance(self, pictures: Callable[[], Array]) -> None:
        before, now = self._pictures, pictures()
        self._pictures, self._weights, shape = now, {}, now.shape[1:]
        if before is None:
            self._ages = np.zeros(shape, np.float32)
            return
        still = np.ones(shape, np.float32)
        for change in np.abs(now - before):
            limit = float(np.clip(6 * quantile(change, 0.5), *MOVED))
            np.minimum(still, ramp(change, 2 * limit, limit), out=still)
        self._ages = (self._ages + 1) * window_min(still, 3)

    def _stillness(self, shape: tuple[int, ...]) -> Array:
        """The weight of the past in a mean over the frames since the last motion."""
        if shape not in self._weights:
            ages = self._ages
            if shape != ages.shape:  # a coarse cell has moved if a good part of it has
                moved = resized(1 / (1 + ages) ** 2, (shape[0], shape[1]))
                ages = np.maximum(1 / np.sqrt(np.minimum(2 * window_max(moved, 3), 1) + 1e-6) - 1, 0)
            self._weights[shape] = np.minimum(ages / (ages + 1), np.float32(MOST_KEPT))
        return self._weights[shape]
