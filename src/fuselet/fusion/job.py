"""The job of `fuse` and `enhance`: prepare, survey, plan and blend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.placing import in_register
from fuselet.dtcwt.banks import check_filters
from fuselet.dtcwt.transform import MOST_LEVELS
from fuselet.engine.blend import Blend
from fuselet.engine.dask_arrays import any_dask, run_on_dask
from fuselet.engine.job import Convert, Result, run_in_memory, to_bits
from fuselet.engine.layout import Layout
from fuselet.engine.method import Method
from fuselet.errors import require_whole_number
from fuselet.image import Array, Image, Lazy, Patch, Shape, Window
from fuselet.image.arrays import ImageLike, Masks, as_array, as_images
from fuselet.image.gaps import with_gaps_cleared
from fuselet.image.lazy import scratch_of
from fuselet.image.luminance import with_change
from fuselet.image.stored import all_loaded
from fuselet.rules.history import STILL, History
from fuselet.runtime.threads import Workers


@dataclass(frozen=True, eq=False)
class Maps:
    """Each array is (sources, h, w) and covers the picture at a lower resolution."""

    weights: list[Array]
    """Finest level first: each source's weight, averaged over the orientations."""
    lowpass: Array
    """Each source's low-pass weight. In `enhance`, the first is the importance map."""

    def decision(self, level: int = 1) -> Array:
        """The index of the source with most weight at a level, counted from 1."""
        return self.weights[level - 1].argmax(axis=0)


@dataclass(frozen=True, eq=False)
class Fusion:
    """A result with the weights that made it."""

    image: Array
    maps: Maps | None = None
    mask: Array | None = None
    """(H, W, 1) or (H, W, C), from 0 to 1: the union of the sources' masks, unless one of them has no gaps."""


@dataclass(frozen=True)
class FusionJob:
    method: Method
    levels: int | None = None
    align: Aligner | None = None
    keep_maps: bool = False
    history: History = field(default=STILL, repr=False)

    def __call__(self, images: Sequence[Image], workers: Workers, convert: Convert) -> Result:
        """Does all but the fine levels, which are made when the result is read."""
        images = all_loaded(images, workers)
        sources, blank = self.method.prepare(
            images, partial(self.for_sizes_of(images)._aligned, images, workers), self.history
        )
        blank, layout = convert(blank), self.layout(blank.shape)
        blend = Blend(sources, self.method, layout, workers, self.history)
        base, cell = sources[blend.base], 1 << layout.grid
        is_alike = blank.mask is not None and all(image.shape == blank.shape for image in images)
        originals = [image.pixels for image in images if is_alike]

        def read(window: Window) -> Array:
            pixels = with_change(base, window, blend.change(window), blank)
            if blank.mask is None:
                return pixels
            return with_gaps_cleared(pixels, blank.mask[window.slices], [own[window.slices] for own in originals])

        rows, columns = layout.tile_shape(layout.stages[0], blend.reach)
        pixels = Lazy(blank.pixels.shape, blank.dtype, read, (rows * cell, columns * cell), cell)
        maps = []
        if self.keep_maps:
            lowpass = Patch(blend.lowpass_weights()).crop(Window.whole(blank.shape).coarser(1 << layout.levels - 1))
            weights = (
                replace(blend.weights(level), scratch=scratch_of(base.pixels)) for level in range(1, layout.levels + 1)
            )
            maps = [*weights, np.moveaxis(lowpass, 0, 2)]
        return Result(replace(blank, pixels=pixels), maps)

    def layout(self, shape: Shape) -> Layout:
        levels = self.method.levels(shape) if self.levels is None else self.levels
        levels = require_whole_number("levels", levels, 1, MOST_LEVELS)
        return Layout(shape, levels, check_filters(self.method.filters), self.method.rule is None)

    def on_arrays(self, arrays: Iterable[ImageLike], masks: Masks, workers: int | None, bits: int | None) -> Fusion:
        if not self.keep_maps and isinstance(arrays, list | tuple) and any_dask(arrays):
            return Fusion(run_on_dask(self, self.on_blanks, arrays, masks, workers, to_bits(bits)))
        result = run_in_memory(self, as_images(arrays, masks), workers, to_bits(bits))
        maps = [np.ascontiguousarray(np.moveaxis(own, 2, 0)) for own in result.maps]
        return Fusion(as_array(result.image), Maps(maps[:-1], maps[-1]) if maps else None, result.image.mask)

    @property
    def on_blanks(self) -> "FusionJob":
        align = self.align or (Aligner() if self.method.aligns_other_sizes else None)
        return replace(self, align=align and align.assuming)

    def for_sizes_of(self, images: Sequence[Image]) -> "FusionJob":
        is_needed = self.method.aligns_other_sizes and len({image.shape for image in images}) > 1
        return replace(self, align=Aligner()) if is_needed and not self.align else self

    def _aligned(self, originals: Sequence[Image], workers: Workers, images: Sequence[Image]) -> Sequence[Image]:
        if not self.align:
            return images
        usual = None if self.align.saved else self.method.reference(originals)
        return in_register(images, self.align(originals, usual, workers))
