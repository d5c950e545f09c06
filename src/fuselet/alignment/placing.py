"""Resample pictures onto their reference's grid."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fuselet.alignment.record import Alignment, Registration
from fuselet.image import Array, Geometry, Image, Window
from fuselet.image.lazy import derived
from fuselet.image.warping import coverage, magnification, stretching, warped

ALIASED = 1.25  # a picture that shrinks by more is averaged first
NARROWER = 0.85  # of the reference: a picture that covers less has a border inside the scene
FEATHER = 0.12  # of its shorter side, over which it then fades in
FEATHER_CELLS = 256


def in_register(images: Sequence[Image], alignment: Alignment) -> list[Image]:
    onto, window = images[alignment.reference].geometry, Window.whole(alignment.shape)
    return [
        _feathered(placed(image, own, onto, window), own) for image, own in zip(images, alignment.pictures, strict=True)
    ]


def placed(image: Image, own: Registration, onto: Geometry, window: Window) -> Image:
    if own.matrix is None:
        return image if window.shape == image.shape else image.cropped(window)
    if (zoom := magnification(own.matrix)) < ALIASED:
        return image.warped(own.matrix, onto, window, own.bend)
    shape = max(round(image.shape[0] / zoom), 1), max(round(image.shape[1] / zoom), 1)
    return image.resized(shape).warped(stretching(image.shape, shape) @ own.matrix, onto, window, own.bend)


def _feathered(image: Image, own: Registration) -> Image:
    if own.matrix is None or coverage(own.matrix, own.shape, image.shape) > NARROWER:
        return image
    fade = FEATHER * min(own.shape)
    places = (np.linspace(0, side, FEATHER_CELLS) for side in own.shape)
    ramps = (np.sin(np.pi / 2 * np.minimum(np.minimum(at, at[::-1]) / fade, 1)) ** 2 for at in places)
    share = np.outer(*ramps).astype(np.float32)[..., None]
    warp, mask = stretching(own.shape, share.shape[:2]) @ own.matrix, image.mask
    assert mask is not None

    def read(window: Window) -> Array:
        return warped(share, warp, window, cv2.INTER_LINEAR).round(4) * mask[window.slices]

    return replace(image, mask=derived(read, mask.shape, np.float32, [mask]))
