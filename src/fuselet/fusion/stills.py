"""`fuse` and `enhance`, on arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.record import Alignment
from fuselet.fusion.catalogue import RuleLike, enhancement_method, fusion_method
from fuselet.fusion.job import Fusion, FusionJob
from fuselet.image.arrays import ImageLike, Masks
from fuselet.runtime.types import Array


def fuse(
    sources: Iterable[ImageLike],
    rule: RuleLike = "joint",
    preset: str | None = None,
    levels: int | None = None,
    workers: int | None = None,
    *,
    align: bool | Alignment = False,
    reference: int | None = None,
    masks: Masks = None,
    depth: int | None = None,
) -> Array:
    """Fuse registered pictures of one scene.

    Args:
        sources: Arrays of one size, each (H, W) or (H, W, C). Three channels are RGB.
        rule: A name in `fuselet.rules.RULES`, or a rule such as `BeliefPropagation(sigma=0.2)`.
            With a preset, "joint" means the preset's own form of it.
        preset: "thermal", "medical" or "exposure", which also scale each source for display.
        levels: Of the transform. By default the rule chooses.
        workers: Threads; by default one per core. They never change the result.
        align: Bring the sources into register, whatever their sizes; or apply an `Alignment` found before.
        reference: The source that then stays put, from 0. By default the first; for "thermal" the visible one,
            and for "exposure" the best exposed.
        masks: For each source, None or booleans that are False where it has nothing. So does NaN.
        depth: 8, 16 or 32 (float) bits per sample, in place of the sources' type.

    Returns:
        A new array in the sources' type and units, in colour if any source is.
        A list with Dask arrays in it gives a Dask array.

    >>> import numpy as np
    >>> flat, step = np.full((8, 8), 50, np.uint8), np.arange(64, dtype=np.uint8).reshape(8, 8)
    >>> fuse([flat, step], depth=16).dtype.name
    'uint16'
    """
    return fuse_in_full(
        sources, rule, preset, levels, workers, align=align, reference=reference, masks=masks, depth=depth, maps=False
    ).image


def fuse_in_full(
    sources: Iterable[ImageLike], rule: RuleLike = "joint", preset: str | None = None, levels: int | None = None,
    workers: int | None = None, *, align: bool | Alignment = False, reference: int | None = None,
    masks: Masks = None, depth: int | None = None, maps: bool = True,
) -> Fusion:  # fmt: skip
    """As `fuse`, returning the weight maps too."""
    return FusionJob(fusion_method(rule, preset), levels, Aligner.of(align, reference), maps).on_arrays(
        sources, masks, workers, depth
    )


def enhance(
    foreground: ImageLike,
    background: ImageLike | Sequence[ImageLike],
    rule: RuleLike = None,
    *,
    levels: int | None = None,
    workers: int | None = None,
    align: bool | Alignment = False,
    reference: int | None = None,
    masks: Masks = None,
    depth: int | None = None,
) -> Array:
    """Show a foreground in the context of a background picture of the same view, or a list of them.

    The default rule keeps all of the foreground and shows nothing that it contradicts. Any other rule, such as
    "cauchy", is used with Wan et al.'s importance map. The other arguments are as in `fuselet.fuse`, with the
    foreground's mask first.
    """
    return enhance_in_full(
        foreground,
        background,
        rule,
        levels=levels,
        workers=workers,
        align=align,
        reference=reference,
        masks=masks,
        depth=depth,
        maps=False,
    ).image


def enhance_in_full(
    foreground: ImageLike, background: ImageLike | Sequence[ImageLike], rule: RuleLike = None, *,
    levels: int | None = None, workers: int | None = None, align: bool | Alignment = False,
    reference: int | None = None, masks: Masks = None, depth: int | None = None, maps: bool = True,
) -> Fusion:  # fmt: skip
    """As `enhance`, returning the maps too. `maps.lowpass[0]` is the importance map."""
    job = FusionJob(enhancement_method(rule), levels, Aligner.of(align, reference), maps)
    return job.on_arrays([foreground, *listed(background)], masks, workers, depth)


def listed(images: Any) -> list[ImageLike]:
    return list(images) if isinstance(images, list | tuple) else [images]
