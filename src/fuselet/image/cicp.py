"""What the code points of ITU-T H.273 stand for: primaries and transfer curves."""

import numpy as np

from fuselet.runtime.types import Array

LINEAR, PQ, HLG = 8, 16, 18
SRGB = (1, 13)
D65, ILLUMINANT_C, P3 = (0.3127, 0.329), (0.31, 0.316), (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
PRIMARIES = {  # the x and y of white, red, green and blue
    1: (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06),
    4: (*ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    8: (*ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *P3),
    12: (*D65, *P3),
    22: (*D65, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
GAMMAS = {4: 2.2, 5: 2.8, LINEAR: 1.0, 17: 2.6}


def code_points(cicp: tuple[int, int]) -> tuple[int, int]:
    """With sRGB's for those that are unspecified, and for the television curves, which screens show as sRGB."""
    return cicp[0] if cicp[0] in PRIMARIES else SRGB[0], cicp[1] if cicp[1] in (*GAMMAS, PQ, HLG) else SRGB[1]


def light_of(signal: Array, transfer: int) -> Array:
    """Both from 0 to 1, for the curves that are no plain power."""
    return {PQ: _pq_light, HLG: _hlg_light}.get(transfer, _srgb_light)(signal)


def _srgb_light(signal: Array) -> Array:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _pq_light(signal: Array) -> Array:
    power = signal ** (32 / 2523)
    return _rolled_off(10000 * (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305))


def _hlg_light(signal: Array) -> Array:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _rolled_off(1000 * scene**1.2)


def _rolled_off(nits: Array) -> Array:
    """For programs that do not read code points: true up to half of HDR's diffuse white, and compressed above."""
    light = nits / 203
    return np.where(light <= 0.5, light, 1 - 0.25 / np.maximum(light, 0.5))
