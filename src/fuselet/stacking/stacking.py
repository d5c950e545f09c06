"""Focus stacking."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.record import Alignment
from fuselet.engine.dask_arrays import any_dask, run_on_dask
from fuselet.engine.job import run_in_memory, to_bits
from fuselet.errors import InputError
from fuselet.fusion.catalogue import RuleLike
from fuselet.image import Array, Image, Window
from fuselet.image.arrays import ImageLike, as_array, as_image
from fuselet.stacking.job import StackJob


@dataclass(frozen=True, eq=False)
class Stacked:
    image: Array
    depth: Array | None
    """Like the image in size: where it is sharp, in frames from the first, to a fraction of one."""
    confidence: Array | None
    """From 0, where no frame is sharper than another, to 1."""
    window: Window
    """The part of the reference frame that the image covers."""
    mask: Array | None = None


def stack(
    frames: Sequence[ImageLike],
    align: bool | Alignment = True,
    *,
    reference: int | None = None,
    crop: bool = True,
    retouch: Array | None = None,
    rule: RuleLike = None,
    levels: int | None = None,
    workers: int | None = None,
    depth: int | None = None,
) -> Array:
    """Make one sharp picture of frames focused at different distances.

    Args:
        frames: A list of arrays, or any sequence that loads a frame when indexed. Each is asked for at most
            twice, or thrice if `retouch` paints with it, perhaps from several threads, and few are held at once.
        align: Correct shift, rotation, scale, perspective and parallax; or apply an `Alignment` found before.
        reference: The frame that then stays put, from 0; by default the middle one.
        crop: Keep only what all frames cover. Otherwise the result has the reference's geometry.
        retouch: An edited copy of the depth map from `stack_in_full`. Where it was changed, it picks the frame.
        rule: `Focus(...)` with other parameters. Any other rule fuses the aligned frames, all held in memory.
        levels, workers, depth: As in `fuselet.fuse`. `levels` is for those other rules.

    Flicker is evened out in photographs, and a frame whose flash failed is left out, with a warning in the log.
    Arrays count as photographs if they are 8-bit RGB.

    Dask arrays give a Dask array, which is never cropped, because its shape must be known in advance.
    """
    if any_dask(frames if isinstance(frames, list | tuple) else [frames]):
        if retouch is not None:
            raise InputError("retouch cannot be used with Dask arrays; compute them first")
        job = StackJob.of(rule, None, levels, align=Aligner.of(align, reference), crop=False)
        return run_on_dask(job, replace(job, align=None), list(frames), None, workers, to_bits(depth))
    return stack_in_full(
        frames,
        align,
        reference=reference,
        crop=crop,
        retouch=retouch,
        rule=rule,
        levels=levels,
        workers=workers,
        depth=depth,
        maps=False,
    ).image


def stack_in_full(
    frames: Sequence[ImageLike], align: bool | Alignment = True, *, reference: int | None = None,
    crop: bool = True, retouch: Array | None = None, rule: RuleLike = None, levels: int | None = None,
    workers: int | None = None, depth: int | None = None, maps: bool = True,
) -> Stacked:  # fmt: skip
    """As `stack`, returning the depth and confidence maps too."""
    given: Any = frames if hasattr(frames, "__getitem__") or not hasattr(frames, "__iter__") else list(frames)
    if isinstance(given, str) or not hasattr(given, "__len__") or not len(given) or getattr(given, "ndim", 3) < 3:
        raise InputError("give the frames as a list of one or more arrays; for files, use fuselet.files")
    painted = None if retouch is None else Image(np.asarray(retouch), name="retouch")
    job = StackJob.of(rule, None, levels, align=Aligner.of(align, reference), crop=crop, maps=maps, retouch=painted)
    result = run_in_memory(job, _Frames(given), workers, to_bits(depth))
    heights, confidence = (own.pixels[..., 0] if own else None for own in (result.heights, result.confidence))
    assert result.window
    return Stacked(as_array(result.image), heights, confidence, result.window, result.image.mask)


@dataclass(frozen=True)
class _Frames(Sequence[Image]):
    """Checked only when they are asked for, since that may load them."""

    arrays: Any

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, index: Any) -> Any:
        return as_image(self.arrays[index], f"frame {index + 1}")
