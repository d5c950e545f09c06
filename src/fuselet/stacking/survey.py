"""The first pass over a stack: what is kept of each frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.thumbnail import Thumbnail, thumbnail_of
from fuselet.engine.layout import Layout
from fuselet.engine.planes import source_planes
from fuselet.errors import InputError
from fuselet.fusion.methods.focus import SHARES, Focus
from fuselet.image import Array, Image, Lazy, Pixels, Shape
from fuselet.image.arrays import same_size
from fuselet.image.filters import blurred, resized, window_min
from fuselet.image.lazy import mapped, subsampled
from fuselet.image.units import zeros
from fuselet.image.windows import read_mirrored, strips
from fuselet.runtime import progress
from fuselet.runtime.threads import Workers
from fuselet.stacking import hot_pixels
from fuselet.stacking.flicker import is_photograph

MOST_ENTRIES = 16_000_000  # frames × cells: longer stacks are decided on larger cells
FEW_FRAMES = 3  # are measured too soon to need a progress bar
REDUCED_SIDE = 96


@dataclass(frozen=True, eq=False)
class Summary:
    """What stands for a frame once its pixels are gone."""

    extremes: Image
    """The frame with just two pixels, of its least and greatest value."""
    present: Array | None
    """The cells that have no gap."""
    thumbnail: Thumbnail | None
    reduction: Array
    """The frame, much reduced and blurred, in floats; empty unless it is a photograph."""


@dataclass(frozen=True, eq=False)
class StackSurvey:
    shape: tuple[int, ...]
    """Of a frame."""
    cell: int
    """Its side in pixels."""
    sharpness: Array
    """(frames, h, w), each in its own frame's geometry, on a scale where that frame's range is 0…1."""
    brightness: Array
    summaries: list[Summary]
    hot: Array

    @property
    def reduction_factor(self) -> int:
        return _reduction_factor(self.shape)


def survey_stack(
    read: Callable[[int], Image], count: int, focus: Focus, align: Aligner | None, workers: Workers
) -> StackSurvey:
    order = list(dict.fromkeys([count // 2, 0, count - 1, *range(count)]))
    opening = workers.map(read, order[:3])
    shape, name = opening[0].pixels.shape, opening[0].name
    opening = [conformed(frame, name, shape) for frame in opening]
    hot = hot_pixels.find(opening) if align and count > 2 else hot_pixels.NONE
    is_photo = is_photograph(opening[0])
    layout, grid = layout_of((shape[0], shape[1]), count, focus)
    sharpness, brightness = (np.empty((count, *layout.cells(grid)), np.float32) for _ in range(2))

    def summarise(index: int) -> Summary:
        frame = waiting.pop(index, None) or conformed(read(index), name, shape)
        source = frame.without_gaps()
        source = replace(source, pixels=hot_pixels.patched(source.pixels, hot))
        planes = source_planes(layout, [source])
        found = planes.survey(inner)
        sharpness[index], brightness[index] = focus.sharpness(found, grid)[0], found.picture(grid)[0]
        extremes = np.reshape(frame.range or (0, 0), (1, 2, 1)).repeat(frame.channels, axis=2).astype(frame.dtype)
        present = None if frame.mask is None else _whole_cells(frame, layout.padded, 1 << grid)
        thumbnail = thumbnail_of(source, count) if align and not align.saved else None
        reduction = _reduced(source.pixels) if is_photo else np.empty(0)
        return Summary(replace(source, pixels=extremes, mask=None, statistics=None), present, thumbnail, reduction)

    # Whole frames share the threads, so that decoding overlaps computing. On a cluster, tiles are shared.
    by_tile = isinstance(opening[0].pixels, Lazy) and (workers.is_cluster or count < workers.count)
    inner, outer = (workers, Workers(1)) if by_tile else (Workers(1), workers)
    waiting = dict(zip(order, opening, strict=False))
    del opening
    found = outer.stream(summarise, order, outer.count)
    summaries = dict(
        zip(order, progress.track(found, "measuring", count) if count > FEW_FRAMES else found, strict=True)
    )
    return StackSurvey(shape, 1 << grid, sharpness, brightness, [summaries[index] for index in range(count)], hot)


def layout_of(shape: Shape, count: int, focus: Focus) -> tuple[Layout, int]:
    """With the level on whose cells the frames are chosen."""
    grid = Layout(shape, len(SHARES), focus.filters).grid
    while count * shape[0] * shape[1] >> 2 * grid > MOST_ENTRIES:
        grid += 1
    return Layout(shape, max(grid, len(SHARES)), focus.filters), grid


def _reduced(pixels: Pixels) -> Array:
    """A small, blurred copy, for comparing exposures."""
    (height, width, _), factor = pixels.shape, _reduction_factor(pixels.shape)
    sample = subsampled(pixels, max(factor // 4, 1)).astype(np.float32)
    # Blur keeps the mean of light, not of gamma-coded values, which 8-bit ones nearly always are.
    gamma = np.float32(2.2 if pixels.dtype == np.uint8 else 1)
    light = resized(np.moveaxis(sample**gamma, 2, 0), (max(height // factor, 1), max(width // factor, 1)))
    return np.ascontiguousarray(np.moveaxis(np.maximum(blurred(light, 2), 0) ** (1 / gamma), 0, 2))


def _reduction_factor(shape: tuple[int, ...]) -> int:
    return max(max(shape[:2]) // REDUCED_SIDE, 1)


def conformed(frame: Image, name: str, shape: tuple[int, ...]) -> Image:
    """With the channels of the middle frame, which has this name and shape."""
    same_size([Image(zeros(shape, bool), name=name), frame])
    channels = shape[2]
    if frame.channels == channels:
        return frame
    if not frame.is_grey or channels not in (1, 3):
        raise InputError(
            f"{frame.name} has {frame.channels} channels, but {name} has {channels}; a stack's frames must match"
        )
    mask = None if frame.mask is None else mapped(lambda own: own[..., :1], frame.mask)
    return replace(frame, pixels=mapped(lambda own: own[..., :1].repeat(channels, axis=2), frame.pixels), mask=mask)


def _whole_cells(frame: Image, padded: Shape, cell: int) -> Array:
    whole = np.empty((padded[0] // cell, padded[1] // cell), np.uint8)
    for strip in strips(whole.shape, (1 << 20) // cell**2):
        present = read_mirrored(frame.mask, strip.finer(cell)) > 0
        whole[strip.slices] = present.reshape(strip.shape[0], cell, strip.shape[1], -1).all(axis=(1, 3))
    return window_min(whole, 3)
