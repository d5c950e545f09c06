"""The first pass over a stack: what is kept of each frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fuselet.alignment.registration import Thumbnail
from fuselet.errors import InputError
from fuselet.jobs.aligning import thumbnail_of
from fuselet.jobs.pictures import Picture, require_same_size
from fuselet.jobs.sources import in_common_units
from fuselet.jobs.stacks import hot_pixels
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.planes import source_planes
from fuselet.rules.focus import SHARES, Focus
from fuselet.rules.maps import blurred, resized, window_min
from fuselet.runtime import progress
from fuselet.runtime.lazy import Lazy, Pixels, mapped, subsampled
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Shape, read_mirrored, strips

MOST_ENTRIES = 16_000_000  # frames × cells: longer stacks are decided on larger cells
MOST_THUMBNAIL_PIXELS = 160_000_000  # in all
FEW_FRAMES = 3  # are measured too soon to need a progress bar
SWATCH_SIDE = 96
SIGNATURE = (8, 8)


@dataclass(frozen=True, eq=False)
class Digest:
    """What stands for a frame once its pixels are gone."""

    extremes: Picture
    """Two pixels, of its least and greatest value."""
    present: Array | None
    """The cells that have no gap."""
    is_grey: bool
    thumbnail: Thumbnail | None
    swatch: Array
    """The frame, much reduced and blurred, in floats."""


@dataclass(frozen=True, eq=False)
class StackSurvey:
    shape: tuple[int, ...]
    """Of a frame."""
    cell: int
    """Its side in pixels."""
    sharpness: Array
    """(frames, h, w), each in its own frame's geometry, on a scale where that frame's range is 0…1."""
    brightness: Array
    digests: list[Digest]
    hot: Array

    @property
    def swatch_factor(self) -> int:
        return _swatch_factor(self.shape)

    @property
    def signatures(self) -> Array:
        """Where each frame is sharp."""
        return np.log(resized(self.sharpness, SIGNATURE) + 1e-4).reshape(len(self.sharpness), -1)


def survey_stack(read: Callable[[int], Picture], count: int, rule: Focus, align: bool, workers: Workers) -> StackSurvey:
    order = list(dict.fromkeys([count // 2, 0, count - 1, *range(count)]))
    opening = workers.map(read, order[:3])
    shape, name = opening[0].pixels.shape, opening[0].name
    opening = [conformed(frame, shape, name) for frame in opening]
    hot = hot_pixels.find(opening) if align and count > 2 else hot_pixels.NONE
    grid = Layout((shape[0], shape[1]), len(SHARES), rule.filters).grid
    while count * shape[0] * shape[1] >> 2 * grid > MOST_ENTRIES:
        grid += 1
    layout = Layout((shape[0], shape[1]), max(grid, len(SHARES)), rule.filters)
    sharpness, brightness = (np.empty((count, *layout.cells(grid)), np.float32) for _ in range(2))

    def digest(index: int) -> Digest:
        frame = waiting.pop(index, None) or conformed(read(index), shape, name)
        (source,) = in_common_units([frame]).sources
        source = replace(source, pixels=hot_pixels.patched(source.pixels, hot))
        planes = source_planes(layout, [source])
        found = planes.survey(inner, rule)
        sharpness[index], brightness[index] = rule.sharpness(found, grid)[0], found.picture(grid)[0]
        extremes = np.array([frame.range or (0, 0)]).astype(frame.pixels.dtype)
        return Digest(
            Picture(extremes, frame.name, frame.rgb, has_alpha=frame.has_alpha),
            None if frame.mask is None else _whole_cells(frame, layout.padded, 1 << grid),
            not source.is_colour,
            thumbnail_of(source, MOST_THUMBNAIL_PIXELS // count) if align else None,
            _swatch(source.pixels) if align else np.empty(0),
        )

    # Whole frames share the threads, so that decoding overlaps computing. Of frames read by window, tiles do.
    inner, outer = (workers, Workers(1)) if isinstance(opening[0].pixels, Lazy) else (Workers(1), workers)
    waiting = dict(zip(order, opening, strict=False))
    del opening
    found = outer.stream(digest, order, outer.count)
    digests = dict(zip(order, progress.track(found, "measuring", count) if count > FEW_FRAMES else found, strict=True))
    return StackSurvey(shape, 1 << grid, sharpness, brightness, [digests[index] for index in range(count)], hot)


def _swatch(pixels: Pixels) -> Array:
    """A small, blurred copy, for comparing exposures."""
    (height, width, _), factor = pixels.shape, _swatch_factor(pixels.shape)
    sample = subsampled(pixels, max(factor // 4, 1)).astype(np.float32)
    # Blur keeps the mean of light, not of gamma-coded values, which 8-bit ones nearly always are.
    gamma = np.float32(2.2 if pixels.dtype == np.uint8 else 1)
    light = resized(np.moveaxis(sample**gamma, 2, 0), (max(height // factor, 1), max(width // factor, 1)))
    return np.ascontiguousarray(np.moveaxis(np.maximum(blurred(light, 2), 0) ** (1 / gamma), 0, 2))


def _swatch_factor(shape: tuple[int, ...]) -> int:
    return max(max(shape[:2]) // SWATCH_SIDE, 1)


def conformed(frame: Picture, shape: tuple[int, ...], name: str) -> Picture:
    """With the channels of the middle frame, which has this shape and name."""
    require_same_size(frame.name, frame.shape, name, (shape[0], shape[1]))
    channels = (*shape, 1)[2]
    if frame.channels == channels:
        return frame
    if not frame.is_grey or channels not in (1, 3):
        raise InputError(
            f"{frame.name} has {frame.channels} channels, but {name} has {channels}; a stack's frames must match"
        )
    mask = None if frame.mask is None else mapped(lambda own: own[..., :1], frame.mask)
    return replace(frame, pixels=mapped(lambda own: own[..., :1].repeat(channels, axis=2), frame.pixels), mask=mask)


def _whole_cells(frame: Picture, padded: Shape, cell: int) -> Array:
    whole = np.empty((padded[0] // cell, padded[1] // cell), np.uint8)
    for strip in strips(whole.shape, (1 << 20) // cell**2):
        present = read_mirrored(frame.mask, strip.finer(cell)) > 0
        whole[strip.slices] = present.reshape(strip.shape[0], cell, strip.shape[1], -1).all(axis=(1, 3))
    return window_min(whole, 3)
