"""Video, a frame at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fuselet.engine.job import Convert, Result, run_in_memory, to_bits
from fuselet.errors import InputError
from fuselet.fusion.catalogue import RuleLike, enhancement_method, fusion_method
from fuselet.fusion.job import FusionJob
from fuselet.fusion.stills import listed
from fuselet.image import Array, Image
from fuselet.image.arrays import ImageLike, Masks, as_array, as_images
from fuselet.image.filters import resized
from fuselet.rules.history import VideoHistory
from fuselet.runtime.threads import Workers

PATCHES = (12, 16)
CUT = 0.5  # a source's correlation with its last frame, below which the scene is a new one


class Stream:
    """Call it with one frame from each source, and get the fused frame back at once.

    Decisions are steadied from frame to frame, and start afresh where something moves and after a cut. Frames are
    never blended, so nothing trails, and memory does not grow. With `background`, one picture or a list, it does
    what `enhance` does and is called with the foreground alone. `align` registers the sources once, on the first
    frames. The other arguments are as in `fuselet.fuse`. Use one stream from one thread at a time.

    >>> stream = Stream(preset="thermal")
    >>> stream(np.zeros((120, 160), np.uint16), np.zeros((480, 640, 3), np.uint8)).shape
    (480, 640, 3)
    """

    def __init__(
        self,
        rule: RuleLike = None,
        preset: str | None = None,
        levels: int | None = None,
        workers: int | None = None,
        *,
        background: ImageLike | Sequence[ImageLike] | None = None,
        align: bool = False,
        depth: int | None = None,
    ) -> None:
        if background is not None and preset:
            raise InputError("presets are for fusing, and cannot be used with a background")
        method = fusion_method(rule, preset) if background is None else enhancement_method(rule)
        backgrounds = [] if background is None else list(map(_copy, as_images(listed(background))))
        self._job, self._options = VideoJob(FusionJob(method, levels, align), backgrounds), (workers, to_bits(depth))

    def __call__(self, *frames: ImageLike | Sequence[ImageLike], masks: Masks = None) -> Array:
        given: Any = listed(frames[0]) if len(frames) == 1 else frames
        return as_array(run_in_memory(self._job, as_images(given, masks), *self._options).image)


class VideoJob:
    """A job that is called for one frame after another, and remembers its decisions until a cut."""

    def __init__(self, job: FusionJob, backgrounds: Sequence[Image] = ()) -> None:
        self._history, self._backgrounds = VideoHistory(), backgrounds
        self.each_frame = replace(job, history=self._history)
        self._kinds: list[tuple[tuple[int, ...], str]] = []
        self._signatures: list[Array] = []

    def __call__(self, images: Sequence[Image], workers: Workers, convert: Convert) -> Result:
        kinds = [(image.pixels.shape, image.dtype.name) for image in images]
        if self._kinds and kinds != self._kinds:
            raise InputError(f"a stream's frames must keep their number, shapes and types: {self._kinds}, not {kinds}")
        if self._backgrounds and len(images) > 1:
            raise InputError("a stream with a background takes one frame, the foreground")
        signatures = list(map(_signature, images))
        pairs = zip(signatures, self._signatures, strict=False)
        if any(now @ before < CUT and now.any() | before.any() for now, before in pairs):
            self._history.forget()
        result = self.each_frame([*images, *self._backgrounds], workers, convert)
        self._kinds, self._signatures = kinds, signatures
        return result


def _copy(image: Image) -> Image:
    """A camera loop may reuse its buffer."""
    return replace(image, pixels=image.pixels.copy(), name=image.name.replace("source", "background"))


def _signature(image: Image) -> Array:
    """The order of some patches' brightness, of unit length. One bright intruder hardly changes it."""
    step = max(min(image.shape) // 64, 1)
    sample = np.nan_to_num(image.pixels[::step, ::step, image.channels // 2].astype(np.float32), posinf=0, neginf=0)
    patches = resized(sample, PATCHES).ravel()
    ranks = np.sort(patches).searchsorted(patches).astype(float)
    return (ranks - ranks.mean()) / (np.linalg.norm(ranks - ranks.mean()) or 1)
