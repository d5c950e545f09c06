"""Sources on one scale, and the blank result that they call for.

A blank has a result's shape, type, mask, meaning and geometry, before there are any pixels.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fuselet.errors import InputError
from fuselet.image.arrays import same_size
from fuselet.image.colour import is_hdr
from fuselet.image.gaps import union_of, with_gaps_filled
from fuselet.image.image import Image
from fuselet.image.meaning import Units
from fuselet.image.samples import full_scale, integer_limits
from fuselet.runtime.types import Array

BITS: dict[int, np.dtype[Any]] = {8: np.dtype(np.uint8), 16: np.dtype(np.uint16), 32: np.dtype(np.float32)}
EXIF_DETAILS = 0x8769  # the tag of a camera's settings
FEWEST_LEVELS = 16  # that still make a picture


def in_common_units(images: Sequence[Image], units: Units | None = None) -> tuple[list[Image], Image]:
    """Sources on which their joint range, or else `units` of the result's type, is 0…1; and the blank."""
    blank = common_blank(images, units)
    gains = [full_scale(blank.dtype) / full_scale(image.dtype) for image in images]
    return in_units(images, [blank.meaning.units.over(gain) for gain in gains]), blank


def in_units(images: Sequence[Image], units: Sequence[Units]) -> list[Image]:
    """Normalised, and with their gaps filled."""
    colour = [image for image in same_size(images) if not image.is_grey]
    for image in colour[1:]:
        if image.channels != colour[0].channels:
            raise InputError(
                f"{image.name} has {image.channels} channels, but {colour[0].name} has "
                f"{colour[0].channels}; sources must have the same channels or be grey"
            )
    rgb = all(image.meaning.rgb for image in colour)
    return with_gaps_filled([image.normalised(own, rgb) for image, own in zip(images, units, strict=True)])


def common_blank(images: Sequence[Image], units: Units | None = None) -> Image:
    """In the sources' own type and units."""
    for image in images[1:]:
        if image.meaning.calibration != images[0].meaning.calibration:
            raise InputError(f"{image.name} and {images[0].name} have different scales or offsets; unscale them first")
    dtype = common_dtype(images)
    ends = joint_range(images, dtype) if units is None or dtype.kind == "f" else (0, 0)
    limits = ends if dtype.kind == "f" else integer_limits(dtype)
    return blank_of(images, dtype, units or Units.spanning(*ends), limits)


def blank_of(images: Sequence[Image], dtype: np.dtype[Any], units: Units, limits: tuple[float, float]) -> Image:
    """It takes after the first source in colour, and after the first that has a place on the map."""
    colour = [image for image in same_size(images) if not image.is_grey]
    _require_one_colour_space(colour)
    model, channels = (colour or images)[0], max(image.channels for image in colour or images)
    placed = next((image for image in (model, *images) if image.geometry.place), model)
    profile = model.meaning.profile
    meaning = replace(
        model.meaning,
        profile=profile if profile[16:20] == (b"GRAY" if channels == 1 else b"RGB ") else b"",
        has_alpha=any(image.meaning.has_alpha for image in images),
        nodata=placed.meaning.nodata,
        bands=placed.meaning.rescaled(full_scale(dtype) / full_scale(placed.dtype)).bands,
        units=units,
        limits=limits,
        luminance=(),
        role="",
    )
    geometry, tags = replace(model.geometry, place=placed.geometry.place), replace(model.tags, gdal=placed.tags.gdal)
    pixels, mask = zeros((*model.shape, channels), dtype), union_of([image.mask for image in images])
    return Image(pixels, mask, meaning, geometry, tags, model.name)


def _require_one_colour_space(images: Sequence[Image]) -> None:
    """Files are converted as they are read, where they can be. Floats without a description are not taken for sRGB."""
    known = [image for image in images if image.dtype.kind != "f" or image.meaning.colour_space]
    for image in known[1:]:
        if image.meaning.colour_space != known[0].meaning.colour_space:
            has_hdr = is_hdr(image.meaning) or is_hdr(known[0].meaning)
            fault = "are not the same kind of HDR" if has_hdr else "have different colour profiles"
            raise InputError(f"{image.name} and {known[0].name} {fault}; convert them to one colour space")


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """They take no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def at_bits(blank: Image, bits: int | None) -> Image:
    """In another type, by full scale. That of a float is 1, and that of counts made narrower is their sensor's."""
    if bits is None:
        return blank
    if bits not in list(BITS):
        raise InputError(f"depth must be 8, 16 or 32 (float), not {bits!r}")
    dtype, units = BITS[bits], blank.meaning.units
    is_narrowed = dtype.kind == blank.dtype.kind == "u" and dtype.itemsize < blank.dtype.itemsize
    is_counts = is_narrowed and _holds_counts(blank)
    sensor_bits = max(bits, 2 * -(-int(units.white).bit_length() // 2)) if is_counts else 0
    gain = full_scale(dtype) / (2**sensor_bits - 1 if is_counts else full_scale(blank.dtype))
    is_flattened = is_counts and units.span * gain < FEWEST_LEVELS <= units.span
    if is_flattened or (dtype.kind == "u" and blank.dtype.kind != "u" and not in_unit_range(blank)):
        fault = "span too narrow a range to show" if is_flattened else "have no plain meaning"
        raise InputError(
            f"{blank.name}: {blank.dtype.name} values from {units.black:g} to {units.white:g} {fault} "
            f"in {bits} bits; write a TIFF, and keep their type"
        )
    meaning = blank.meaning.rescaled(gain)
    meaning = replace(meaning, limits=integer_limits(dtype)) if is_counts else meaning
    return replace(blank, pixels=zeros(blank.pixels.shape, dtype), meaning=meaning)


def _holds_counts(blank: Image) -> bool:
    """Whether values that fill only a corner of their type are a sensor's, and not those of a dark photograph."""
    meaning, peak = blank.meaning, blank.meaning.units.white / full_scale(blank.dtype)
    if blank.geometry.place or blank.tags.stack_format:
        return peak <= 1 / 4
    if meaning.profile or meaning.cicp:
        return False
    if blank.channels == 3 and meaning.rgb:  # no photograph is so dark that it has only 12 of 16 bits
        return peak <= 1 / 16 and EXIF_DETAILS not in blank.tags.exif
    return peak <= 1 / 4


def in_unit_range(blank: Image) -> bool:
    return 0 <= blank.meaning.limits[0] <= blank.meaning.limits[1] <= 1


def joint_range(images: Sequence[Image], dtype: np.dtype[Any]) -> tuple[float, float]:
    ends = [end * full_scale(dtype) / full_scale(image.dtype) for image in images for end in image.range or ()] or [0]
    return min(ends), max(ends)


def common_dtype(images: Sequence[Image]) -> np.dtype[Any]:
    dtype = np.result_type(*{image.dtype for image in images})
    for image in images:
        for other in (other for other in images if other.dtype != image.dtype):
            # Counts that fill only a corner of a wide type are not on its full scale.
            counts = image.dtype == dtype and dtype.kind == "u" and not uses_full_scale(image, other)
            if counts or other.dtype.kind != image.dtype.kind:
                low, high = image.range or (0, 0)
                raise InputError(
                    f"{image.name} holds {image.dtype} values from {low:g} to {high:g}, which cannot be "
                    f"compared with the {other.dtype} values of {other.name}; use --preset thermal or "
                    "--preset medical, which scale each source for display"
                )
    return dtype


def uses_full_scale(image: Image, beside: Image | None = None) -> bool:
    """False for what is really 14 bits or fewer in a wider type, unless a narrower picture is as dark."""

    def peak(one: Image) -> float:
        return (one.range or (0, 0))[1] / full_scale(one.dtype)

    return peak(image) > 1 / 4 or peak(image) == 0 or (beside is not None and peak(image) > peak(beside) / 2)
