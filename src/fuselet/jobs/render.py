"""Run the pipeline, into an image that is made a window at a time or into an array."""

from dataclasses import dataclass, replace

import numpy as np

from fuselet.dtcwt.banks import check_filters
from fuselet.dtcwt.transform import MOST_LEVELS
from fuselet.errors import require_whole_number
from fuselet.jobs.gaps import blank_gaps, union_of
from fuselet.jobs.sources import Prepared
from fuselet.pipeline.blend import Blend, base_of
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.maps import Maps
from fuselet.rules.history import STILL, History
from fuselet.rules.rule import Rule
from fuselet.runtime.lazy import Lazy, Pixels, in_memory, pieces
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Window


@dataclass(frozen=True, eq=False)
class Fusion:
    """A result with the weights that made it."""

    image: Pixels
    maps: Maps | None = None
    mask: Pixels | None = None
    """(H, W, 1) or (H, W, C), from 0 to 1: the union of the sources' masks, unless one of them has no gaps."""


@dataclass(frozen=True)
class Recipe:
    prepared: Prepared
    rule: Rule
    history: History = STILL
    fixed_background: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The result's (H, W, C)."""
        return self.prepared.sources[base_of(self.prepared.sources)].pixels.shape

    @property
    def has_gaps(self) -> bool:
        union = union_of([picture.mask for picture in self.prepared.pictures])
        return union is not None and any(piece.min() < 1 for piece in pieces(union))


def develop(recipe: Recipe, levels: int | None, workers: Workers, depth: int | None, keep_maps: bool) -> Fusion:
    """Everything but the fine levels, which are made when the lazy image is read. That also fills in their maps."""
    prepared, rule, shape = recipe.prepared, recipe.rule, recipe.shape
    target, size = prepared.target.at_depth(depth), (shape[0], shape[1])
    levels = require_whole_number("levels", rule.depth(size) if levels is None else levels, 1, MOST_LEVELS)
    layout = Layout(size, levels, check_filters(rule.filters))
    maps = Maps.blank(len(prepared.sources), size, levels) if keep_maps else None
    blend = Blend(prepared.sources, rule, layout, workers, recipe.history, recipe.fixed_background, maps)
    base, cell = prepared.sources[blend.base], 1 << layout.grid
    union, originals = (
        union_of([picture.mask for picture in prepared.pictures]),
        [picture.pixels for picture in prepared.pictures],
    )
    compiled = np.dtype(np.float32) if target.dtype == np.float16 else target.dtype

    def read(window: Window) -> Array:
        image = base.changed(window, blend.change(window), target.units, target.limits, compiled)
        image = image.astype(target.dtype, copy=False)
        return (
            image
            if union is None
            else blank_gaps(image, union[window.slices], [own[window.slices] for own in originals])
        )

    rows, columns = layout.tile_shape(layout.stages[0], blend.reach)
    return Fusion(Lazy(shape, target.dtype, read, (rows * cell, columns * cell), cell), maps, union)


def render(recipe: Recipe, levels: int | None, workers: int | None, depth: int | None, keep_maps: bool) -> Fusion:
    with Workers(workers) as pool:
        result = develop(recipe, levels, pool, depth, keep_maps)
        image = in_memory(result.image, pool)
    is_flat = image.shape[2] == 1 and recipe.prepared.pictures[base_of(recipe.prepared.sources)].pixels.ndim == 2
    return replace(result, image=image[..., 0] if is_flat else image)
