"""Scans on a black ground."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuselet.engine.method import Align
from fuselet.fusion.methods.activities import FAINT, relative_to_mean, steadied_activities
from fuselet.fusion.methods.display import display_blank, display_units, with_neutral_gaps
from fuselet.fusion.methods.joint import Linked
from fuselet.image import Image, Shape, Units
from fuselet.image.filters import blurred
from fuselet.image.lazy import mapped, subsampled
from fuselet.image.units import in_units
from fuselet.rules import Plan, Survey, shares
from fuselet.rules.history import History
from fuselet.rules.parameters import Number, parameter, unit_sum

HOUNSFIELD = Units(-200, 1200)  # air and fat are black, and bone is white


@unit_sum
@dataclass(frozen=True)
class Medical(Linked):
    """Linked labels over a low-pass that follows brightness, since in a scan dark means nothing there.

    Nothing is shrunk, and no pixel leaves the sources' range, so black stays black.
    """

    from_finer: float = parameter(1.2, Number(0, 10))

    def levels(self, shape: Shape) -> int:
        return max(super().levels(shape) - 1, 2)

    def prepare(self, images: Sequence[Image], align: Align, history: History) -> tuple[list[Image], Image]:
        """The result is 8-bit if every source is, and otherwise 16-bit."""
        windowed, scales = zip(*map(_windowed, align(images)), strict=True)
        steady = [history.units(f"scan {k}", units) for k, units in enumerate(scales)]
        return in_units(windowed, steady), display_blank(windowed, images)

    def plan(self, survey: Survey) -> Plan:
        found, noise = steadied_activities(survey, self.filters)
        detail = {level: noise.discounted(values, level) for level, values in found.items()}
        lowpass = shares(np.maximum(blurred(survey.base, 1), FAINT) ** 3)
        return Plan(lowpass, weights=self.decide(relative_to_mean(detail, found, survey.history), survey), overshoot=0)


def _windowed(image: Image) -> tuple[Image, Units]:
    """False colours and 8-bit pictures are ready for display. Other scans are windowed."""
    if image.dtype == np.uint8 or not image.is_grey:
        return image, display_units(image)
    low, high = image.range or (0, 0)
    values = with_neutral_gaps(image, lambda own: own.astype(np.float32))  # a copy, to clip in place
    if low < -500 and high > 0:  # only CT has air at −1000
        units = HOUNSFIELD
    else:
        white = float(np.quantile(subsampled(values, 1 + max(image.shape) // 512), 0.999))
        units = Units(low, white if white > low else max(high, low + 1))
    return replace(image, pixels=mapped(lambda own: np.clip(own, units.black, units.white, out=own), values)), units
