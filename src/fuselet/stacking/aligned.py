"""A stack after its first pass: where each frame lies, and how it is read again."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.placing import placed
from fuselet.alignment.record import Registration
from fuselet.errors import InputError
from fuselet.image import Array, Image, Lazy, Tags, Units, Window
from fuselet.image.filters import sampled
from fuselet.image.samples import full_scale, luminance_shares
from fuselet.image.stored import loaded
from fuselet.image.units import common_blank, zeros
from fuselet.image.warping import common_window, covered, scaled, warped
from fuselet.runtime.limits import check_size
from fuselet.runtime.threads import Workers
from fuselet.stacking import dust, hot_pixels
from fuselet.stacking.flicker import flicker_gains, misfired
from fuselet.stacking.merge import Frame
from fuselet.stacking.survey import conformed, survey_stack

HELD_BYTES = 300_000_000  # a stack up to this size is decoded only once

logger = logging.getLogger(__name__)


class AlignedStack:
    """Measures and aligns the frames on creation."""

    def __init__(self, frames: Sequence[Image], align: Aligner | None, crop: bool, workers: Workers) -> None:
        self.count, self.workers = len(frames), workers
        self._frames, self._held, count = frames, dict[int, Image](), len(frames)
        check_size("the stack", (1, 1), count)
        aligner = align if count > 1 else None
        if align and align.saved:
            align.saved.require_count(count)  # before any frame is read
        reference = align.reference_among(count, count // 2) or 0 if align else count // 2
        self.survey = survey = survey_stack(self._frame, count, aligner, workers)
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
        ends = np.array([own.usual for own in survey.summaries]) * self.gains[:, :1]
        self.units = Units.spanning(float(ends.min()), float(ends.max()))
        self.kept = self._even_out(reference) if survey.summaries[0].reduction.size else list(range(count))
        self.window = common_window(self.warps, self.shape, [self.shape] * count) if crop else Window.whole(self.shape)
        if min(self.window.shape) < 1:
            raise InputError("no part of the scene is in every frame; pass --no-crop")
        self.geometry = middle.geometry.completed_by(blank.geometry)
        mask = zeros((*self.shape, 1), bool) if has_gaps else None  # where they are is known after the merge
        whole = replace(blank, pixels=zeros(survey.shape, blank.dtype), mask=mask, geometry=self.geometry)
        self.blank = whole.cropped(self.window)

    @cached_property
    def warps(self) -> list[Array | None]:
        return [own.matrix for own in self.places]

    @cached_property
    def _specks(self) -> list[dust.Speck]:
        return dust.trailing(self.survey.specks, self.warps)

    def _even_out(self, reference: int) -> list[int]:
        """Returns the frames that are not left out."""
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
        return [k for k in range(self.count) if k not in stand_ins]

    @property
    def is_at_hand(self) -> bool:
        return len(self._held) == self.count

    def drop_maps(self) -> None:
        self.survey = replace(self.survey, activities=np.empty(0), colours=np.empty(0))

    def _frame(self, index: int) -> Image:
        # This runs on the threads, so it may hand work to a cluster but not to them.
        frame = self._held.get(index) or loaded(self._frames[index], self.workers if self.workers.is_cluster else None)
        if isinstance(frame.pixels, Lazy) or frame.bytes * self.count <= HELD_BYTES:
            self._held[index] = frame
        return frame

    def place_maps(self) -> Array | None:
        """Bring the kept frames' maps to the result's geometry and scale. Returns the cells that each covers."""
        survey, units = self.survey, self.units
        if len(self.kept) < self.count:
            self.survey = survey = replace(
                survey, activities=survey.activities[:, self.kept], colours=survey.colours[self.kept]
            )
        cells = Window.whole(survey.colours.shape)
        present = np.ones((len(self.kept), *cells.shape), bool)

        def place(row: int) -> None:
            index = self.kept[row]
            summary, warp, gains = survey.summaries[index], self.warps[index], self.gains[index]
            warp, own = None if warp is None else scaled(warp, 0.5**survey.grid), summary.extremes.meaning.units

            def move(maps: Array, gain: float, offset: float) -> None:
                moved = warped(maps[..., None], warp, cells, cv2.INTER_LINEAR)[..., 0]
                np.add(moved * np.float32(own.span * gain / units.span), np.float32(offset), maps)

            for part, activities in zip(survey.parts, survey.activities[:, row], strict=True):
                for band in activities:
                    move(band, gains[part].mean(), 0)
            for gain, colour in zip(gains, survey.colours[row], strict=True):
                move(colour, gain, (own.black * gain - units.black) / units.span)
            if summary.present is not None:
                present[row] = warped(summary.present[..., None], warp, cells, cv2.INTER_NEAREST)[..., 0]
            if warp is not None and self.window.shape == self.shape:
                present[row] &= covered(warp, cells.shape, cells, 2)

        self.workers.map(place, range(len(self.kept)))
        if present.all():
            return None
        present |= ~present.any(axis=0)
        # A frame says nothing where it is absent, so it sets no extreme that the others are judged by.
        for maps in (*survey.activities, survey.colours):
            np.copyto(maps, maps.mean(axis=0, where=present[:, None]), where=~present[:, None])
        return present

    def _cleaned(self, index: int) -> Image:
        frame = conformed(self._frame(index), self.survey.summaries[self.count // 2].extremes.name, self.survey.shape)
        if all(warp is None for warp in self.warps):
            return frame
        return replace(frame, pixels=dust.cleaned(hot_pixels.patched(frame.pixels, self.survey.hot), self._specks))

    def load(self, blank: Image, row: int) -> Frame:
        index = self.kept[row]
        frame, summary, gains = self._cleaned(index), self.survey.summaries[index], self.gains[index]
        frame = frame if frame.mask is None and frame.dtype != np.float16 else frame.without_gaps()
        frame = frame.with_meaning(
            units=self.units.over(float(gains.mean())), luminance=luminance_shares(frame.channels)
        )
        gains = gains * (blank.meaning.units.span / self.blank.meaning.units.span)
        return Frame(
            row, frame, self.places[index], gains, summary.usual if summary.usual != summary.extremes.range else None
        )

    def placed(self, index: int) -> Image:
        return placed(self._cleaned(index), self.places[index], self.geometry, self.window)

    def as_map(self, cells: Array, window: Window) -> Image:
        size, corner = self.survey.layout.padded, window.corner

        def read(tile: Window) -> Array:
            return sampled(cells, size, tile.shifted(*corner)).crop(tile.shifted(*corner))[..., None]

        pixels, tags = Lazy((*window.shape, 1), cells.dtype, read), Tags(stack_format=self.blank.tags.stack_format)
        return Image(pixels, geometry=self.blank.geometry, tags=tags)
