"""Put a foreground, such as a night picture, in the context of a background."""

from collections.abc import Sequence
from typing import Any

from fuselet.fusion.catalogue import RuleLike, enhancement_method
from fuselet.fusion.job import Fusion, FusionJob
from fuselet.image.arrays import ImageLike, Masks
from fuselet.runtime.types import Array


def enhance(
    foreground: ImageLike,
    background: ImageLike | Sequence[ImageLike],
    rule: RuleLike = None,
    *,
    levels: int | None = None,
    workers: int | None = None,
    align: bool = False,
    masks: Masks = None,
    depth: int | None = None,
) -> Array:
    """Show a foreground in the context of a background picture of the same view, or a list of them.

    The default rule keeps all of the foreground and shows nothing that it contradicts. Any other rule, such as
    "cauchy", is used with Wan et al.'s importance map. The other arguments are as in `fuselet.fuse`, with the
    foreground's mask first.
    """
    return enhance_in_full(
        foreground, background, rule, levels=levels, workers=workers, align=align, masks=masks, depth=depth, maps=False
    ).image


def enhance_in_full(
    foreground: ImageLike,
    background: ImageLike | Sequence[ImageLike],
    rule: RuleLike = None,
    *,
    levels: int | None = None,
    workers: int | None = None,
    align: bool = False,
    masks: Masks = None,
    depth: int | None = None,
    maps: bool = True,
) -> Fusion:
    """As `enhance`, returning the maps too. `maps.lowpass[0]` is the importance map."""
    job = FusionJob(enhancement_method(rule), levels, align, maps)
    return job.on_arrays([foreground, *listed(background)], masks, workers, depth)


def listed(images: Any) -> list[ImageLike]:
    return list(images) if isinstance(images, list | tuple) else [images]
