"""The job of `stack`: measure and align the frames, choose among them, and merge."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.engine.job import Convert, Result
from fuselet.engine.method import Hybrid
from fuselet.errors import InputError
from fuselet.fusion.catalogue import Parameters, RuleLike, find_method
from fuselet.fusion.job import FusionJob
from fuselet.fusion.methods.focus.cues import Cues
from fuselet.fusion.methods.focus.method import Focus, Selection
from fuselet.image import Image, Window
from fuselet.image.filters import window_max
from fuselet.image.lazy import in_memory
from fuselet.image.samples import luminance_shares
from fuselet.image.units import zeros
from fuselet.runtime.threads import Workers
from fuselet.stacking.aligned import AlignedStack
from fuselet.stacking.cells import to_planes
from fuselet.stacking.coarse import correction
from fuselet.stacking.heights import Relief, maps_of, relief_of
from fuselet.stacking.merge import Merge
from fuselet.stacking.passes import by_frame, by_tile
from fuselet.stacking.retouch import retouched
from fuselet.stacking.strokes import brushed, is_numbered, numbers_in, recropped, strokes_in

LONE = 16  # pixels: so far from any rival, a frame needs no contest
FIXED_POINT = 128  # steps in one of 8 bits, which leaves room for flicker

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
        return self.merged(AlignedStack(frames, self.align, self.crop, workers), convert)

    def merged(self, stack: AlignedStack, convert: Convert) -> Result:
        workers = stack.workers
        blank, needs_maps = convert(stack.blank), self.maps or bool(self.retouch)
        merges, reliefs = self._chosen(stack, blank, needs_maps) if needs_maps or not self.fusion else ([], [])
        stack.drop_maps()
        load = partial(stack.load, blank)
        if self.fusion:
            fused = self.fusion([stack.placed(k) for k in stack.kept], workers, convert).image
            image = replace(fused, geometry=blank.geometry, tags=blank.tags)
        elif stack.is_at_hand:
            image = by_tile(merges, workers.map(load, range(len(stack.kept))), blank, stack.window)
        else:
            image = by_frame(merges, load, blank, stack.window, workers)
        if not needs_maps:
            return Result(image, window=stack.window)
        cells, confidence = maps_of(reliefs)
        cells = np.interp(cells, range(len(stack.kept)), stack.kept).astype(np.float32)
        heights = stack.as_map(cells, stack.window)
        if self.retouch:
            heights = replace(heights, pixels=in_memory(heights.pixels, workers))
            painted, name = self.retouch.pixels, self.retouch.name
            if is_numbered(painted):
                strokes = brushed(numbers_in(painted, stack.window.shape, stack.count, name))
            else:
                whole = stack.as_map(cells, Window.whole(stack.shape)).pixels
                painted = recropped(painted, whole, stack.window, stack.count, name)
                strokes = strokes_in(painted, heights.pixels[..., 0], stack.count, name)
            if not strokes.numbers.any():
                logger.warning("no strokes were found in %s", self.retouch.name)
            np.copyto(
                heights.pixels[..., 0], strokes.numbers - 1, where=(strokes.opacity > 127) & (strokes.numbers > 0)
            )
            image = retouched(image, strokes, stack)
        return Result(image, (), heights, stack.as_map(confidence, stack.window) if self.maps else None, stack.window)

    def _chosen(self, stack: AlignedStack, blank: Image, needs_maps: bool) -> tuple[list[Merge], list[Relief]]:
        """For each part."""
        present, merges, reliefs = stack.place_maps(), [], []
        for part, activities in zip(stack.survey.parts, stack.survey.activities, strict=True):
            cues = Cues(activities, to_planes(stack.survey.colours[:, part]))
            selection = self.focus.choose(cues, stack.survey.grid, present, stack.workers)
            if needs_maps:
                reliefs.append(relief_of(selection, cues, stack.workers))
            merges.append(_merge(stack, part, selection, blank))
        return merges, reliefs


def _merge(stack: AlignedStack, part: slice, selection: Selection, blank: Image) -> Merge:
    survey, shares = stack.survey, luminance_shares(part.stop - part.start)
    has_part = (selection.priors > 0) | (selection.mix > 0)
    rivals = window_max(has_part.view(np.uint8), 1 + 2 * max(LONE >> survey.grid, 1)).sum(axis=0, dtype=np.int32)
    gain = blank.meaning.units.span / stack.blank.meaning.units.span
    whole = Image(zeros((*stack.shape, len(shares)), blank.dtype), meaning=blank.meaning)
    has_gaps = any(own.present is not None for own in survey.summaries)
    is_narrow = stack.blank.dtype == np.uint8 and not has_gaps and stack.count <= FIXED_POINT / 2  # or rounding adds up
    return Merge(
        part,
        Selection(selection.mix.copy(), selection.priors * (rivals > 1), [], selection.floor),
        correction(survey.colours[:, part], selection, stack.workers),
        survey.layout,
        whole.with_meaning(units=stack.units.times(gain), luminance=shares),
        fixed_point=FIXED_POINT / gain if is_narrow else None,
        has_gaps=has_gaps,
        has_wild_values=any(own.usual != own.extremes.range for own in survey.summaries),
        is_confined=not survey.summaries[0].reduction.size,
    )
