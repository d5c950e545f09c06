"""Focus stacking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from fuselet.alignment.chain import flicker_gains, register_stack
from fuselet.alignment.warping import common_window, covered, scaled, warped
from fuselet.errors import InputError
from fuselet.jobs import fusion
from fuselet.jobs.aligning import warped_picture
from fuselet.jobs.dask_arrays import any_dask, lazily
from fuselet.jobs.pictures import Image, Picture, as_picture
from fuselet.jobs.render import develop
from fuselet.jobs.sources import Target, common_target, in_common_units
from fuselet.jobs.stacks import hot_pixels
from fuselet.jobs.stacks.depth import depth_of, repainted
from fuselet.jobs.stacks.merge import Loaded, Merge
from fuselet.jobs.stacks.survey import conformed, survey_stack
from fuselet.pipeline.colour import Source, Units, luminance_shares
from fuselet.rules.catalogue import find_rule
from fuselet.rules.focus import Choice, Focus
from fuselet.rules.maps import blurred, sampled
from fuselet.rules.rule import Rule
from fuselet.runtime.lazy import Lazy, Pixels, in_memory, with_channels
from fuselet.runtime.limits import check_size
from fuselet.runtime.samples import full_scale
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Window

DEFAULT_RULE = "focus"
HELD_BYTES = 300_000_000  # a stack up to this size is decoded only once
RIVALS = 0.02
MEAN_BLUR = 3  # pixels


@dataclass(frozen=True, eq=False)
class Stacked:
    image: Pixels
    depth: Pixels | None
    """Like the image in size: where it is sharp, in frames from the first, to a fraction of one."""
    confidence: Pixels | None
    """From 0, where no frame is sharper than another, to 1."""
    window: Window
    """The part of the middle frame that the image covers."""
    mask: Pixels | None = None


def stack(
    frames: Sequence[Image],
    align: bool = True,
    *,
    crop: bool = True,
    retouch: Array | None = None,
    rule: str | Rule | None = None,
    workers: int | None = None,
    depth: int | None = None,
) -> Array:
    """Make one sharp picture of frames focused at different distances.

    Args:
        frames: A list of arrays, or any sequence that loads a frame when indexed. Each is asked for at most
            twice, perhaps from several threads, and few are held at once.
        align: Correct shift, rotation, scale, perspective and flicker, relative to the middle frame.
        crop: Keep only what all frames cover. Otherwise the result has the middle frame's geometry.
        retouch: An edited copy of the depth map from `stack_in_full`. Where it was changed, it picks the frame.
        rule: `Focus(...)` with other parameters. Any other rule fuses the aligned frames, all held in memory.
        workers, depth: As in `fuselet.fuse`.

    Dask arrays give a Dask array, which is never cropped, because its shape must be known in advance.
    """
    if any_dask(frames if isinstance(frames, list | tuple) else [frames]):

        def job(pictures: list[Picture], pool: Workers) -> Pixels:
            return Stack(pictures.__getitem__, len(pictures), rule, align, False, pool).finish(depth, False).image

        return lazily(job, list(frames), None, workers)
    return stack_in_full(
        frames, align, crop=crop, retouch=retouch, rule=rule, workers=workers, depth=depth, maps=False
    ).image


def stack_in_full(
    frames: Sequence[Image],
    align: bool = True,
    *,
    crop: bool = True,
    retouch: Array | None = None,
    rule: str | Rule | None = None,
    workers: int | None = None,
    depth: int | None = None,
    maps: bool = True,
) -> Stacked:
    """As `stack`, returning the depth and confidence maps too."""
    given: Any = frames if hasattr(frames, "__getitem__") or not hasattr(frames, "__iter__") else list(frames)
    if isinstance(given, str) or not hasattr(given, "__len__") or not len(given) or getattr(given, "ndim", 3) < 3:
        raise InputError("give the frames as a list of one or more arrays; for files, use fuselet.files")
    with Workers(workers) as pool:
        job = Stack(lambda index: as_picture(given[index], f"frame {index + 1}"), len(given), rule, align, crop, pool)
        result = job.finish(depth, maps, None if retouch is None else Picture(np.asarray(retouch), "retouch"))
        image, heights, confidence, mask = (
            in_memory(own, pool) for own in (result.image, result.depth, result.confidence, result.mask)
        )
    flat = [None if own is None else own[..., 0] for own in (heights, confidence)]
    return Stacked(image.reshape(*job.window.shape, *job.survey.shape[2:]), flat[0], flat[1], job.window, mask)


class Stack:
    """Measures and aligns the frames on creation; `finish` then gives the picture, lazily."""

    def __init__(
        self,
        read: Callable[[int], Picture],
        count: int,
        rule: str | Rule | None,
        align: bool,
        crop: bool,
        workers: Workers,
    ) -> None:
        check_size("the stack", (1, 1), count)
        self.rule, self.count, self.workers = find_rule(rule or DEFAULT_RULE), count, workers
        self._read, self._held = read, dict[int, Picture]()
        self.focus = self.rule if isinstance(self.rule, Focus) else Focus()
        self.survey = survey = survey_stack(self._frame, count, self.focus, align and count > 1, workers)
        self.shape = survey.shape[0], survey.shape[1]
        self.target = common_target([digest.extremes for digest in survey.digests])
        self.warps: list[Array | None] = [None] * count
        # From each frame's values to the result's.
        scales = [full_scale(self.target.dtype) / full_scale(digest.extremes.pixels.dtype) for digest in survey.digests]
        self.gains = np.outer(scales, np.ones((*survey.shape, 1)[2]))
        if thumbnails := [digest.thumbnail for digest in survey.digests if digest.thumbnail]:
            names = [digest.extremes.name for digest in survey.digests]
            self.warps = register_stack(thumbnails, survey.signatures, names, self.shape, workers)
            swatches = [digest.swatch * np.float32(scale) for digest, scale in zip(survey.digests, scales, strict=True)]
            self.gains *= flicker_gains(swatches, self.warps, survey.swatch_factor)
            survey.digests[:] = [replace(digest, thumbnail=None) for digest in survey.digests]
        self.window = common_window(self.warps, self.shape) if crop else Window.whole(self.shape)
        if min(self.window.shape) < 1:
            raise InputError("no part of the scene is in every frame; pass --no-crop")

    def finish(self, depth: int | None, maps: bool, retouch: Picture | None = None) -> Stacked:
        if self.rule is not self.focus and retouch:
            raise InputError("retouching works only with the focus rule")
        target, present = self.target.at_depth(depth), self._place_maps()
        rivals = RIVALS * (self.survey.cell > 4)
        choice = self.focus.choose(self.survey.sharpness, self.survey.brightness, present, self.workers, rivals)
        heights = self._at_pixels(depth_of(choice, self.survey.sharpness)) if maps or retouch else None
        forced = None
        if retouch:
            heights = in_memory(heights, self.workers)
            forced = repainted(retouch.pixels, heights[..., 0], self.count, retouch.name)
            np.copyto(heights[..., 0], forced, where=forced >= 0)
        if self.rule is self.focus:
            image, mask = self._merged(choice, target, forced)
        else:
            pictures = [self._warped(index) for index in range(self.count)]
            result = develop(fusion.recipe(pictures, self.rule, None), None, self.workers, depth, False)
            image, mask = result.image, result.mask
        return Stacked(image, heights, self._at_pixels(choice.confidence) if maps else None, self.window, mask)

    def _frame(self, index: int) -> Picture:
        frame = self._held.get(index) or self._read(index)
        if isinstance(frame.pixels, Lazy) or frame.pixels.nbytes * self.count <= HELD_BYTES:
            self._held[index] = frame
        return frame

    def _place_maps(self) -> Array | None:
        """Bring each frame's maps to the result's geometry and scale. Returns the cells that each covers."""
        survey, units = self.survey, self.target.units
        cells = Window.whole(survey.sharpness.shape)
        present = np.ones(survey.sharpness.shape, bool)

        def place(index: int) -> None:
            digest, warp, gain = survey.digests[index], self.warps[index], float(self.gains[index].mean())
            warp = None if warp is None else scaled(warp, 1 / survey.cell)
            black, white = digest.extremes.range or (0, 1)
            for maps, offset in ((survey.sharpness, 0), (survey.brightness, (black * gain - units.black) / units.span)):
                moved = warped(maps[index][..., None], warp, cells, cv2.INTER_LINEAR)[..., 0]
                maps[index] = moved * ((white - black) * gain / units.span) + offset
            if digest.present is not None:
                present[index] = warped(digest.present[..., None], warp, cells, cv2.INTER_NEAREST)[..., 0]
            if warp is not None and self.window.shape == self.shape:
                present[index] &= covered(warp, cells.shape, cells, 2)

        self.workers.map(place, range(self.count))
        return None if present.all() else present

    def _merged(self, choice: Choice, target: Target, forced: Array | None) -> tuple[Pixels, Pixels | None]:
        survey, gapped = self.survey, any(digest.present is not None for digest in self.survey.digests)
        mean = blurred(survey.brightness.mean(axis=0), MEAN_BLUR / survey.cell)
        self.survey = survey = replace(survey, sharpness=np.empty(0), brightness=np.empty(0))  # no longer needed
        gains = self.gains * (full_scale(target.dtype) / full_scale(self.target.dtype))
        merge = Merge(
            choice,
            survey.cell,
            mean,
            self.warps,
            gains,
            target,
            self.window,
            range(self.count) if gapped else [],
            forced,
        )
        if len(self._held) < self.count:
            return merge.in_turn(self._load, self.workers)
        return merge.at_once(self.workers.map(self._load, range(self.count)))

    def _load(self, index: int) -> Loaded:
        frame = conformed(self._frame(index), self.survey.shape, "the middle frame")
        is_plain = frame.mask is None and frame.pixels.dtype != np.float16
        pixels = with_channels(frame.pixels) if is_plain else in_common_units([frame]).sources[0].pixels
        if any(warp is not None for warp in self.warps):
            pixels = hot_pixels.patched(pixels, self.survey.hot)
        gain, units, channels = float(self.gains[index].mean()), self.target.units, frame.channels
        shares = luminance_shares(channels, frame.rgb)
        return index, Source(pixels, Units(units.black / gain, units.white / gain), shares, channels > 1), frame.mask

    def _warped(self, index: int) -> Picture:
        return warped_picture(
            conformed(self._frame(index), self.survey.shape, ""), self._load(index)[1], self.warps[index], self.window
        )

    def _at_pixels(self, cells: Array) -> Pixels:
        size, (top, _, left, _) = (cells.shape[0] * self.survey.cell, cells.shape[1] * self.survey.cell), self.window

        def read(tile: Window) -> Array:
            return sampled(cells, size, tile.shifted(top, left)).crop(tile.shifted(top, left))[..., None]

        return Lazy((*self.window.shape, 1), cells.dtype, read)
