"""The weighted sum of the sources' subbands."""

import numpy as np

from fuselet.runtime.kernel import Array, kernel, unsigned
from fuselet.runtime.windows import Patch, Window


def weighted_sum(bands: Patch, weights: Patch, window: Window, minus: int = -1) -> Array:
    """Σ weight · subbands over a window, less the subbands of source `minus`.

    Subbands are (sources, planes, 6, h, w) and the result is (planes, 6, h, w).
    """
    out = np.empty((bands.values.shape[1], 6, *window.shape), np.complex64)
    _accumulate(
        bands.values.view(np.float32),
        (window.top - bands.top, window.left - bands.left),
        weights.values.view(np.float32),
        (window.top - weights.top, window.left - weights.left),
        np.iscomplexobj(weights.values),
        minus,
        out.view(np.float32),
    )
    return out


@kernel
def _accumulate(
    bands: Array, bands_at: tuple[int, int], weights: Array, weights_at: tuple[int, int], per_part: bool, minus: int,
    out: Array,
) -> None:  # fmt: skip
    planes, _, height, width = out.shape
    left, start = unsigned(2 * bands_at[1]), unsigned(weights_at[1] * (1 + per_part))
    for plane in range(planes):
        for band in range(6):
            shared = band if weights.shape[1] == 6 else 0
            for y in range(height):
                out[plane, band, y] = 0
                row, weight_row = bands_at[0] + y, weights_at[0] + y
                for k in range(len(bands)):
                    bias = np.float32(k == minus)
                    if per_part:
                        for x in range(unsigned(width)):
                            weight = weights[k, shared, weight_row, start + x] - bias
                            out[plane, band, y, x] += weight * bands[k, plane, band, row, left + x]
                    else:
                        for x in range(unsigned(width // 2)):
                            weight = weights[k, shared, weight_row, start + x] - bias
                            for part in (x + x, x + x + unsigned(1)):
                                out[plane, band, y, part] += weight * bands[k, plane, band, row, left + part]
