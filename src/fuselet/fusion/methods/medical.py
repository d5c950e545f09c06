"""Scans on a black ground."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuselet.engine.method import Align
from fuselet.fusion.methods.activities import FAINT, relative_to_mean, steadied_activities
from fuselet.fusion.methods.display import display_blank, display_units, with_neutral_gaps
from fuselet.fusion.methods.joint import Linked
from fuselet.fusion.methods.scans import overlaid, overlays_among, scale_of
from fuselet.image import Image, Shape, Units
from fuselet.image.arrays import same_size
from fuselet.image.filters import blurred
from fuselet.image.lazy import mapped, subsampled
from fuselet.image.units import in_units
from fuselet.rules import Plan, Survey, shares
from fuselet.rules.history import History
from fuselet.rules.parameters import Number, parameter, unit_sum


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
        coloured = overlays_among([image.meaning for image in images], [1 if own.is_grey else 3 for own in images])
        scans = [_windowed(image, k in coloured) for k, image in enumerate(same_size(align(images)))]
        scans = [(image, history.units(f"scan {k}", units)) for k, (image, units) in enumerate(scans)]
        if overlays := [scans[k] for k in coloured]:
            scans = [(overlaid(*own, overlays), Units(0, 1)) for k, own in enumerate(scans) if k not in coloured]
        shown, scales = zip(*scans, strict=True)
        return in_units(shown, scales), display_blank(shown, images)

    def plan(self, survey: Survey) -> Plan:
        found, noise = steadied_activities(survey, self.filters)
        detail = {level: noise.discounted(values, level) for level, values in found.items()}
        lowpass = shares(np.maximum(blurred(survey.base, 1), FAINT) ** 3)
        return Plan(lowpass, weights=self.decide(relative_to_mean(detail, found, survey.history), survey), overshoot=0)


def _windowed(image: Image, is_overlay: bool) -> tuple[Image, Units]:
    """False colours and 8-bit pictures are ready for display. Other scans are windowed, and their padding is black."""
    units, modality = image.meaning.window, image.meaning.modality
    if not image.is_grey or (image.dtype == np.uint8 and not units and not is_overlay):
        return image, display_units(image)
    if not units:
        step, (low, high) = 1 + max(image.shape) // 512, image.range or (0, 0)
        sample = subsampled(image.pixels, step)[..., 0].astype(np.float32)
        sample = sample if image.mask is None else sample[subsampled(image.mask, step)[..., 0] > 0]
        units = scale_of(sample, low, high, modality)
    ends = -units.white if is_overlay else units.black, units.white
    if image.mask is not None and (is_overlay or modality):
        pixels = mapped(lambda own, mask: np.where(mask > 0, own, np.float32(units.black)), image.pixels, image.mask)
        image = replace(image, pixels=pixels, mask=None)
    return replace(image, pixels=with_neutral_gaps(image, lambda own: np.clip(own.astype(np.float32), *ends))), units
