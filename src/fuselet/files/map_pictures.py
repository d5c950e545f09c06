"""A fusion's weight maps as pictures."""

import colorsys
import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np

from fuselet.engine.job import Result
from fuselet.files.destination import clear_partials
from fuselet.files.listing import entries
from fuselet.files.options import Options
from fuselet.files.saving import save
from fuselet.image import Image, Pixels
from fuselet.image.lazy import derived, in_memory, mapped
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array

# Every name that `save_maps` can write.
MAP_NAMES = r"(importance|decision_level\d+|weight_source\d+_(level\d+|lowpass))\.png"


def map_paths(folder: Path) -> list[Path]:
    """One that will be written, and any that an earlier job left."""
    earlier = [path for path in entries(folder) if re.fullmatch(MAP_NAMES, path.name)] if folder.is_dir() else []
    return [folder / "decision_level1.png", *earlier]


def save_maps(folder: Path, importance: bool, options: Options, results: Sequence[Result], workers: Workers) -> None:
    """In place of any that are there. A decision map mixes the sources' colours by their weights."""
    *levels, lowpass = results[0].maps
    count, stale = lowpass.shape[2], set(map_paths(folder))
    colours = np.array([colorsys.hsv_to_rgb((0.08 + index / count) % 1, 0.8, 1) for index in range(count)], np.float32)

    def write(name: str, weights: Pixels, shown: Callable[[Array], Array]) -> None:
        pixels = mapped(lambda own: np.rint(255 * np.clip(shown(own), 0, 1)).astype(np.uint8), weights)
        save(folder / f"{name}.png", [Image(pixels)], options, workers)
        stale.discard(folder / f"{name}.png")

    def write_weights(layer: str, weights: Pixels) -> None:
        for k in range(count):
            write(f"weight_source{k + 1}_{layer}", weights, itemgetter(np.s_[..., k : k + 1]))

    for number, level in enumerate(levels, 1):
        weights = derived(level.read, level.shape, level.dtype, [level]) if level.scratch else in_memory(level, workers)
        write(f"decision_level{number}", weights, lambda own: own @ colours)
        write_weights(f"level{number}", weights)
    write_weights("lowpass", lowpass)
    if importance:
        write("importance", lowpass, itemgetter(np.s_[..., :1]))
    for path in stale:
        path.unlink()
    clear_partials(folder)
