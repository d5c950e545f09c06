"""A job's pictures in one colour profile, converted as they are decoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.image import Array, Image, Stored, Window, colour
from fuselet.image.lazy import TILE
from fuselet.image.samples import native
from fuselet.image.stored import WindowDecoder
from fuselet.image.windows import strips

PROBE = np.stack(np.meshgrid(*[np.array([0, 8, 24, 64, 128, 192, 255], np.uint16) * 257] * 3), -1).reshape(1, -1, 3)


def in_one_profile(images: Sequence[Image]) -> list[Image]:
    """That one of theirs which holds the others best. Grey and measured values stay, and so does HDR."""
    profiles = {image: colour.profile_of(image.meaning, 3) for image in images if _is_picture(image)}
    models = {profile: image for image, profile in reversed(profiles.items())}  # the first that has each
    if len(models) < 2 or any(colour.is_hdr(image.meaning) for image in profiles):
        return list(images)
    for profile, image in models.items():
        _require_usable(profile, image)
    # Integers all get the most bits that any has, so that the conversion loses none of those.
    dtype = np.result_type(np.uint8, *{image.dtype for image in profiles if image.dtype.kind == "u"})
    size = dtype.itemsize if any(image.dtype.kind == "u" for image in profiles) else 2
    kinds = dict.fromkeys(profiles.values())
    target = min(kinds, key=lambda target: sum(_loss(source, target, size) for source in kinds))

    def convert(image: Image) -> Image:
        stored = image.pixels
        if not are_alike(profiles[image], target):
            own = dtype if dtype.kind == image.dtype.kind else image.dtype
            conversion = _Conversion(stored, profiles[image], target, own)
            windows = stored.decode_window and WindowDecoder(conversion.window, stored.tile or TILE)
            stored = replace(stored, dtype=own, decode=conversion.whole, decode_window=windows)
        model = models[target].meaning
        return replace(image, pixels=stored).with_meaning(profile=model.profile, cicp=model.cicp)

    return [convert(image) if image in profiles else image for image in images]


@lru_cache(64)
def are_alike(one: bytes, other: bytes) -> bool:
    """To about a level in 255. The spellings of sRGB differ by that."""
    return one == other or bool(np.abs(colour.converted(PROBE, one, other) - PROBE.astype(int)).mean() < 100)


def _is_picture(image: Image) -> bool:
    meaning = image.meaning
    is_colour = isinstance(image.pixels, Stored) and image.channels == 3 and meaning.rgb
    if meaning.profile or meaning.cicp:
        return is_colour and image.dtype.name in ("uint8", "uint16", "float16", "float32", "float64")
    return is_colour and image.dtype.name in ("uint8", "uint16") and not image.is_measured


def _require_usable(profile: bytes, image: Image) -> None:
    try:
        are_alike(profile, b"")
    except RuntimeError as error:
        raise InputError(f"{image.name} has a colour profile that cannot be used; assign it another") from error


@lru_cache(64)
def _loss(source: bytes, target: bytes, size: int) -> float:
    """What a trip there and back changes, by clipping and by rounding."""
    if are_alike(source, target):
        return 0
    there = colour.converted(PROBE, source, target, np.uint8 if size == 1 else np.uint16)
    return float(np.square(colour.converted(there, target, source, np.uint16) - PROBE.astype(float)).mean())


@dataclass(frozen=True, eq=False)
class _Conversion:
    stored: Stored
    source: bytes
    target: bytes
    dtype: np.dtype[Any]

    def whole(self) -> Image:
        image = self.stored.decode()
        return self._applied(image, image.is_grey, in_place=True)

    def window(self, window: Window) -> Image:
        return self._applied(self._read(window), self._is_grey, in_place=False)  # the reader may keep its pixels

    def _applied(self, image: Image, is_grey: bool, in_place: bool) -> Image:
        pixels: Array = native(image.pixels)
        if is_grey:
            is_widened = pixels.dtype == np.uint8 and self.dtype == np.uint16
            return Image(pixels * np.uint16(257) if is_widened else pixels.astype(self.dtype, copy=False), image.mask)
        return Image(colour.converted(pixels, self.source, self.target, self.dtype, in_place), image.mask)

    @property
    def _read(self) -> Callable[[Window], Image]:
        assert self.stored.decode_window
        return self.stored.decode_window

    @cached_property
    def _is_grey(self) -> bool:
        height, width = self.stored.shape[:2]
        return all(self._read(strip).is_grey for strip in strips((height, width), colour.STRIP))
