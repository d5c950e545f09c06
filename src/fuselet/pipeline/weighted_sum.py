"""The weighted sum of the sources' subbands."""

import numpy as np

from fuselet.runtime.kernel import Array, kernel, unsigned
from fuselet.runtime.windows import Patch, Window


def weighted_sum(bands: Patch, weights: Patch, owners: list[int], window: Window, minus: int) -> Array:
    """Σ weight · subbands over a window, less the subbands of source `minus` if it is among their owners.

    Subbands are (owners, planes, 6, h, w) and the result is (planes, 6, h, w).
    """
    out = np.empty((bands.values.shape[1], 6, *window.shape), np.complex64)
    bands_at, weights_at = ((window.top - patch.top, window.left - patch.left) for patch in (bands, weights))
    parts, per_part = bands.values.view(np.float32), np.iscomplexobj(weights.values)
    _accumulate(
        parts,
        bands_at,
        weights.values.view(np.float32),
        weights_at,
        per_part,
        np.array(owners),
        minus,
        out.view(np.float32),
    )
    return out


@kernel
def _accumulate(
    bands: Array,
    bands_at: tuple[int, int],
    weights: Array,
    weights_at: tuple[int, int],
    per_part: bool,
    owners: Array,
    minus: int,
    out: Array,
) -> None:
    planes, _, height, width = out.shape
    left, start = unsigned(2 * bands_at[1]), unsigned(weights_at[1] * (1 + per_part))
    factors = np.empty(width, np.float32)
    for y in range(height):
        row, weight_row = bands_at[0] + y, weights_at[0] + y
        for k, owner in enumerate(owners):
            bias = np.float32(owner == minus)
            for band in range(6):
                if per_part and band < weights.shape[1]:
                    for x in range(unsigned(width)):
                        factors[x] = weights[owner, band, weight_row, start + x] - bias
                elif band < weights.shape[1]:
                    for x in range(unsigned(width // 2)):
                        factors[x + x] = factors[x + x + unsigned(1)] = (
                            weights[owner, band, weight_row, start + x] - bias
                        )
                for plane in range(planes):
                    for x in range(unsigned(width)):
                        term = factors[x] * bands[k, plane, band, row, left + x]
                        out[plane, band, y, x] = out[plane, band, y, x] + term if k else term


def add_weighted(out: Patch, images: Patch, weights: Patch, owners: list[int], minus: int) -> None:
    """Add the same sum of (owners, planes, h, w) images, over all of `out`."""
    images_at, weights_at = ((out.top - patch.top, out.left - patch.left) for patch in (images, weights))
    _add(out.values, images.values, images_at, weights.values, weights_at, np.array(owners), minus)


@kernel
def _add(
    out: Array,
    images: Array,
    images_at: tuple[int, int],
    weights: Array,
    weights_at: tuple[int, int],
    owners: Array,
    minus: int,
) -> None:
    planes, height, width = out.shape
    left, start, total = unsigned(images_at[1]), unsigned(weights_at[1]), np.empty(width, np.float32)
    for y in range(height):
        row, weight_row = images_at[0] + y, weights_at[0] + y
        for plane in range(planes):
            total[:] = 0
            for k, owner in enumerate(owners):
                bias = np.float32(owner == minus)
                for x in range(unsigned(width)):
                    total[x] += (weights[owner, 0, weight_row, start + x] - bias) * images[k, plane, row, left + x]
            for x in range(width):
                out[plane, y, x] += total[x]
