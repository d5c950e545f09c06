"""The job of `stack`: measure and align the frames, choose among them, and merge."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.placing import placed
from fuselet.alignment.record import Registration
from fuselet.engine.job import Convert, Result
from fuselet.engine.method import Hybrid
from fuselet.errors import InputError
from fuselet.fusion.catalogue import Parameters, RuleLike, find_method
from fuselet.fusion.job import FusionJob
from fuselet.fusion.methods.focus import Focus, Selection
from fuselet.image import Array, Image, Lazy, Tags, Window
from fuselet.image.filters import blurred, sampled
from fuselet.image.lazy import in_memory
from fuselet.image.samples import full_scale, luminance_shares
from fuselet.image.stored import loaded
from fuselet.image.units import common_blank, zeros
from fuselet.image.warping import common_window, covered, scaled, warped
from fuselet.runtime.limits import check_size
from fuselet.runtime.threads import Workers
from fuselet.stacking import hot_pixels
from fuselet.stacking.flicker import flicker_gains, misfired
from fuselet.stacking.heights import heights_of, recropped, repainted
from fuselet.stacking.merge import Loaded, Merge
from fuselet.stacking.survey import conformed, survey_stack

HELD_BYTES = 300_000_000  # a stack up to this size is decoded only once
RIVALS = 0.02
MEAN_BLUR = 3  # pixels

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StackJob:
    focus: Focus
    fusion: FusionJob | None
    """Takes the place of the merge, for any other rule. It needs all the frames at once."""
    align: Aligner | None = None
    crop: bool = True
    maps: bool = False
    retouch: Image | None = None

    @classmethod
    def of(cls, rule: RuleLike, parameters: Parameters, levels: int | None, **options: Any) -> "StackJob":
        method = find_method(rule or "focus", parameters)
        if not isinstance(method, Focus):
            if options.get("retouch"):
                raise InputError("retouching works only with the focus rule")
            return cls(Focus(), FusionJob(Hybrid(method), levels), **options)
        if levels is not None:
            raise InputError("levels has no effect on stack's own rule; leave it out, or choose another rule")
        return cls(method, None, **options)

    def __call__(self, frames: Sequence[Image], workers: Workers, convert: Convert) -> Result:
        return _Stack(self, frames, workers).result(convert)


class _Stack:
    """Measures and aligns the frames on creation."""

    def __init__(self, job: StackJob, frames: Sequence[Image], workers: Workers) -> None:
        self.job, self.count, self.workers = job, len(frames), workers
        self._frames, self._held, count = frames, dict[int, Image](), len(frames)
        check_size("the stack", (1, 1), count)
        aligner = job.align if count > 1 else None
        if job.align and job.align.saved:
            job.align.saved.require_count(count)  # before any frame is read
        reference = job.align.reference_among(count, count // 2) or 0 if job.align else count // 2
        self.survey = survey = survey_stack(self._frame, count, job.focus, aligner, workers)
        self.shape, middle = (survey.shape[0], survey.shape[1]), survey.summaries[reference].extremes
        blank = common_blank([middle, *(summary.extremes for summary in survey.summaries)])
        has_gaps = all(summary.present is not None for summary in survey.summaries)
        self.places: Sequence[Registration] = [Registration(own.extremes.name, self.shape) for own in survey.summaries]
        # From each frame's values to the result's.
        scales = [full_scale(blank.dtype) / full_scale(summary.extremes.dtype) for summary in survey.summaries]
        self.gains = np.outer(scales, np.ones(survey.shape[2]))
        if aligner:
            blanks = [Image(zeros(survey.shape, bool), name=own.name) for own in self.places]
            thumbnails = [summary.thumbnail for summary in survey.summaries if summary.thumbnail]
            self.places = aligner(blanks, reference, workers, thumbnails).pictures
            survey.summaries[:] = [replace(summary, thumbnail=None) for summary in survey.summaries]
        self.stand_ins = self._even_out(reference) if survey.summaries[0].reduction.size else {}
        self.window = (
            common_window(self.warps, self.shape, [self.shape] * count) if job.crop else Window.whole(self.shape)
        )
        if min(self.window.shape) < 1:
            raise InputError("no part of the scene is in every frame; pass --no-crop")
        self.geometry = middle.geometry.completed_by(blank.geometry)
        mask = zeros((*self.shape, 1), bool) if has_gaps else None  # where they are is known after the merge
        whole = replace(blank, pixels=zeros(survey.shape, blank.dtype), mask=mask, geometry=self.geometry)
        self.blank = whole.cropped(self.window)

    @cached_property
    def warps(self) -> list[Array | None]:
        return [own.matrix for own in self.places]

    def _even_out(self, reference: int) -> dict[int, int]:
        """Returns the frames that are left out, each with the nearest that is not."""
        summaries = self.survey.summaries
        reductions = [own.reduction * np.float32(gain[0]) for own, gain in zip(summaries, self.gains, strict=True)]
        bad = misfired(reductions)
        good = np.setdiff1d(range(self.count), bad)
        stand_ins = {k: int(good[np.abs(good - k).argmin()]) for k in bad if good.size}
        for k, other in stand_ins.items():
            fault = "darker" if reductions[k].mean() < reductions[other].mean() else "brighter"
            logger.warning("%s is far %s than the frames around it, and is left out", summaries[k].extremes.name, fault)
        model = stand_ins.get(reference, reference)
        self.gains *= flicker_gains(reductions, self.warps, self.survey.reduction_factor, model)
        return stand_ins

    def result(self, convert: Convert) -> Result:
        job, blank, present = self.job, convert(self.blank), self._place_maps()
        rivals = RIVALS * (self.survey.cell > 4)
        selection = job.focus.choose(self.survey.sharpness, self.survey.brightness, present, self.workers, rivals)
        heights, forced = None, None
        if job.maps or job.retouch:
            cells = heights_of(selection, self.survey.sharpness)
            heights = self._as_map(cells, self.window)
        if heights and job.retouch:
            whole = self._as_map(cells, Window.whole(self.shape)).pixels
            painted = recropped(job.retouch.pixels, whole, self.window, self.count, job.retouch.name)
            heights = replace(heights, pixels=in_memory(heights.pixels, self.workers))
            forced = repainted(painted, heights.pixels[..., 0], self.count, job.retouch.name)
            np.copyto(heights.pixels[..., 0], forced, where=forced >= 0)
        if job.fusion:
            fused = job.fusion(
                [self._placed(k) for k in range(self.count) if k not in self.stand_ins], self.workers, convert
            ).image
            image = replace(fused, geometry=blank.geometry, tags=blank.tags)
        else:
            image = self._merged(selection, blank, forced)
        return Result(
            image, (), heights, self._as_map(selection.confidence, self.window) if job.maps else None, self.window
        )

    def _frame(self, index: int) -> Image:
        # This runs on the threads, so it may hand work to a cluster but not to them.
        frame = self._held.get(index) or loaded(self._frames[index], self.workers if self.workers.is_cluster else None)
        if isinstance(frame.pixels, Lazy) or frame.bytes * self.count <= HELD_BYTES:
            self._held[index] = frame
        return frame

    def _place_maps(self) -> Array | None:
        """Bring each frame's maps to the result's geometry and scale. Returns the cells that each covers."""
        survey, units = self.survey, self.blank.meaning.units
        cells = Window.whole(survey.sharpness.shape)
        present = np.ones(survey.sharpness.shape, bool)

        def place(index: int) -> None:
            summary, warp, gain = survey.summaries[index], self.warps[index], float(self.gains[index].mean())
            warp = None if warp is None else scaled(warp, 1 / survey.cell)
            black, white = summary.extremes.range or (0, 1)
            for maps, offset in ((survey.sharpness, 0), (survey.brightness, (black * gain - units.black) / units.span)):
                moved = warped(maps[index][..., None], warp, cells, cv2.INTER_LINEAR)[..., 0]
                maps[index] = moved * ((white - black) * gain / units.span) + offset
            if summary.present is not None:
                present[index] = warped(summary.present[..., None], warp, cells, cv2.INTER_NEAREST)[..., 0]
            if warp is not None and self.window.shape == self.shape:
                present[index] &= covered(warp, cells.shape, cells, 2)

        self.workers.map(place, range(self.count))
        for index, other in self.stand_ins.items():  # so that it sets no extreme that the others are judged by
            survey.sharpness[index], survey.brightness[index] = survey.sharpness[other], survey.brightness[other]
            present[index] = False
        return None if present.all() else present

    def _merged(self, selection: Selection, blank: Image, forced: Array | None) -> Image:
        survey, gapped = self.survey, any(summary.present is not None for summary in self.survey.summaries)
        mean = blurred(survey.brightness.mean(axis=0), MEAN_BLUR / survey.cell)
        self.survey = survey = replace(survey, sharpness=np.empty(0), brightness=np.empty(0))  # no longer needed
        gains = self.gains * (blank.meaning.units.span / self.blank.meaning.units.span)
        fallbacks = range(self.count if gapped else 0)
        merge = Merge(selection, survey.cell, mean, self.places, gains, blank, self.window, fallbacks, forced)
        if len(self._held) < self.count:
            return merge.in_turn(self._load, self.workers)
        return merge.at_once(self.workers.map(self._load, range(self.count)))

    def _cleaned(self, index: int) -> Image:
        frame = conformed(self._frame(index), self.survey.summaries[self.count // 2].extremes.name, self.survey.shape)
        if all(warp is None for warp in self.warps):
            return frame
        return replace(frame, pixels=hot_pixels.patched(frame.pixels, self.survey.hot))

    def _load(self, index: int) -> Loaded:
        frame = self._cleaned(index)
        frame = frame if frame.mask is None and frame.dtype != np.float16 else frame.without_gaps()
        units = self.blank.meaning.units.over(float(self.gains[index].mean()))
        return index, frame.with_meaning(units=units, luminance=luminance_shares(frame.channels, frame.meaning.rgb))

    def _placed(self, index: int) -> Image:
        return placed(self._cleaned(index), self.places[index], self.geometry, self.window)

    def _as_map(self, cells: Array, window: Window) -> Image:
        size, corner = (cells.shape[0] * self.survey.cell, cells.shape[1] * self.survey.cell), window.corner

        def read(tile: Window) -> Array:
            return sampled(cells, size, tile.shifted(*corner)).crop(tile.shifted(*corner))[..., None]

        pixels, tags = Lazy((*window.shape, 1), cells.dtype, read), Tags(stack_format=self.blank.tags.stack_format)
        return Image(pixels, geometry=self.blank.geometry, tags=tags)
