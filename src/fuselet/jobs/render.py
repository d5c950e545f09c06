"""Run the pipeline into an array."""

from dataclasses import dataclass

import numpy as np

from fuselet.dtcwt.banks import check_filters
from fuselet.dtcwt.transform import MOST_LEVELS
from fuselet.errors import require_whole_number
from fuselet.jobs.gaps import restore_gaps, union_of
from fuselet.jobs.sources import Prepared
from fuselet.pipeline.blend import Blend, base_of
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.maps import Maps
from fuselet.rules.history import STILL, History
from fuselet.rules.protocol import Rule
from fuselet.runtime.kernel import Array
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Window


@dataclass(frozen=True, eq=False)
class Fusion:
    """A result with the weights that made it."""

    image: Array
    maps: Maps | None
    mask: Array | None = None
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
        return union is not None and bool(union.min() < 1)


def render(recipe: Recipe, levels: int | None, workers: int | None, depth: int | None, keep_maps: bool) -> Fusion:
    prepared, rule = recipe.prepared, recipe.rule
    sources, target = prepared.sources, prepared.target.at_depth(depth)
    shape = sources[0].pixels.shape[:2]
    levels = require_whole_number("levels", rule.depth(shape) if levels is None else levels, 1, MOST_LEVELS)
    layout = Layout(shape, levels, check_filters(rule.filters))
    maps = Maps.blank(len(sources), shape, levels) if keep_maps else None
    with Workers(workers) as pool:
        blend = Blend(sources, rule, layout, pool, recipe.history, recipe.fixed_background)
        base = sources[blend.base]
        image = np.empty(base.pixels.shape, target.dtype)
        compiled = np.dtype(np.float32) if target.dtype == np.float16 else target.dtype

        def deliver(window: Window, change: Array) -> None:
            window = window.grown(0, shape)
            if min(window.shape) > 0:
                image[window.slices] = base.changed(window, change, target.units, target.limits, compiled)

        blend.run(deliver, maps)
    mask = restore_gaps(image, prepared.pictures)
    return Fusion(
        image[..., 0]
        if image.shape[2] == 1 and all(picture.pixels.ndim == 2 for picture in prepared.pictures)
        else image,
        maps,
        mask,
    )
