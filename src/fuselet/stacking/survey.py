"""The first pass over a stack: what is kept of each frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.thumbnail import Thumbnail, thumbnail_of
from fuselet.engine.layout import MOST_FOR_FINE_MAPS, MOST_WHOLE_CELLS, Layout
from fuselet.errors import InputError
from fuselet.fusion.methods.focus.cues import BANDS
from fuselet.fusion.methods.focus.method import Focus
from fuselet.image import Array, Image, Lazy, Pixels, Shape, Units
from fuselet.image.arrays import same_size
from fuselet.image.filters import blurred, resized, window_min
from fuselet.image.lazy import filtered, mapped, subsampled
from fuselet.image.units import zeros
from fuselet.image.windows import read_mirrored, strips
from fuselet.runtime import progress
from fuselet.runtime.threads import Workers
from fuselet.stacking import dust, hot_pixels
from fuselet.stacking.cells import measured
from fuselet.stacking.flicker import is_photograph
from fuselet.stacking.wild_values import usual_range, without_wild_values

MOST_ENTRIES = 10_000_000  # frames × cells: longer stacks are decided on larger cells
FEW_FRAMES = 3  # are measured too soon to need a progress bar
REDUCED_SIDE = 96


@dataclass(frozen=True, eq=False)
class Summary:
    """What stands for a frame once its pixels are gone."""

    extremes: Image
    """The frame with just two pixels, of its least and greatest value."""
    usual: tuple[float, float]
    """The same, but for wild values."""
    present: Array | None
    """The cells that are clear of all but the smallest gaps."""
    thumbnail: Thumbnail | None
    reduction: Array
    """The frame, much reduced and blurred, in floats; empty unless it is a photograph."""


@dataclass(frozen=True, eq=False)
class StackSurvey:
    shape: tuple[int, ...]
    """Of a frame."""
    layout: Layout
    grid: int
    """The level on whose cells the frames are chosen."""
    parts: list[slice]
    activities: Array
    """(parts, frames, 4, h, w), each in its own frame's geometry, on a scale where its usual range is 0…1."""
    colours: Array
    """(frames, C, h, w), likewise."""
    summaries: list[Summary]
    hot: Array
    specks: list[dust.Speck]

    @property
    def reduction_factor(self) -> int:
        return _reduction_factor(self.shape)


def survey_stack(read: Callable[[int], Image], count: int, align: Aligner | None, workers: Workers) -> StackSurvey:
    order = list(dict.fromkeys([count // 2, 0, count - 1, *range(count)]))
    opening = (Workers(1) if workers.is_cluster else workers).map(read, order[:3])  # a cluster shares each one's tiles
    shape, name = opening[0].pixels.shape, opening[0].name
    opening = [conformed(frame, name, shape) for frame in opening]
    is_photo, may_trail, parts = is_photograph(opening[0]), align and count > 2, parts_of(opening[0])
    hot = hot_pixels.find(opening) if may_trail else hot_pixels.NONE
    specks = dust.find(opening, workers) if may_trail and is_photo else []
    layout, grid = layout_of((shape[0], shape[1]), count * len(parts))
    activities = np.empty((len(parts), count, BANDS, *layout.cells(grid)), np.float32)
    colours = np.empty((count, shape[2], *layout.cells(grid)), np.float32)

    def summarise(index: int) -> Summary:
        frame = waiting.pop(index, None) or conformed(read(index), name, shape)
        source, ends = frame.without_gaps(), frame.range or (0, 0)
        pixels, usual = dust.cleaned(hot_pixels.patched(source.pixels, hot), specks), usual_range(source.pixels, ends)
        source = replace(
            source, pixels=pixels if usual == ends else filtered(partial(without_wild_values, usual), pixels, 1)
        )
        source = source.with_meaning(units=Units.spanning(*usual))
        for part, out in zip(parts, activities, strict=True):
            out[index], colours[index, part] = measured(channels_of(source, part), layout, grid, inner)
        extremes = np.reshape(ends, (1, 2, 1)).repeat(frame.channels, axis=2).astype(frame.dtype)
        present = None if frame.mask is None else _whole_cells(frame, layout.padded, 1 << grid)
        thumbnail = thumbnail_of(source, count) if align and not align.saved else None
        reduction = _reduced(source.pixels) if is_photo else np.empty(0)
        return Summary(
            replace(source, pixels=extremes, mask=None, statistics=None), usual, present, thumbnail, reduction
        )

    # Whole frames share the threads, so that decoding overlaps computing. On a cluster, tiles are shared.
    by_tile = isinstance(opening[0].pixels, Lazy) and (workers.is_cluster or count < workers.count)
    inner, outer = (workers, Workers(1)) if by_tile else (Workers(1), workers)
    waiting = dict(zip(order, opening, strict=False))
    del opening
    found = outer.stream(summarise, order, outer.count)
    summaries = dict(
        zip(order, progress.track(found, "measuring", count) if count > FEW_FRAMES else found, strict=True)
    )
    return StackSurvey(
        shape, layout, grid, parts, activities, colours, [summaries[k] for k in range(count)], hot, specks
    )


def layout_of(shape: Shape, planes: int) -> tuple[Layout, int]:
    """With the level on whose cells so many frames, of all parts together, are chosen."""
    pixels = shape[0] * shape[1]
    grid = 2 if pixels <= MOST_FOR_FINE_MAPS else 3
    while pixels >> 2 * grid > min(MOST_ENTRIES // planes, MOST_WHOLE_CELLS):
        grid += 1
    return Layout(shape, grid + 2, Focus().filters, by_maps=True), grid


def parts_of(frame: Image) -> list[slice]:
    """The channels that are stacked together. Those that are not RGB may each be sharp at another depth."""
    is_rgb = frame.channels == 3 and frame.meaning.rgb
    return [slice(0, 3)] if is_rgb else [slice(channel, channel + 1) for channel in range(frame.channels)]


def channels_of(source: Image, part: slice) -> Image:
    if part.stop - part.start == source.channels:
        return source
    return replace(source, pixels=mapped(lambda own: own[..., part], source.pixels)).with_meaning(luminance=(1.0,))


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
        whole[strip.slices] = present.reshape(strip.shape[0], cell, strip.shape[1], -1).mean(axis=(1, 3)) > 0.75
    return window_min(whole, 3)
