"""Which of a folder's frames make a stack: a range of them, or each run that was shot together."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL.ExifTags import Base as Tag

from fuselet.alignment.order import unlikeness
from fuselet.alignment.thumbnail import thumbnail_of
from fuselet.errors import InputError
from fuselet.files.batch import Openers, require_folders
from fuselet.files.listing import entries, grouped, open_sources, pictures_in, without_outputs
from fuselet.formats.microscope_sets import assembled
from fuselet.formats.reading import open_all
from fuselet.image import Image
from fuselet.image.stored import loaded

PAUSE = 3  # times the usual wait between frames
CLOCK = 2  # seconds: EXIF's rounding, at both ends
JUMP = 2  # times the change between the frames on either side

logger = logging.getLogger(__name__)


def picked(images: list[Image], frames: slice | None) -> list[Image]:
    """Of each stage position and time point."""
    if frames is None:
        return images
    if not isinstance(frames, slice):
        raise InputError(f"frames must be a slice, such as slice(3, 120), not {frames!r}")
    stacks, step = [own for place in grouped(images, "position") for own in grouped(place, "time")], frames.step or 1
    for stack in stacks:
        if not stack[frames] or (frames.stop or 0) > len(stack):
            raise InputError(f"the frames asked for are not among the {len(stack)} of {stack[0].tags.path} and on")
    return [
        replace(own, geometry=replace(own.geometry, z_step=own.geometry.z_step and own.geometry.z_step * abs(step)))
        for stack in stacks
        for own in stack[frames]
    ]


def shot_together(images: list[Image]) -> list[list[Image]]:
    """A run ends where there is a pause, and the picture jumps too. A pause alone may be a change of battery."""
    times = [time for image in images if (time := _time_of(image)) is not None]
    if len(times) < max(len(images), 3):
        return [images]
    waits = np.abs(np.diff(times))
    pauses = (np.flatnonzero(waits > PAUSE * np.quantile(waits, 0.4) + CLOCK) + 1).tolist()
    breaks = [0, *(k for k in pauses if _jumps(images[max(k - 2, 0) : k], images[k : k + 2])), len(images)]
    runs = [images[start:stop] for start, stop in pairwise(breaks)]
    if all(len(run) == 1 for run in runs):
        return [images]
    for (lone,) in (run for run in runs if len(run) == 1):
        logger.warning("%s was shot by itself, and is left out", lone.name)
    return [run for run in runs if run[1:]]


def _jumps(before: Sequence[Image], after: Sequence[Image]) -> bool:
    if before[-1].shape != after[0].shape:
        return True
    thumbnails = [thumbnail_of(loaded(image).without_gaps()) for image in (*before, *after)]
    changes = [unlikeness(*pair) for pair in pairwise(thumbnails)]
    across = changes.pop(len(before) - 1)
    return across > JUMP * min(changes, default=0)


def _time_of(image: Image) -> float | None:
    with suppress(KeyError, ValueError, AttributeError):
        text = image.tags.exif[Tag.ExifOffset][Tag.DateTimeOriginal].data[:19].decode()
        return (datetime.strptime(text, "%Y:%m:%d %H:%M:%S") - datetime.min).total_seconds()
    return None


def stacks_in(given: list[Path], destination: Path) -> Openers:
    if all(path.is_file() for path in given) and grouped(frames := open_sources(given), "position")[1:]:
        return {given[0].stem.removesuffix(".ome"): lambda: frames}
    require_folders(given, destination, 1)
    inner = [path for path in entries(given[0]) if path.is_dir() and path.resolve() != destination.resolve()]
    loose = [] if given[1:] else open_all(pictures_in(given[0]))
    if not all(image.tags.is_output for image in loose):  # earlier results beside the stacks' folders are not frames
        name, runs = given[0].resolve().name, shot_together(without_outputs(loose))
        return {f"{name}_{run[0].tags.path.stem}" if runs[1:] else name: partial(assembled, run) for run in runs}
    folders = given if given[1:] else inner or given
    folders = [folder for folder in folders if folder.resolve() != destination.resolve()] or folders
    openers: Openers = {folder.resolve().name: partial(open_sources, folder) for folder in folders}
    if len(openers) < len(folders):
        raise InputError("two of the folders have the same name, and their results would too; rename one")
    return openers
