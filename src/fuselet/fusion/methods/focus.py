"""Which frame of a focus stack is sharp where: belief propagation with the frames as labels."""

from dataclasses import dataclass

import numpy as np

from fuselet.dtcwt.banks import Filters
from fuselet.engine.method import Method
from fuselet.fusion.methods.activities import FAINT
from fuselet.image import Array, Patch, Window
from fuselet.image.filters import blurred, inpainted, pooled, quantile, resized, window_max, window_min
from fuselet.image.windows import strips
from fuselet.propagation import propagate
from fuselet.rules import Plan, Survey
from fuselet.rules.arithmetic import ramp, softmax
from fuselet.rules.parameters import Checked, Count, Number, parameter, unit_sum
from fuselet.runtime.threads import Workers

SHARES = (1, 0.3, 0.06, 0.02)  # of the levels in the evidence: the coarser speak where a lens resolves nothing finer
COARSE_CEILING = 2  # times the noise: the most that those levels may add
NEGLIGIBLE = np.float32(1e-4)
SURE = (0.1, 0.3)  # a lead over the least sharp frame, in units of the noise's activity and of ln(frames)
CRISP = (0.05, 0.15)  # detail, as a share of the step in brightness that a change of frame would make
SOFT_BLUR, CRISP_BLUR = 2.5, 0.4  # cells
VEIL, OUTSHONE = 0.15, 0.1  # the edge that a veil can fake, as a share of the veil and of the detail nearby
NEARBY = 0.04  # of the picture's size
ON_BLACK = (0.22, 0.1)  # the darkest frame's light, as a share of another's
GLOW = (0.01, 0.04)  # from faint to plain


@dataclass(frozen=True, eq=False)
class Selection:
    """On a grid of cells."""

    weights: Array
    """(frames, h, w), and exactly 0 where a frame has no part."""
    confidence: Array
    """1 where some frame is plainly sharper than another, and 0 where none is."""
    crispness: Array
    """1 where the detail is fine and strong enough to hide an abrupt change of frame."""

    @property
    def whole_weight(self) -> float:
        """A frame with this much leaves nothing for any other."""
        return 1 - 1.9 * float(_least_weight(len(self.weights)))


@unit_sum
@dataclass(frozen=True)
class Focus(Checked, Method):
    """The method of `stack`: hard choices where something is sharp, and smooth ones carried in from there elsewhere."""

    penalty: float = parameter(0.12, Number(0, 100))
    """The price of a change of frame between neighbours, where the sharpest frame's evidence is about 1."""
    softness: float = parameter(0.06, Number(1e-3, 100))
    iterations: int = parameter(20, Count(0, 1000))

    @property
    def filters(self) -> Filters:
        return "near_sym_a", "qshift_06"

    def sharpness(self, survey: Survey, grid: int) -> Array:
        """On the cells of a level. Pooling by power lets one sharp hair count in a large cell."""
        cells = survey.activities[1].shape[1:]
        levels = zip(SHARES, sorted(survey.activities), strict=False)
        fine, *others = (share * resized(survey.activities[level], cells) for share, level in levels)
        found, coarse = fine + sum(others[:1]), sum(others[1:])
        ceiling = COARSE_CEILING * np.array([quantile(own, 0.2) + FAINT for own in fine], np.float32)[:, None, None]
        found += coarse * ceiling / (coarse + ceiling)
        return np.sqrt(pooled(np.square(found), grid - survey.grid))

    def plan(self, survey: Survey) -> Plan:
        with Workers(1) as workers:
            weights = self.choose(
                self.sharpness(survey, survey.grid), survey.picture(survey.grid), None, workers
            ).weights
        by_level = {level: pooled(weights, level - survey.grid) for level in survey.lowpasses}
        return Plan(resized(weights, survey.base.shape[1:]), weights=by_level, overshoot=0)

    def choose(
        self, sharpness: Array, brightness: Array, present: Array | None, workers: Workers, rivals: float = 0
    ) -> Selection:
        """From (frames, h, w) maps. `rivals` is the weight kept for frames that lose a cell but are sharp in it."""
        light = Light(brightness)
        evidence, confidence, crisp = _evidence(sharpness, light)
        if present is not None:
            evidence[~present] = -10
        weights = np.empty_like(evidence)

        def solve(strip: Window) -> None:
            window = strip.grown(self.iterations, evidence.shape[1:])
            belief = propagate(Patch(evidence).crop(window)[:, None], self.penalty, self.iterations)[:, 0]
            Patch(weights).crop(strip)[:] = softmax(
                Patch(belief, window.top).crop(strip), self.softness * _fullness(len(evidence))
            )

        workers.map(
            solve, strips(evidence.shape[1:], max(1_000_000 // len(evidence), 8 * self.iterations * evidence.shape[2]))
        )

        def settle(k: int) -> None:
            own = weights[k] + rivals * np.clip(evidence[k], 0, 1) ** 4 if rivals else weights[k]
            weights[k] = inpainted(own, confidence)
            smooth = blurred(weights[k], SOFT_BLUR)
            weights[k] = smooth + crisp * (blurred(weights[k], CRISP_BLUR) - smooth)
            if len(weights) > 2:  # of two frames, either may be the one with the glow
                weights[k] = (weights[k] + NEGLIGIBLE / len(weights)) * (1 - light.glow(k) + 1e-9)
            if present is not None:
                weights[k] = (weights[k] + 1e-9) * (present[k] | nowhere)

        nowhere = None if present is None else ~present.any(axis=0)
        workers.map(settle, range(len(weights)))
        weights /= weights.sum(axis=0)
        weights -= _least_weight(len(weights))
        return Selection(np.maximum(weights, 0, out=weights), confidence, confidence * crisp)


class Light:
    """The frames' brightness, and what it says of light that blur has spread."""

    def __init__(self, frames: Array) -> None:
        means = frames.mean(axis=(1, 2), keepdims=True)
        exposed = means >= min(np.median(means) / 2, means.max())  # a frame whose flash failed proves nothing
        self.frames, self.brightest = frames, frames.max(axis=0)
        self.darkest = frames.min(axis=0, where=exposed, initial=np.inf)
        self.brightest_nearby = _nearby_max(self.brightest)

    def veils(self) -> Array:
        """How far each frame is washed towards its surroundings, beyond the clearest frame."""
        mean = self.frames.mean(axis=0)
        veils = self.frames - np.where(
            mean < blurred(mean, NEARBY * np.sqrt(mean.size) / 2), self.darkest, self.brightest
        )
        return np.abs(veils, out=veils)

    def glow(self, frame: int) -> Array:
        """From 0 to 1: a broad patch of light where another frame is black, beside something brighter."""
        light = np.maximum(self.frames[frame], 0) + FAINT
        spread = (light - self.darkest) * ramp(self.darkest / light, *ON_BLACK) * (light < 0.85 * self.brightest_nearby)
        return np.minimum(1.5 * blurred(ramp(window_max(window_min(spread, 2), 7), *GLOW), 1), 1)


def _nearby_max(values: Array) -> Array:
    blocks = resized(window_max(values, 7), Window.whole(values.shape).coarser(4).shape)
    return resized(blurred(window_max(blocks, 2 * round(NEARBY * np.sqrt(blocks.size)) + 1), 1), values.shape)


def _evidence(sharpness: Array, light: Light) -> tuple[Array, Array, Array]:
    """Each frame's evidence, about 1 for the sharpest; the confidence; and how crisp a border may be."""
    least, most = sharpness.min(axis=0), sharpness.max(axis=0)
    noise = quantile(least, 0.25) + FAINT
    # The rim of a blurred highlight is an edge too, but it lies in a veil, near finer detail.
    evidence = light.veils()
    evidence *= np.float32(VEIL * _fullness(len(sharpness)) ** 2)
    np.minimum(evidence, np.float32(OUTSHONE) * _nearby_max(most), out=evidence)
    np.maximum(np.subtract(sharpness, evidence, out=evidence), least, out=evidence)
    best = evidence.max(axis=0) + noise
    confidence = ramp(blurred(best - noise - least, 1) / float(noise * np.log(max(len(sharpness), 2))), *SURE)
    evidence *= (best / best.mean()) ** np.float32(0.6) / best  # strong detail may outvote more neighbours
    detail = blurred(window_max(most, 3), 1) / (blurred(light.brightest - light.darkest, 1) + FAINT)
    return evidence, confidence, ramp(detail, *CRISP)


def _least_weight(frames: int) -> np.float32:
    return min(NEGLIGIBLE, np.float32(0.1 / frames))


def _fullness(frames: int) -> float:
    """From about a quarter for a pair to 1 for a dozen frames, among which several may be nearly as sharp."""
    return min(float(np.log(max(frames, 2)) / np.log(12)), 1)
