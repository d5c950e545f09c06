"""A fusion's weight maps as pictures."""

import colorsys
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fuselet.engine.maps import Maps
from fuselet.files.listing import entries
from fuselet.runtime.types import Array

# Every name that `map_pictures` can give.
MAP_NAMES = r"(importance|decision_level\d+|weight_source\d+_(level\d+|lowpass))\.png"


def map_paths(folder: Path) -> list[Path]:
    """One that will be written, and any that an earlier job left."""
    earlier = [path for path in entries(folder) if re.fullmatch(MAP_NAMES, path.name)] if folder.is_dir() else []
    return [folder / "decision_level1.png", *earlier]


def map_pictures(maps: Maps, importance: bool) -> Iterator[tuple[str, Array]]:
    """File names and 8-bit pictures. A decision map mixes the sources' colours by their weights."""
    count = len(maps.lowpass)
    colours = np.array([colorsys.hsv_to_rgb((0.08 + index / count) % 1, 0.8, 1) for index in range(count)], np.float32)
    layers = {f"level{number}": weights for number, weights in enumerate(maps.weights, 1)}
    for layer, weights in layers.items():
        yield f"decision_{layer}.png", _bytes(np.tensordot(weights, colours, (0, 0)))
    for layer, weights in (layers | {"lowpass": maps.lowpass}).items():
        for number, weight in enumerate(weights, 1):
            yield f"weight_source{number}_{layer}.png", _bytes(weight)
    if importance:
        yield "importance.png", _bytes(maps.lowpass[0])


def _bytes(values: Array) -> Array:
    return np.rint(255 * np.clip(values, 0, 1)).astype(np.uint8)
