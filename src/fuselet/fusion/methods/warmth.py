"""What is warm in an infrared picture. Quantiles ignore the hottest thing, and openings the cold sky."""

import numpy as np

from fuselet.fusion.methods.activities import FAINT
from fuselet.image import Array, Image
from fuselet.image.filters import doubled, halved, quantile, window_max, window_min
from fuselet.image.lazy import subsampled
from fuselet.image.samples import opacity_of
from fuselet.rules import Survey

QUANTILES = (0.15, 0.4, 0.65, 0.9)  # of the scene's heat. Warm is beyond the last.
FENCE = 4  # times the range from the first to the third: what lies further out is not scenery
GROUND, SMALL = 1 / 4, 1 / 20  # of the shorter side: the width of sunlit ground, and of a distant person
NOISE, LEVELS = 2, 5  # the least excess, in units of the finest activity, and in the levels of an 8-bit picture
SAMPLES, WIDEST = 5000, 35  # cells


def excess_heat(survey: Survey, heat: Array, infrared: int, least: float) -> Array:
    """Over the scene's, on the cells. Its unit is the least that counts, which is that share of the scene's spread."""
    source, step = survey.sources[infrared], 1 + int(np.sqrt(heat.size / SAMPLES))
    seen = _seen_by(source, heat.shape, 1 << survey.grid)
    where = np.zeros(heat.shape, bool)
    where[::step, ::step] = True
    where &= seen if (where & seen).any() else True
    ground, near = (_opened(heat, share) for share in (GROUND, SMALL))
    sample = np.sort(heat[where])
    cold, cool, middling, _ = sample[np.multiply(QUANTILES, len(sample)).astype(int)]
    scenery = sample[: sample.searchsorted(cool + FENCE * (middling - cold), "right")]
    found = {"cold": cold, "cool": cool, "mild": scenery[int(QUANTILES[-1] * len(scenery))]}
    found |= {"speckle": quantile((heat - near)[where][None], QUANTILES[-1])}
    found |= {"grain": quantile(survey.activities[1][infrared][where][None], 0.5)}
    cold, cool, mild, speckle, grain = (survey.history.number(name, float(own)) for name, own in found.items())
    spread = max(mild - cool, 0.75 * (mild - cold))
    ground = np.clip(ground, mild, mild + spread)
    # A distant person is diluted by the background, so what is small earns half its lead over that.
    ground = np.minimum(ground, (ground + np.maximum(near, cool) + speckle) / 2)
    level = (source.dtype == np.uint8) / abs(source.meaning.units.span)
    return (heat - ground) * seen / np.float32(max(least * spread, NOISE * grain, LEVELS * level, FAINT))


def _seen_by(source: Image, shape: tuple[int, ...], cell: int) -> Array:
    if source.mask is None:
        return np.ones(shape, bool)
    seen = opacity_of(subsampled(source.mask, cell)[..., 0]) > 0.5
    return np.pad(seen, [(0, side - own) for side, own in zip(shape, seen.shape, strict=True)], "edge")


def _opened(heat: Array, share: float) -> Array:
    """Without the warm things that are narrower than a share of the shorter side."""
    side = 2 * int(share * min(heat.shape) / 2) + 3
    if side > WIDEST:  # the ground is smooth, and so is as well found on larger cells
        return doubled(_opened(halved(heat), share), heat.shape)
    return window_max(window_min(heat, side), side)
