"""From the evidence to weights: belief propagation with the frames as labels, and a softmax at each scale."""

from dataclasses import dataclass

import numpy as np

from fuselet.dtcwt.banks import Filters
from fuselet.engine.method import Method
from fuselet.fusion.methods.focus.cues import USUAL_COUNT, Cues, activities_on
from fuselet.fusion.methods.focus.network import evidence
from fuselet.image import Array, Patch, Window
from fuselet.image.filters import halved, resized, window_max
from fuselet.image.windows import strips
from fuselet.propagation import propagate
from fuselet.rules import Plan, Survey
from fuselet.rules.parameters import Checked, Count, Number, parameter, unit_sum
from fuselet.runtime.threads import Workers

NAT = 0.06  # the evidence for a frame that the network finds e times as likely
FLOOR = 3  # times the noise's power: fainter detail is averaged
OUTWEIGHED = np.float32(0.01)  # of the greatest weight. Without it, a long stack's many blurred frames would add up.
GLOW, MINOR = 25, 0.3  # that share grows by 1 / GLOW for each unit of noise that a frame is brighter, up to MINOR
ABSENT = np.float32(-1e4)


@dataclass(frozen=True, eq=False)
class Selection:
    """Maps of (frames, h, w), which are exactly 0 where a frame has no part."""

    mix: Array
    """On the cells: the weights of the pixels."""
    priors: Array
    """Likewise, for the fine subbands, before their own power is counted."""
    scales: list[Array]
    """The weights of the coarse bands: on the cells, and on each halving of them."""
    floor: float
    """The power under which a subband holds only noise."""


@unit_sum
@dataclass(frozen=True)
class Focus(Checked, Method):
    """The method of `stack`."""

    penalty: float = parameter(0.12, Number(0, 100))
    """The price of a change of frame between neighbours. It counts for less, the more frames there are."""
    softness: float = parameter(NAT, Number(1e-3, 100))
    """Less gives harder choices."""
    iterations: int = parameter(20, Count(0, 1000))

    @property
    def filters(self) -> Filters:
        return "near_sym_a", "qshift_06"

    def plan(self, survey: Survey) -> Plan:
        """For `fuse`, which takes one map for all orientations."""
        with Workers(1) as workers:
            found = self.choose(
                Cues(activities_on(survey, survey.grid), survey.picture(survey.grid)[:, None]),
                survey.grid,
                None,
                workers,
            )
        maps, weights = [found.mix, *found.scales], {}
        for level in survey.lowpasses:
            own = maps[level - survey.grid] if level - survey.grid < len(maps) else maps[-1]
            weights[level] = resized(own, survey.picture(level).shape[1:])
        return Plan(resized(weights[survey.levels], survey.base.shape[1:]), weights=weights, overshoot=0)

    def choose(self, cues: Cues, grid: int, present: Array | None, workers: Workers) -> Selection:
        """`present` says which cells each frame covers."""
        fine, coarse = evidence(cues, workers)
        if present is not None:
            fine[:, ~present & present.any(axis=0)] = ABSENT
        # Few frames lie far apart in focus, so each rules a wide region, and small misfits between them show.
        # A wider cell holds more for each length of its border.
        price = self.penalty / NAT * USUAL_COUNT / len(cues) ** 2 * 2.0 ** min(2 - grid, 0)
        support = agreed(fine[0], price, self.iterations, workers)
        support -= fine[0]
        fine += support
        for own in coarse:
            own += (support := halved(support))
        del support
        mix, priors, scales = fine[0], fine[1], [fine[2], *coarse]
        floor, hardness = float(FLOOR * cues.noise**2), np.float32(NAT / self.softness)

        def weigh(own: Array) -> None:
            own -= own.max(axis=0)
            own *= hardness
            np.exp(np.maximum(own, np.float32(-25), out=own), out=own)
            if own is priors:
                own *= _could_win(own, cues.activities, floor)
            else:
                _drop_small_shares(own, cues)
                own /= own.sum(axis=0)

        workers.map(weigh, [priors, mix, *scales])
        return Selection(mix, priors, scales, floor)


def agreed(evidence: Array, price: float, iterations: int, workers: Workers) -> Array:
    """Beliefs, from (frames, h, w) evidence."""
    beliefs, shape = np.empty_like(evidence), evidence.shape[1:]

    def solve(strip: Window) -> None:
        window = strip.grown(iterations, shape)
        found = propagate(Patch(evidence).crop(window)[:, None], price, iterations)[:, 0]
        Patch(beliefs).crop(strip)[:] = Patch(found, window.top).crop(strip)

    workers.map(solve, strips(shape, max(1_000_000 // len(evidence), 8 * iterations * shape[1])))
    return beliefs


def _drop_small_shares(weights: Array, cues: Cues) -> None:
    """A small share of a frame lowers the noise, but if that frame is far brighter than the leading one, it glows."""
    light = cues.means[:, 0]
    while light.shape != weights.shape:
        light = halved(light)
    leading = np.max(light, axis=0, where=weights == 1, initial=-np.inf)
    for own, weight in zip(light, weights, strict=True):
        weight -= np.clip(window_max(own - leading, 3) / (GLOW * cues.noise), OUTWEIGHED, MINOR)
    np.maximum(weights, 0, out=weights)


def _could_win(priors: Array, activities: Array, floor: float) -> Array:
    """False for frames that are outweighed, even if their power lies in an orientation that the others lack."""
    strength = np.square(activities[:, 1])
    strength += np.float32(floor)
    strength *= strength
    strength *= priors
    return strength > OUTWEIGHED * strength.max(axis=0)
