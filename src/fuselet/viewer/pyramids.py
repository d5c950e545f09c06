"""Pictures as napari draws them quickly: at several scales, and read only when they are looked at."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

COARSEST = 1500  # pixels
MOST_LEVELS = 9  # tiles must stay whole pixels
COLOURS = ("magenta", "green", "cyan", "yellow", "red", "blue")


def level_count(shape: tuple[int, ...]) -> int:
    count = 1
    while max(shape[:2]) >> count - 1 > COARSEST and min(shape[:2]) >> count and count < MOST_LEVELS:
        count += 1
    return count


def pyramid(pixels: Any) -> list[Any]:
    """Of (H, W) or (H, W, 3) pixels, which are not copied."""
    levels = [pixels]
    while len(levels) < level_count(pixels.shape):
        levels.append(_halved(levels[-1]))
    return levels


def refresh(levels: list[Any], tiles: Iterable[Any]) -> None:
    """After the finest level has changed in these."""
    for tile in tiles:
        part = levels[0][tile.slices]
        for index, level in enumerate(levels[1:], 1):
            if min(part.shape[:2]) < 2:
                break
            part = _halved(part)
            level[tile.top >> index :, tile.left >> index :][: len(part), : part.shape[1]] = part


def _halved(pixels: Any) -> Any:
    height, width = (side // 2 for side in pixels.shape[:2])
    even = pixels[: 2 * height, : 2 * width]
    even = even if even.dtype.name in ("uint8", "uint16", "int16", "float32") else even.astype(np.float32)
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA).astype(pixels.dtype, copy=False)


class Frames:
    """One level of the pyramids of a run of pictures, as an array whose first axis picks the picture."""

    def __init__(self, levels_of: Callable[[int], list[Any]], level: int, shape: tuple[int, ...], dtype: Any) -> None:
        self._levels_of, self._level = levels_of, level
        self.shape, self.dtype = (shape[0], shape[1] >> level, shape[2] >> level, *shape[3:]), np.dtype(dtype)
        self.ndim, self.size = len(shape), int(np.prod(self.shape))

    @classmethod
    def at_every_level(cls, picture: Callable[[int], Any], shape: tuple[int, ...], dtype: Any) -> list["Frames"]:
        levels_of = lru_cache(2)(lambda index: pyramid(picture(index)))
        return [cls(levels_of, level, shape, dtype) for level in range(level_count(shape[1:]))]

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if isinstance(first, slice):
            return np.array([self[index, *rest] for index in range(self.shape[0])[first]])
        return self._levels_of(int(first))[self._level][tuple(rest)]


def channels_of(pixels: Any, is_rgb: bool, described: Sequence[Any] = ()) -> list[tuple[Any, dict[str, Any]]]:
    """For each layer that shows (H, W, C) pixels: the index of its channels, and its keywords."""
    sample = pixels[:: 1 + len(pixels) // 500, :: 1 + len(pixels) // 500]

    def limits(values: Any) -> tuple[float, float]:
        if values.dtype == np.uint8 or (is_rgb and values.dtype == np.uint16 and values.max() >= 2**14):
            return 0, np.iinfo(values.dtype).max
        low, high = np.quantile(np.nan_to_num(values.astype(np.float64)), (0, 0.9999)).tolist()
        return low, high if high > low else low + 1

    if is_rgb and pixels.shape[2] == 3:
        return [(np.s_[:], {"rgb": True, "contrast_limits": limits(sample)})]
    found, described = [], described if len(described) == pixels.shape[2] else [{}] * pixels.shape[2]
    for k, own in enumerate(described):
        usual = COLOURS[k % len(COLOURS)] if pixels.shape[2] > 1 else "#ffffff"
        colour = f"#{int(own['Color']) >> 8 & 0xFFFFFF:06x}" if "Color" in own else usual
        options = {"rgb": False, "colormap": colour, "blending": "additive", "contrast_limits": limits(sample[..., k])}
        found.append((k, options | ({"label": own["Name"]} if "Name" in own else {})))
    return found
