"""Run the pipeline into an array."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuselet.dtcwt.banks import check_filters
from fuselet.dtcwt.transform import MOST_LEVELS
from fuselet.errors import require_whole_number
from fuselet.jobs.sources import Picture, Target
from fuselet.pipeline.blend import Blend
from fuselet.pipeline.colour import Source
from fuselet.pipeline.layout import Layout
from fuselet.pipeline.maps import Maps
from fuselet.rules.protocol import Rule
from fuselet.runtime.kernel import Array
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Window


@dataclass(frozen=True, eq=False)
class Fusion:
    """A result with the weights that made it."""

    image: Array
    maps: Maps | None


def render(
    pictures: Sequence[Picture],
    sources: Sequence[Source],
    target: Target,
    rule: Rule,
    levels: int | None,
    workers: int | None,
    keep_maps: bool,
) -> Fusion:
    shape = sources[0].pixels.shape[:2]
    levels = require_whole_number("levels", rule.depth(shape) if levels is None else levels, 1, MOST_LEVELS)
    layout = Layout(shape, levels, check_filters(rule.filters))
    maps = Maps.blank(len(sources), shape, levels) if keep_maps else None
    with Workers(workers) as pool:
        blend = Blend(sources, rule, layout, pool)
        base = sources[blend.base]
        image = np.empty(base.pixels.shape, target.dtype)
        compiled = np.dtype(np.float32) if target.dtype == np.float16 else target.dtype

        def deliver(window: Window, change: Array) -> None:
            window = window.grown(0, shape)
            if min(window.shape) > 0:
                image[window.slices] = base.changed(window, change, target.units, target.limits, compiled)

        blend.run(deliver, maps)
    return Fusion(image.reshape(pictures[blend.base].pixels.shape), maps)
