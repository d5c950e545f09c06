"""From files to the pictures that jobs take, and the metadata that their result inherits."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fuselet.errors import InputError
from fuselet.files.listing import Paths, as_paths, expand
from fuselet.formats.frame import Frame, Metadata
from fuselet.formats.reading import open_frames, open_together
from fuselet.formats.tags import colour_space
from fuselet.jobs.pictures import Picture, as_picture
from fuselet.runtime.limits import require_memory, usable_memory
from fuselet.runtime.threads import Workers

WORKING_BYTES = 12  # per pixel and source, for low-pass images and maps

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


def require_room(frames: Sequence[Frame], working_bytes: int = WORKING_BYTES) -> None:
    """Refuse, from their headers, frames that cannot be held at once beside a result."""
    largest = max(frames, key=lambda frame: frame.bytes)
    needed = largest.bytes + sum(frame.bytes + working_bytes * frame.shape[0] * frame.shape[1] for frame in frames)
    require_memory(
        needed,
        usable_memory(),
        f"{largest.name}, of {largest.shape[1]}×{largest.shape[0]} pixels, is too large: the job",
    )


def load(frames: Sequence[Frame], workers: int | None) -> list[Picture]:
    require_room(frames)
    with Workers(workers) as pool:
        return pool.map(decode, frames)


def load_paths(paths: Sequence[Path], workers: int | None) -> list[Picture]:
    return load(open_together(paths), workers)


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
