"""From files to the pictures that jobs take, and the metadata that their result inherits."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fuselet.errors import InputError
from fuselet.files.listing import Paths, as_paths, expand
from fuselet.formats.frame import Frame, Metadata, Raster
from fuselet.formats.reading import open_frames, open_together
from fuselet.formats.tags import colour_space
from fuselet.jobs.pictures import Picture, as_picture, scanned
from fuselet.pipeline.layout import MOST_WHOLE_CELLS
from fuselet.runtime.limits import parse_memory, require_memory, usable_memory
from fuselet.runtime.threads import Workers

PROGRAM_BYTES = 250 << 20
WORKING_BYTES = 6  # per pixel and source, for low-pass images and maps

logger = logging.getLogger(__name__)


def source_paths(given: Paths) -> list[Path]:
    """The files meant. An earlier output that a folder or wildcard picks up beside real sources is left out."""
    paths, named = expand(given), set(as_paths(given))
    outputs = [path for path in paths if open_frames(path)[0].metadata.is_output]
    if len(outputs) == len(paths):
        return paths
    for path in outputs:
        logger.warning(
            "%s is an earlier output of fuselet, and is %s", path, "used as a source" if path in named else "left out"
        )
    return [path for path in paths if path in named or path not in outputs]


def decode(frame: Frame) -> Picture:
    pixels, mask = frame.decode()
    picture = as_picture(Picture(pixels, frame.name, frame.rgb, mask), frame.name)
    return replace(picture, has_alpha=True) if mask is not None and mask.dtype != bool else picture


def open_lazily(frame: Frame, workers: Workers) -> Picture:
    """By window if the file allows it."""
    return decode(frame) if frame.window is None else scanned(frame.window, frame.shape, frame.name, frame.rgb, workers)


def must_use_windows(
    frames: Sequence[Frame],
    workers: Workers,
    memory: str | int | None,
    working_bytes: int = WORKING_BYTES,
    sums: int = 0,
    copies: int = 0,
) -> bool:
    """Whether frames that are needed at once are best read by window. Refuses, from their headers, what cannot fit.

    For frames that are read whole, the job needs `sums` further bytes, and may make this many `copies` of each.
    """
    room = usable_memory() if memory is None else min(parse_memory(memory) - PROGRAM_BYTES, usable_memory())
    largest = max(frames, key=lambda frame: frame.bytes)
    # Maps are held at a level that has no more cells than those of a picture of this size.
    working = sum(working_bytes * min(frame.shape[0] * frame.shape[1], 16 * MOST_WHOLE_CELLS) for frame in frames)
    held = (1 + copies) * sum(frame.bytes for frame in frames)
    windowed = workers.is_cluster or working + sums + largest.bytes + held > room
    whole = [frame.bytes for frame in frames if not (windowed and frame.window)]
    what = f"{largest.name}, of {largest.shape[1]}×{largest.shape[0]} pixels, is too large: the job"
    require_memory(
        PROGRAM_BYTES + working + sum(whole) + (max(whole) + sums if whole else 0), PROGRAM_BYTES + room, what
    )
    return windowed


def load(
    frames: Sequence[Frame],
    workers: Workers,
    memory: str | int | None = None,
    working_bytes: int = WORKING_BYTES,
    copies: int = 0,
) -> list[Picture]:
    """Arrays if there is room for them and the job's `copies` of them, and otherwise pictures read by window."""
    if not must_use_windows(frames, workers, memory, working_bytes, 0, copies):
        return workers.map(decode, frames)
    if not workers.is_cluster:
        from_files = must_use_windows(frames, workers, memory, working_bytes)  # which can need a further codec
        frames = [frame if from_files and frame.window else _held_by_window(frame) for frame in frames]
    return [open_lazily(frame, workers) for frame in frames]


def _held_by_window(frame: Frame) -> Frame:
    """It is decoded whole, but whatever is made from it is then made a window at a time."""
    pixels, mask = frame.decode()
    return replace(
        frame, window=lambda window: Raster(pixels[window.slices], None if mask is None else mask[window.slices])
    )


def load_whole(frames: Sequence[Frame], workers: int | None) -> list[Picture]:
    with Workers(workers) as pool:
        return load([replace(frame, window=None) for frame in frames], pool)


def load_paths(paths: Sequence[Path], workers: int | None) -> list[Picture]:
    return load_whole(open_together(paths), workers)


def inherited(frames: Sequence[Frame], grey: Sequence[bool], channels: int) -> Metadata:
    """That of the first colour frame, once the others are known to mean the same by their values."""
    colour = [frame for frame, is_grey in zip(frames, grey, strict=True) if not is_grey]
    for frame in colour[1:]:
        if colour_space(frame.metadata.profile) != colour_space(colour[0].metadata.profile):
            raise InputError(f"{frame.name} and {colour[0].name} have different colour profiles; convert them to one")
    metadata = (colour or frames)[0].metadata
    if metadata.profile[16:20] != (b"GRAY" if channels == 1 else b"RGB "):
        metadata = replace(metadata, profile=b"")
    return replace(
        metadata, geo=metadata.geo or next((frame.metadata.geo for frame in frames if frame.metadata.geo), None)
    )


def require_same_calibration(frames: Sequence[Frame]) -> None:
    def calibration(frame: Frame) -> set[tuple[float, float]]:
        geo = frame.metadata.geo
        return set(zip(geo.bands["scales"], geo.bands["offsets"], strict=True)) if geo else {(1, 0)}

    for frame in frames[1:]:
        if calibration(frame) != calibration(frames[0]):
            raise InputError(f"{frame.name} and {frames[0].name} have different scales or offsets; unscale them first")
