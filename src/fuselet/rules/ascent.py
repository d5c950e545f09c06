"""The stochastic ascent that the likelihood rules share.

Each coefficient takes the samples of its window in row-major order, one per step: w ← |w + rate · slope|,
divided by the sum, until a step moves w by no more than the tolerance. A run of coefficients steps together.
"""

from typing import NamedTuple

import numpy as np

from fuselet.runtime.kernel import inlined, kernel, unsigned
from fuselet.runtime.memory import contiguous
from fuselet.runtime.types import Array, Real

CAUCHY_SUM, STABLE_SUM, CAUCHY_PRIOR, GGD_PRIOR = range(4)
RUN = 64
TABLE = 512
GGD_VARIANCES = (1.2337, 10.517)  # of ln|u|, at β = 2 and β = 0.1

single = np.float32
ONE, EPSILON = single(1), single(2.0**-52)


class Law(NamedTuple):
    kind: int
    table: Array
    location: Array | None = None
    scale: Array | None = None
    alpha: float = 1.0


def climb(values: Array, law: Law, window: int, rate: float, tolerance: float) -> Array:
    """Weights for real (sources, h, w) values."""
    _, _, width = values.shape
    half, spare, real = window // 2, -width % RUN, values.dtype.type

    def whole_runs(maps: Array | None) -> Array:
        return np.pad(np.zeros_like(values) if maps is None else maps, ((0, 0), (0, 0), (0, spare)), mode="edge")

    padded = np.pad(values, ((0, 0), (half, half), (half, half + spare)), mode="symmetric")
    location, scale = whole_runs(law.location), whole_runs(law.scale)
    weights = np.empty_like(scale)
    constants = law.kind, single(law.alpha), law.table, real(rate), real(tolerance)
    _climb(contiguous(padded, real), location, scale, *constants, weights)
    return weights[..., :width]


# The C library's log and exp keep a loop scalar. These are good to single precision.


@inlined
def _log(x: Real) -> Real:
    bits = single(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between √½ and √2
    mantissa = np.int32(bits - (exponent << 23)).view(single)
    z = (mantissa - ONE) / (mantissa + ONE)
    series = single(2) + z * z * (single(2 / 3) + z * z * (single(2 / 5) + z * z * single(2 / 7)))
    return single(np.int32(exponent)) * single(np.log(2)) + z * series


@inlined
def _exp(x: Real) -> Real:
    twos = min(max(single(x) * single(1 / np.log(2)), single(-120)), single(120))
    whole = np.rint(twos)
    rest, series = (twos - whole) * single(np.log(2)), ONE
    for order in range(6, 0, -1):
        series = ONE + series * rest * single(1 / order)
    return series * np.int32((np.int32(whole) + 127) << 23).view(single)


@inlined
def _look_up(table: Array, row: int, position: Real) -> Real:
    """Interpolate at a position from 0 to 1."""
    place = min(max(position, single(0)), single(1 - 1e-6)) * single(TABLE - 1)
    below = np.floor(place)
    index = unsigned(np.uint32(below))
    return table[row, index] + (place - below) * (table[row, index + unsigned(1)] - table[row, index])


@inlined
def _mix(weights: Array, values: Array, out: Array) -> None:
    out[:] = 0
    for k in range(len(weights)):
        for x in range(RUN):
            out[x] += weights[k, x] * values[k, x]


@inlined
def _cauchy_slopes(weights: Array, sample: Array, scale: Array, mixed: Array, spread: Array, slopes: Array) -> None:
    _mix(weights, scale, spread)
    for k in range(len(weights)):
        for x in range(RUN):
            along = mixed[x] * sample[k, x] + spread[x] * scale[k, x]
            slopes[k, x] = (along + along) / (mixed[x] * mixed[x] + spread[x] * spread[x]) - scale[k, x] / spread[x]


@inlined
def _stable_slopes(
    weights: Array, sample: Array, scale: Array, mixed: Array, alpha: Real, table: Array, work: Array, slopes: Array
) -> None:
    power, pull, rest = work[0], work[1], work[2]
    power[:] = 0
    for k in range(len(weights)):
        for x in range(RUN):
            slopes[k, x] = scale[k, x] * _exp((alpha - ONE) * _log(max(weights[k, x], single(1e-6)) * scale[k, x]))
            power[x] += weights[k, x] * slopes[k, x]
    for x in range(RUN):
        pull[x] = _exp(-_log(power[x]) / alpha)
    for x in range(RUN):
        z = single(mixed[x] * pull[x])
        score = _look_up(table, 0, abs(z) / (ONE + abs(z))) * z / (ONE + z * z)
        pull[x], rest[x] = score * pull[x], (ONE - z * score) / power[x]
    for k in range(len(weights)):
        for x in range(RUN):
            slopes[k, x] = pull[x] * sample[k, x] + rest[x] * slopes[k, x]


@inlined
def _prior_slopes(
    weights: Array, samples: Array, step: int, mixed: Array, kind: int, table: Array, work: Array, slopes: Array
) -> None:
    mean, variance, score = work[0], work[1], work[2]
    work[:] = 0
    count = single(len(samples))
    for t in range(len(samples)):
        _mix(weights, samples[t], score)
        for x in range(RUN):
            logarithm = _log(abs(score[x]) + EPSILON)
            mean[x] += logarithm / count
            variance[x] += logarithm * logarithm
    if kind == CAUCHY_PRIOR:
        for x in range(RUN):
            score[x] = (mixed[x] + mixed[x]) / (mixed[x] * mixed[x] + _exp(mean[x] + mean[x]))
    else:
        least, most = single(GGD_VARIANCES[0]), single(GGD_VARIANCES[1])
        for x in range(RUN):
            spread = single(variance[x] - count * mean[x] * mean[x]) / max(count - ONE, ONE)
            variance[x] = _look_up(table, 0, (spread - least) / (most - least))
            mean[x] -= _look_up(table, 1, (spread - least) / (most - least))
        for x in range(RUN):
            shape, log_scale = variance[x], mean[x]
            size = abs(mixed[x]) + single(0.01) * _exp(log_scale)  # the score is unbounded at 0 for β < 1
            score[x] = np.sign(mixed[x]) * shape * _exp((shape - ONE) * _log(size) - shape * log_scale)
    for k in range(len(weights)):
        for x in range(RUN):
            slopes[k, x] = score[x] * samples[step, k, x]


@kernel
def _climb(
    padded: Array, location: Array, scales: Array, kind: int, alpha: Real, table: Array, rate: Real, tolerance: Real,
    out: Array,
) -> None:  # fmt: skip
    sources, height, width = out.shape
    window = padded.shape[1] - height + 1
    samples, work = np.empty((window * window, sources, RUN), out.dtype), np.empty((3, RUN), out.dtype)
    weights, slopes, scale = np.empty_like(samples[0]), np.empty_like(samples[0]), np.empty_like(samples[0])
    mixed, total = np.empty_like(work[0]), np.empty_like(work[0])
    moved, moving = np.empty_like(work[0]), np.empty_like(work[0])
    for y in range(height):
        for left in range(0, width, RUN):
            start = unsigned(left)
            for k in range(sources):
                for x in range(unsigned(RUN)):
                    scale[k, x] = scales[k, y, start + x]
                for t in range(window * window):
                    row, column = y + t // window, unsigned(left + t % window)
                    for x in range(unsigned(RUN)):
                        samples[t, k, x] = padded[k, row, column + x] - location[k, y, start + x]
            weights[:], moving[:] = 1 / sources, 1
            for step in range(window * window):
                _mix(weights, samples[step], mixed)
                if kind == CAUCHY_SUM:
                    _cauchy_slopes(weights, samples[step], scale, mixed, total, slopes)
                elif kind == STABLE_SUM:
                    _stable_slopes(weights, samples[step], scale, mixed, alpha, table, work, slopes)
                else:
                    _prior_slopes(weights, samples, step, mixed, kind, table, work, slopes)
                total[:], moved[:] = 0, 0
                for k in range(sources):
                    for x in range(RUN):
                        slopes[k, x] = abs(weights[k, x] + rate * slopes[k, x])
                        total[x] += slopes[k, x]
                for k in range(sources):
                    for x in range(RUN):
                        change = moving[x] * (slopes[k, x] / total[x] - weights[k, x])
                        weights[k, x] += change
                        moved[x] += change * change
                unsettled = False
                for x in range(RUN):
                    moving[x] = moved[x] > tolerance * tolerance
                    unsettled |= moved[x] > tolerance * tolerance
                if not unsettled:
                    break
            for k in range(sources):
                for x in range(unsigned(RUN)):
                    out[k, y, start + x] = weights[k, x]
