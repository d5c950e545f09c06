"""Where an image's pixels lie, and how large they are. A warp leads from new pixels' (x, y) to the old ones'."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuselet.image.warping import shifting
from fuselet.runtime.types import Array


@dataclass(frozen=True)
class Place:
    """On the map, in rasterio's types. A GeoTIFF has one, though it may be empty."""

    crs: Any = None
    transform: Any = None
    gcps: Sequence[Any] = ()
    rpcs: Any = None

    def resampled(self, warp: Array) -> "Place":
        corners = _between_corners(warp)  # all but RPCs count from a pixel's corner
        transform = self.transform and self.transform @ type(self.transform)(*corners[:2].ravel().tolist())
        gcps = [copy(point) for point in self.gcps]
        for point in gcps:
            point.col, point.row = _moved((point.col, point.row), corners)
        (across, skew, left), (tilt, down, top), _ = warp.tolist()
        rpcs = None if skew or tilt else copy(self.rpcs)  # they cannot express a turn
        if rpcs:
            rpcs.samp_off, rpcs.samp_scale = (rpcs.samp_off - left) / across, rpcs.samp_scale / across
            rpcs.line_off, rpcs.line_scale = (rpcs.line_off - top) / down, rpcs.line_scale / down
        return Place(self.crs, transform, gcps, rpcs)

    def warp_to(self, other: "Place") -> Array:
        """Both must have a transform, in one coordinate system."""
        half = self.transform.translation(0.5, 0.5)
        return np.reshape(~half @ ~other.transform @ self.transform @ half, (3, 3))


@dataclass(frozen=True)
class Geometry:
    place: Place | None = None
    dpi: tuple[float, float] | None = None
    pixel_size: tuple[float, float] | None = None
    """Width and height under a microscope, in µm."""
    z_step: float | None = None
    """In µm."""
    time: int = 0
    """Its time point in a file of several stacks."""
    position: int = 0
    """Likewise, its position of the microscope's stage."""
    size_unit: str = ""
    """The unit of `pixel_size` instead, if that is not a length."""
    origin: tuple[float, float] | None = None
    """The column and row from which ImageJ measures, counted from the picture's corner."""
    interval: tuple[float, str] | None = None
    """Between time points, with its unit's symbol."""
    fps: float | None = None
    """The rate at which ImageJ plays them."""
    patient: tuple[tuple[float, ...], ...] | None = None
    """A 3×3 matrix from (x, y, 1) to mm towards a patient's left, back and head."""

    @property
    def is_placed(self) -> bool:
        return self.place is not None and self.place.transform is not None

    def resampled(self, warp: Array) -> "Geometry":
        """For an affine warp."""
        across, down = np.hypot(*warp[:2, :2]).tolist()
        return replace(
            self,
            place=self.place and self.place.resampled(warp),
            dpi=self.dpi and (self.dpi[0] / across, self.dpi[1] / down),
            pixel_size=self.pixel_size and (self.pixel_size[0] * across, self.pixel_size[1] * down),
            patient=self.patient and tuple(map(tuple, (self.patient @ warp).tolist())),
            origin=self.origin and _moved(self.origin, _between_corners(warp)),
        )

    def completed_by(self, other: "Geometry") -> "Geometry":
        """With what it does not say taken from another description of the same pixels."""
        return Geometry(**{name: value or getattr(other, name) for name, value in vars(self).items()})


def _between_corners(warp: Array) -> Array:
    return shifting(0.5, 0.5) @ warp @ shifting(-0.5, -0.5)


def _moved(point: tuple[float, float], warp: Array) -> tuple[float, float]:
    x, y, _ = np.linalg.solve(warp, (*point, 1)).tolist()
    return x, y
