"""Whether a job's sources are read whole or by window, decided from their headers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fuselet.engine.layout import MOST_WHOLE_CELLS
from fuselet.image import Image, Stored
from fuselet.image.stored import all_loaded
from fuselet.runtime.limits import parse_memory, require_memory, usable_memory
from fuselet.runtime.threads import Workers

PROGRAM_BYTES = 250 << 20
WORKING_BYTES = 6  # per pixel and source, for low-pass images and maps


class Footprint(NamedTuple):
    """What a job holds besides its sources."""

    working: int = WORKING_BYTES
    copies: int = 0
    """Of each source that is read whole."""
    sums: int = 0
    """Further bytes, if any is."""
    at_once: int | None = None
    """How many sources it holds, if not all."""


def planned(images: Sequence[Image], footprint: Footprint, workers: Workers, memory: str | int | None) -> list[Image]:
    """With those marked that are to go by window."""
    if not must_use_windows(images[: footprint.at_once], footprint, workers, memory):
        return list(images)
    # If only the copies do not fit, the files are read whole, since windows can need a further codec.
    from_files = not footprint.copies or must_use_windows(images, footprint._replace(copies=0), workers, memory)
    is_held = footprint.at_once is None and not workers.is_cluster

    def marked(stored: Stored) -> Stored:
        windows = stored.decode_window if from_files else None
        return replace(stored, decode_window=windows, by_window=is_held or windows is not None)

    return [replace(image, pixels=marked(image.pixels)) for image in images]


def must_use_windows(images: Sequence[Image], footprint: Footprint, workers: Workers, memory: str | int | None) -> bool:
    """Refuses what cannot fit even so."""
    room = usable_memory() if memory is None else min(parse_memory(memory) - PROGRAM_BYTES, usable_memory())
    largest = max(images, key=lambda image: image.bytes)
    # Maps are held at a level that has no more cells than those of a picture of this size.
    working = sum(footprint.working * min(math.prod(image.shape), 16 * MOST_WHOLE_CELLS) for image in images)
    held = (1 + footprint.copies) * sum(image.bytes for image in images)
    windowed = workers.is_cluster or working + footprint.sums + largest.bytes + held > room
    whole = [image.bytes for image in images if not (windowed and image.pixels.decode_window)]
    needed = PROGRAM_BYTES + working + sum(whole) + (max(whole) + footprint.sums if whole else 0)
    what = f"{largest.name}, of {largest.shape[1]}×{largest.shape[0]} pixels, is too large: the job"
    require_memory(needed, PROGRAM_BYTES + room, what)
    return windowed


def load_whole(images: Sequence[Image], workers: int | None) -> list[Image]:
    with Workers(workers) as pool:
        whole = [replace(image, pixels=replace(image.pixels, decode_window=None)) for image in images]
        must_use_windows(whole, Footprint(), pool, None)
        return all_loaded(whole, pool)
