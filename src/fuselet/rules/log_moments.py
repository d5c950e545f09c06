"""Heavy-tailed laws fitted by the mean and variance of ln|x| (Ma and Nikias 1995)."""

import numpy as np

from fuselet.runtime.types import Array

EPSILON = 2.0**-52
GGD_SHAPES = (0.1, 2.0)


def log_magnitudes(values: Array) -> Array:
    logs = np.abs(values) + EPSILON
    return np.log(logs, out=logs)


def log_sums(parts: Array) -> dict[str, Array]:
    """Totals of a piece of some subbands, from which `log_variance` follows for the whole."""
    logs = log_magnitudes(parts)
    first, second = (power.sum(axis=(-2, -1), keepdims=True, dtype=np.float64) for power in (logs, logs * logs))
    return {"log sums": np.stack([np.full_like(first, logs.shape[-2] * logs.shape[-1]), first, second])}


def log_variance(measures: dict[str, Array], unbiased: bool = False) -> Array:
    count, first, second = measures["log sums"].sum(axis=(-2, -1), keepdims=True)
    return (second - first * first / count) / np.maximum(count - unbiased, 1)


def stable_alpha(variance: Array) -> Array:
    return 1 / np.sqrt(np.maximum(6 / np.pi**2 * variance - 0.5, 0.25))


def stable_scale(mean: Array, alpha: Array | float) -> Array:
    return np.exp(mean + np.euler_gamma * (1 - 1 / alpha))


def ggd_shape(variance: Array) -> Array:
    """The β of a generalised Gaussian that solves ψ′(1/β) / β² = variance, by bisection."""
    from scipy.special import zeta

    shape, step = np.full(variance.shape, np.mean(GGD_SHAPES)), np.ptp(GGD_SHAPES) / 2
    for _ in range(45):
        step /= 2
        shape += np.where(zeta(2, 1 / shape) / shape**2 > variance, step, -step)
    return shape
