"""The one place where arrays' shapes, types and gaps are checked."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fuselet.errors import InputError
from fuselet.image.image import Image
from fuselet.image.samples import full_scale, native
from fuselet.runtime.limits import check_size
from fuselet.runtime.types import Array

Masks = Iterable[ArrayLike | None] | None
ImageLike = ArrayLike | Image


def as_images(images: Iterable[ImageLike], masks: Masks = None) -> list[Image]:
    if not isinstance(images, Iterable) or isinstance(images, str) or getattr(images, "ndim", 3) < 3:
        raise InputError("give the sources as a list of arrays, such as [a, b]; for files, use fuselet.files")
    images = list(images)
    if not images:
        raise InputError("there are no sources; give at least one")
    return [as_image(image, f"source {k}", mask) for k, (image, mask) in enumerate(with_masks(images, masks), 1)]


def with_masks(images: Sequence[Any], masks: Masks) -> Iterator[tuple[Any, ArrayLike | None]]:
    if not isinstance(masks, Iterable | None):
        raise InputError("give the masks as a list, with None for a source that has none")
    given = [None] * len(images) if masks is None else list(masks)
    if len(given) != len(images):
        raise InputError(f"there are {len(images)} sources but {len(given)} masks; give None for a source without one")
    return zip(images, given, strict=True)


def as_image(image: ImageLike, name: str, mask: ArrayLike | None = None) -> Image:
    """A named image of real numbers in native order, whose mask covers every kind of gap, or is None."""
    given = from_outside(image, name)
    name, pixels = given.name or name, _as_array(given.pixels, given.name or name)
    mask = given.mask if mask is None else mask
    coverage = None if mask is None else _as_mask(np.asarray(mask), pixels, name)
    gaps: Any = np.ma.getmask(given.pixels)
    if pixels.dtype.kind == "f" and not (np.isfinite(pixels.min()) and np.isfinite(pixels.max())):
        gaps = gaps | ~np.isfinite(pixels)
    if np.any(gaps):
        coverage = np.atleast_3d(~gaps) if coverage is None else coverage * np.atleast_3d(~gaps)
    if coverage is not None and coverage.min() >= full_scale(coverage.dtype):
        coverage = None
    given = given if pixels.ndim == 3 else given.with_meaning(has_channel_axis=False)
    return replace(given, pixels=np.atleast_3d(pixels), name=name, mask=coverage)


def as_array(image: Image) -> Array:
    """The pixels in the form that the arrays had."""
    return image.pixels if image.meaning.has_channel_axis or image.channels > 1 else image.pixels[..., 0]


def same_size(images: Sequence[Image]) -> Sequence[Image]:
    for image in images[1:]:
        if image.shape != (first := images[0].shape):
            raise InputError(
                f"{image.name} is {image.shape[1]}×{image.shape[0]} pixels, but {images[0].name} is "
                f"{first[1]}×{first[0]}; crop or resize them to one size"
            )
    return images


def from_outside(given: Any, name: str) -> Image:
    """An image of what a caller gave, whose pixels are not yet checked."""
    if isinstance(given, Image):
        return given
    if hasattr(given, "getbands"):
        return _from_pillow(given)
    shape = tuple(getattr(given, "shape", ()))
    if len(shape) == 3 and shape[2] >= 8 and 2 * shape[0] < min(shape[1:]):
        raise InputError(
            f"{name} has shape {shape}, and so seems to have its channels first; move them last with "
            "numpy.moveaxis(array, 0, -1), or if they are last, wrap the array in fuselet.Image"
        )
    return Image(given)


def _from_pillow(picture: Any) -> Image:
    """As it looks, in grey or RGB. Its transparency is a mask."""
    from PIL import ImageCms

    if picture.mode.startswith(("I", "F")):
        return Image(picture)
    if picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        picture = ImageCms.profileToProfile(
            picture, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
    if not picture.has_transparency_data:
        return Image(picture if picture.mode == mode else picture.convert(mode))
    picture = picture.convert(f"{mode}A")
    return Image(picture.convert(mode), np.divide(picture.getchannel("A"), 255, dtype=np.float32))


def _as_array(pixels: Any, name: str) -> Array:
    try:
        array = np.asarray(pixels)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if array.dtype.kind not in "uif" or array.itemsize > 8:
        hint = "for files, use fuselet.files" if array.dtype.kind in "UO" else "convert it with astype"
        raise InputError(f"{name} must be an array of integers or floats, not of {array.dtype}; {hint}")
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            f"{name} has shape {array.shape}; it must be (height, width) or (height, width, channels), "
            "with at least one pixel"
        )
    check_size(name, array.shape)
    return native(array)


def _as_mask(mask: Array, pixels: Array, name: str) -> Array:
    if mask.shape not in (pixels.shape, pixels.shape[:2], (*pixels.shape[:2], 1)) or mask.dtype.kind not in "buif":
        raise InputError(
            f"the mask of {name} must be booleans of shape {pixels.shape[:2]}, not {mask.dtype} of shape {mask.shape}"
        )
    # Zeros and ones are a yes-or-no mask in any type.
    return np.atleast_3d(mask if mask.dtype.kind in "uf" and (mask.dtype.kind == "f" or mask.max() > 1) else mask > 0)
