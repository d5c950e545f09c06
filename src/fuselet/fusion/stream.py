"""Video, a frame at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.calibration import Calibration
from fuselet.alignment.record import Alignment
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
    what `enhance` does and is called with the foreground alone. `align` registers the sources on the first few frames
    that have something in them. The other arguments are as in `fuselet.fuse`. Use one stream from one thread at a time.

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
        align: bool | Alignment = False,
        reference: int | None = None,
        depth: int | None = None,
    ) -> None:
        if background is not None and preset:
            raise InputError("presets are for fusing, and cannot be used with a background")
        method = fusion_method(rule, preset) if background is None else enhancement_method(rule)
        backgrounds = [] if background is None else list(map(_copy, as_images(listed(background))))
        self._job, self._options = (
            VideoJob(FusionJob(method, levels, Aligner.of(align, reference)), backgrounds),
            (workers, to_bits(depth)),
        )

    def __call__(self, *frames: ImageLike | Sequence[ImageLike], masks: Masks = None) -> Array:
        given: Any = listed(frames[0]) if len(frames) == 1 else frames
        return as_array(run_in_memory(self._job, as_images(given, masks), *self._options).image)


class VideoJob:
    """A job that is called for one frame after another, and remembers its decisions until a cut."""

    def __init__(self, job: FusionJob, backgrounds: Sequence[Image] = ()) -> None:
        self._history, self._backgrounds = VideoHistory(), backgrounds
        self.each_frame = replace(job, history=self._history)
        self._aligner = job.align
        self._calibration = Calibration(job.align) if job.align and not job.align.saved else None
        self._kinds: list[tuple[tuple[int, ...], str]] = []
        self._signatures: list[Array] = []

    def __call__(self, images: Sequence[Image], workers: Workers, convert: Convert) -> Result:
        kinds = [(image.pixels.shape, image.dtype.name) for image in images]
        if self._kinds and kinds != self._kinds:
            raise InputError(f"a stream's frames must keep their number, shapes and types: {self._kinds}, not {kinds}")
        if self._backgrounds and len(images) > 1:
            raise InputError("a stream with a background takes one frame, the foreground")
        self.expect(images)
        if self._calibration:
            is_done = self._offer(images, workers, is_live=True)
            self._adopt()
            if is_done:
                self._calibration = None
        signatures = list(map(_signature, images))
        pairs = zip(signatures, self._signatures, strict=False)
        if any(now @ before < CUT and now.any() | before.any() for now, before in pairs):
            self._history.forget()
        result = self.each_frame([*images, *self._backgrounds], workers, convert)
        self._kinds, self._signatures = kinds, signatures
        return result

    def expect(self, images: Sequence[Image]) -> None:
        """Frames like these, whose size may call for aligning."""
        if not self._aligner and (aligner := self.each_frame.for_sizes_of([*images, *self._backgrounds]).align):
            self._aligner, self._calibration = aligner, Calibration(aligner)
            self.each_frame = replace(self.each_frame, align=aligner)

    def calibrate(self, frames: Iterable[Sequence[Image]], workers: Workers) -> None:
        """Settle the alignment ahead of the first frame. No more of them are read than that needs."""
        for images in frames if self._calibration else ():
            if self._offer(images, workers):
                break
        if self._calibration:
            self._adopt()
            self._calibration = None

    def _offer(self, images: Sequence[Image], workers: Workers, is_live: bool = False) -> bool:
        assert self._calibration
        images = [*images, *self._backgrounds]
        self._calibration.offer(images, partial(self.each_frame.method.reference, images), workers, is_live)
        return self._calibration.is_done

    def _adopt(self) -> None:
        assert self._calibration and self._aligner
        best = self._calibration.best()
        if (aligner := Aligner(best) if best else self._aligner.assuming) != self.each_frame.align:
            self._history = VideoHistory()  # it holds backgrounds as they were aligned before
            self.each_frame = replace(self.each_frame, align=aligner, history=self._history)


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
