"""Pictures as the directions of their edges, which is all that different sensors share; and how well two such agree."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from fuselet.alignment.thumbnail import Thumbnail
from fuselet.image import Array, Shape
from fuselet.image.warping import shifting

AROUND = 2  # pixels over which an edge is compared with its neighbours
FAINT = 0.25  # of the picture's mean slope, squared: edges below this count less
BLACK = 0.02  # of the picture's range
PREVAILING = 25  # pixels over which the prevailing direction is taken out


@dataclass(frozen=True, eq=False)
class Edges:
    field: Array
    """(h, w, 2): each edge's doubled angle, which is the same whichever side is brighter."""
    matrix: Array
    """From the field's pixels to the picture's."""

    @classmethod
    def of(cls, thumbnail: Thumbnail, step: float) -> "Edges":
        level = thumbnail.level_near(step / 2.5)
        scale = max(level.step / step, 3 / min(level.values.shape))
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        grey = cv2.resize(level.values, None, fx=scale, fy=scale, interpolation=method).astype(np.float32)
        grey = _without_bars(grey)
        x: Array = cv2.Scharr(grey, -1, 1, 0)
        y: Array = cv2.Scharr(grey, -1, 0, 1)
        power = x * x + y * y
        power = power / 2 + cv2.GaussianBlur(power, (0, 0), AROUND) + (FAINT * np.sqrt(power).mean() ** 2 + 1e-6)
        field = cv2.merge([(x * x - y * y) / power, 2 * x * y / power])
        if thumbnail.ignored is not None:
            field *= 1 - cv2.resize(thumbnail.ignored, grey.shape[::-1])[..., None]
        field -= cv2.blur(field, (PREVAILING, PREVAILING))  # a mostly level or upright scene would match anywhere
        grow = shifting(level.origin, level.origin) @ np.diag([level.step, level.step, 1])
        return cls(field, grow @ shifting(-0.5, -0.5) @ np.diag([1 / scale, 1 / scale, 1]) @ shifting(0.5, 0.5))

    @property
    def shape(self) -> Shape:
        return self.field.shape[:2]

    def seen(self, warp: Array, shape: Shape) -> Array:
        return cv2.warpAffine(self.field, warp[:2], shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    def about_middle(self, growth: float, turn: float) -> Array:
        middle = (self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2
        return np.vstack([cv2.getRotationMatrix2D(middle, math.degrees(turn), math.exp(growth)), (0, 0, 1)])


def _without_bars(grey: Array) -> Array:
    """Black bars round a picture would be its strongest edges."""
    is_lit = grey > grey.min() + BLACK * np.ptp(grey)
    bars = [[int(run.argmax()) for run in (lit, lit[::-1])] for lit in (is_lit.any(axis=1), is_lit.any(axis=0))]
    (top, bottom), (left, right) = ((own + 2 * (own > 0) for own in ends) for ends in bars)  # with their blurred rims
    inside = grey[top : len(grey) - bottom, left : grey.shape[1] - right]
    rim = _rim(inside)
    if not rim.size or np.median(rim) <= grey.min() + BLACK * np.ptp(grey):  # it is a subject on black
        return grey
    return cv2.copyMakeBorder(inside, top, bottom, left, right, cv2.BORDER_REPLICATE)


def is_on_black(thumbnail: Thumbnail) -> bool:
    grey = thumbnail.level_near(4 * thumbnail.step).values
    return bool(np.quantile(_rim(grey), 0.75) <= grey.min() + 2 * BLACK * np.ptp(grey))


def _rim(grey: Array) -> Array:
    return np.concatenate([grey[:1], grey[-1:], grey[:, :1], grey[:, -1:]], axis=None)


def spectrum_of(field: Array, least: Shape, corner: Shape = (0, 0)) -> Array:
    padded = np.zeros((*map(cv2.getOptimalDFTSize, least), 2), np.float32)
    padded[corner[0] : corner[0] + field.shape[0], corner[1] : corner[1] + field.shape[1]] = field
    return cv2.dft(padded)


def agreement(one: Array, other: Array) -> Array:
    """Of two spectra, at each shift, in standard deviations over all shifts."""
    surface = cv2.idft(cv2.mulSpectrums(one, other, 0, conjB=True))[..., 0]
    return surface / (surface.std() + 1e-9)
