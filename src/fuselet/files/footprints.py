"""What each stage of each job holds, in bytes. `benchmarks/run.py --only budgets` sets these beside measured peaks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.alignment.thumbnail import pixels_allowed
from fuselet.engine.job import Job
from fuselet.formats.segments import KEPT_BYTES
from fuselet.formats.writing import PNG, TIFF, WEBP, ZARR, format_of
from fuselet.fusion.job import FusionJob
from fuselet.fusion.methods.focus.cues import BANDS
from fuselet.fusion.methods.halos import MOST_CELLS
from fuselet.image import Image, Stored
from fuselet.image.gaps import FADE
from fuselet.image.lazy import DERIVED_TILE, TILE
from fuselet.image.volume import Volume
from fuselet.rules.coherent import CauchyBP
from fuselet.rules.hill_bull import BeliefPropagation
from fuselet.rules.selection import Max
from fuselet.rules.wan import Cauchy
from fuselet.stacking.aligned import HELD_BYTES
from fuselet.stacking.flicker import is_photograph
from fuselet.stacking.job import FIXED_POINT, StackJob
from fuselet.stacking.merge import MOST_FOR_FINEST
from fuselet.stacking.survey import layout_of, parts_of

PROGRAM_BYTES = 235 << 20  # Python, the libraries and the compiled kernels
LATER_BYTES = 60 << 20  # of those, what is loaded after the plan is made
GEO_BYTES = 60 << 20  # GDAL
CODEC_BYTES = 40 << 20  # FFmpeg
CODEC_FRAMES = 70  # bytes a pixel, for the frames that a video's encoder looks ahead to and refers to
FLOAT = 4
THUMBNAIL = 3  # bytes a pixel, over all its levels
# For each pixel and source of a tile.
RULE_FLOATS: dict[type, int] = {Max: 12, BeliefPropagation: 13, Cauchy: 18, CauchyBP: 24}


def footprint(
    job: Job, time_points: Sequence[Sequence[Image]], output: Path, depth: int | None, by_window: bool, threads: int
) -> int:
    """The peak of the whole process. `depth` is the output's, in bits."""
    images = time_points[0]
    stages = _stack if isinstance(job, StackJob) else _fusion if isinstance(job, FusionJob) else _pansharpening
    program = PROGRAM_BYTES + GEO_BYTES * any(image.geometry.place for image in images)
    result = _result_bytes(images, depth)
    writing = _writing(output, images, result) + 3 * result * len(time_points) * (len(time_points) > 1)
    cache = KEPT_BYTES * (by_window and any(image.pixels.decode_window for image in images))
    return int(program + cache + stages(job, images, by_window, threads, writing))


def video_footprint(job: FusionJob, frames: Sequence[Image], threads: int) -> int:
    """Frames are always whole. One is read ahead and one is being written, and decoders keep their references."""
    queued = (
        10 * sum(frame.bytes for frame in frames)
        + CODEC_FRAMES * math.prod(_largest(frames).shape) * frames[0].dtype.itemsize
    )
    return int(PROGRAM_BYTES + CODEC_BYTES + queued + _fusion(job, frames, False, threads, 0))


def volume_footprint(volumes: Sequence[Volume], threads: int) -> int:
    """Volumes are whole, as are the slices' beliefs and messages, which have a twelfth as many values each."""
    largest = max(own.bytes for own in volumes)
    slices = 40 * threads * len(volumes) * FLOAT * max(math.prod(own.grid.shape) for own in volumes)
    return PROGRAM_BYTES + sum(own.bytes for own in volumes) + largest * (len(volumes) + 6) // 6 + slices


def align_footprint(images: Sequence[Image], threads: int) -> int:
    """Each thread has a picture as decoded, without gaps, aligned and encoded, and its mask."""
    each = 4 * _result_bytes(images) + 6 * math.prod(_largest(images).shape)
    return PROGRAM_BYTES + GEO_BYTES + _aligning(images, threads) + threads * each


def scratch_bytes(job: Job, images: Sequence[Image]) -> int:
    """The least that going by window puts on the disk."""
    decoded = sum(image.bytes for image in images if image.pixels.tile)
    return decoded + 2 * sum(image.bytes for image in images[1:]) * bool(isinstance(job, FusionJob) and job.align)


def _fusion(job: Any, images: Sequence[Image], by_window: bool, threads: int, writing: int) -> float:
    count, shape, channels = len(images), _largest(images).shape, _channels(images)
    layout, rule = job.layout(shape), job.method.rule
    plane = FLOAT * math.prod(layout.cells(layout.grid))  # a map; a plane's low-pass images come to 5.4 of them
    # Luminance; each source's difference from the base in every channel; the plan's maps; and the result's change.
    planning = plane * (count * (5.4 if rule else 12) + 5.4 * channels * (count - 0.5) + 5 * channels + 4)
    blending = planning - (0 if rule else 9 * plane * count)
    planning += 0 if rule else 6 * FLOAT * count * min(MOST_CELLS, plane // FLOAT)  # the sources' slopes
    margin = 8 + 2 * ((rule.reach or 0) if rule else 0)
    rows, columns = (side + margin for side in layout.tiles(layout.stages[0], rule.reach if rule else 0)[-1].shape)
    each = RULE_FLOATS.get(type(rule), 50) if rule else 4
    tiles = threads * FLOAT * (rows * columns << 2 * layout.grid) * (count * each + 4 * channels)
    gaps = threads * FLOAT * 10 * channels * math.prod(side + 4 * FADE for side in DERIVED_TILE)
    aligning = gaps + _aligning(images, threads) * bool(job.align)
    peak = tiles + max(planning, blending + writing) + gaps * bool(job.align)
    if by_window:
        return max(_decoding(images, threads), aligning + 8 * plane * count, peak)
    # Each source may be held as decoded, in floats for display, aligned, with its gaps filled, and without ghosts.
    held = sum(4 * image.bytes + FLOAT * math.prod(image.shape) for image in images) + 2 * _result_bytes(images)
    return held + max(aligning, peak + 2 * count * math.prod(shape) * job.keep_maps)


def _stack(job: Any, frames: Sequence[Image], by_window: bool, threads: int, writing: int) -> float:
    count, frame, pixels = len(frames), _largest(frames), math.prod(frames[0].shape)
    parts = len(parts_of(frame))
    layout, grid = layout_of(frame.shape, count * parts)
    entries = FLOAT * count * math.prod(layout.cells(grid))  # a map for each frame
    maps = entries * (BANDS * parts + frame.channels)
    thumbnail = THUMBNAIL * min(pixels, pixels_allowed(count)) * bool(job.align)
    held = count * frame.bytes * (count * frame.bytes <= HELD_BYTES and not by_window)
    # In each thread: a frame's low-pass images and activities, its thumbnail as it is made, and a tile.
    measuring = min(threads, count) * (FLOAT * 14 * math.prod(layout.cells(layout.grid)) + 8 * thumbnail + (12 << 20))
    reading = (
        _decoding(frames, threads)
        if by_window
        else (2 * threads + 2) * frame.bytes * (not held) + threads * frame.bytes
    )
    surveying = maps + count * thumbnail + measuring + reading
    choosing = maps + entries * (11 + 2 * parts) + FLOAT * math.prod(layout.cells(grid)) * 40 + threads * (20 << 20)
    # For each pixel: the mix, the subbands with their weights, and the range of measured values.
    each = frame.channels * (
        2 if frame.dtype == np.uint8 and count <= FIXED_POINT / 2 else max(frame.dtype.itemsize, FLOAT)
    ) + FLOAT * parts * (1.4 if pixels > MOST_FOR_FINEST else 5.9)
    each += 2 * frame.bytes / pixels * (not is_photograph(frame)) + FLOAT * (parts + 3) * frame.meaning.has_alpha
    tiles = threads * min(pixels, 1.6 * math.prod(TILE)) * (40 + each / parts)
    sums = 0 if held or by_window else each * pixels + 4 * frame.bytes
    merging = (
        2 * parts * entries
        + sums
        + held * bool(job.align)
        + max(writing - sums, 0)
        + tiles
        + 40 * pixels * bool(job.retouch)
    )
    fusing = _fusion(replace(job.fusion, align=job.align), frames, by_window, threads, writing) if job.fusion else 0
    return held + max(surveying, choosing + count * thumbnail, 3 * entries + fusing if job.fusion else merging)


def _pansharpening(_job: Any, images: Sequence[Image], by_window: bool, threads: int, writing: int) -> float:
    tiles = threads * FLOAT * math.prod(TILE) * (16 + 4 * _channels(images))
    if by_window:
        return max(_decoding(images, threads), tiles + writing)
    return 4 * sum(image.bytes for image in images) + tiles + writing


def _aligning(images: Sequence[Image], threads: int) -> int:
    pixels = min(math.prod(_largest(images).shape), pixels_allowed(len(images)))
    return THUMBNAIL * pixels * (len(images) + 8 * threads)


def _decoding(images: Sequence[Image], threads: int) -> int:
    """Into the scratch file. A decoder holds its input, its output and a turned or converted copy."""

    def at_once(stored: Stored) -> int:
        return 2 * math.prod(stored.tile or TILE) * stored.shape[2] * stored.dtype.itemsize

    return min(threads, len(images)) * max(at_once(image.pixels) for image in images)


def _writing(output: Path, images: Sequence[Image], result: int) -> int:
    kind, (height, width) = format_of(output), _largest(images).shape
    if kind not in (PNG, TIFF, ZARR):  # Pillow takes the picture whole, at four bytes a pixel
        return height * width * (_channels(images) + (28 if kind is WEBP else 4))
    bands = 4 * min(TILE[0], height) * result // height
    return bands + result * (kind is TIFF and bool(images[0].tags.stack_format))


def _result_bytes(images: Sequence[Image], depth: int | None = None) -> int:
    sample = max((depth or 0) // 8, *(image.dtype.itemsize for image in images))
    return math.prod(_largest(images).shape) * _channels(images) * sample


def _largest(images: Sequence[Image]) -> Image:
    return max(images, key=lambda image: math.prod(image.shape))


def _channels(images: Sequence[Image]) -> int:
    return max(image.channels for image in images)
