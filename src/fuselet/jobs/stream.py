"""Video, a frame at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.jobs import enhancement, fusion
from fuselet.jobs.pictures import Image, Masks, Picture, checked
from fuselet.jobs.presets import check_preset
from fuselet.jobs.render import Recipe, render
from fuselet.rules.catalogue import find_rule
from fuselet.rules.history import VideoHistory
from fuselet.rules.maps import resized
from fuselet.rules.rule import Rule
from fuselet.runtime.types import Array

GLIMPSE = (12, 16)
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
        rule: str | Rule | None = None,
        preset: str | None = None,
        levels: int | None = None,
        workers: int | None = None,
        *,
        background: Image | Sequence[Image] | None = None,
        align: bool = False,
        depth: int | None = None,
    ) -> None:
        if background is not None and preset:
            raise InputError("presets are for fusing, and cannot be used with a background")
        if rule is not None:
            find_rule(rule)
        self._rule, self._preset, self._align = rule, check_preset(preset), align
        self._options = levels, workers, depth
        given: Any = background if isinstance(background, list | tuple) else [background]
        self._backgrounds = None if background is None else [_copy(picture) for picture in checked(given)]
        self._history = VideoHistory()
        self._kinds: list[tuple[tuple[int, ...], str]] = []
        self._glimpses: list[Array] = []

    def __call__(self, *frames: Image | Sequence[Image], masks: Masks = None) -> Array:
        given: Any = frames[0] if len(frames) == 1 and isinstance(frames[0], list | tuple) else frames
        return self.render(self.recipe(checked(given, masks)))

    def recipe(self, pictures: list[Picture]) -> Recipe:
        kinds = [(picture.pixels.shape, picture.pixels.dtype.name) for picture in pictures]
        if self._kinds and kinds != self._kinds:
            raise InputError(f"a stream's frames must keep their number, shapes and types: {self._kinds}, not {kinds}")
        if self._backgrounds and len(pictures) > 1:
            raise InputError("a stream with a background takes one frame, the foreground")
        glimpses = list(map(_glimpse, pictures))
        if any(
            now @ before < CUT and now.any() | before.any()
            for now, before in zip(glimpses, self._glimpses, strict=False)
        ):
            self._history.forget()
        if self._backgrounds:
            recipe = enhancement.recipe(pictures + self._backgrounds, self._rule, self._align, self._history)
        else:
            recipe = fusion.recipe(pictures, self._rule, self._preset, self._align, self._history)
        self._kinds, self._glimpses = kinds, glimpses
        return recipe

    def render(self, recipe: Recipe, depth: int | None = None) -> Array:
        levels, workers, own_depth = self._options
        return render(recipe, levels, workers, depth or own_depth, False).image


def _copy(picture: Picture) -> Picture:
    """A camera loop may reuse its buffer."""
    return Picture(picture.pixels.copy(), picture.name.replace("source", "background"), picture.rgb, picture.mask)


def _glimpse(picture: Picture) -> Array:
    """The order of some patches' brightness, of unit length. One bright intruder hardly changes it."""
    step = max(min(picture.shape) // 64, 1)
    sample = np.nan_to_num(
        np.atleast_3d(picture.pixels)[::step, ::step, picture.channels // 2].astype(np.float32), posinf=0, neginf=0
    )
    patches = resized(sample, GLIMPSE).ravel()
    ranks = np.sort(patches).searchsorted(patches).astype(float)
    return (ranks - ranks.mean()) / (np.linalg.norm(ranks - ranks.mean()) or 1)
