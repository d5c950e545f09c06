"""The weighted sum of the sources' subbands or images, less the base source's."""

import numpy as np

from fuselet.image import Array, Patch
from fuselet.runtime.kernel import kernel
from fuselet.runtime.memory import flat
from fuselet.runtime.vectors import LANES, load, load_deinterleaved, repeated, store, store_interleaved


def weighted_sum(bands: Patch, weights: Patch, owners: list[int], minus: int) -> Patch:
    """Σ weight · subbands, less the subbands of source `minus` if it is among their owners.

    Subbands are (owners, planes, 6, h, w). The result, (planes, 6, h, w), takes the first owner's place.
    """
    parts, factors = flat(bands.values).view(np.float32), weights.values.view(np.float32).ravel()
    corner, per_part = bands.window.inside(weights.window).corner, np.iscomplexobj(weights.values)
    _sum(parts, bands.values.shape, factors, weights.values.shape, corner, per_part, np.array(owners), minus)
    return bands.part(0)


@kernel
def _sum(
    bands: Array, shape: tuple[int, int, int, int, int], weights: Array, weights_shape: tuple[int, int, int, int],
    corner: tuple[int, int], per_part: bool, owners: Array, minus: int,
) -> None:  # fmt: skip
    _, planes, _, height, width = shape
    _, orientations, rows, pitch = weights_shape
    for index in range(planes * 6):
        for y in range(height):
            out = 2 * (index * height + y) * width
            for k, owner in enumerate(owners):
                own, bias = out + k * (bands.size // len(owners)), repeated(owner == minus, bands)
                at = ((owner * orientations + index % orientations) * rows + corner[0] + y) * pitch + corner[1]
                for x in range(0, width, LANES):
                    if per_part:
                        weight = load_deinterleaved(weights, 2 * (at + x), 2, width - x)
                    else:
                        weight = load(weights, at + x, width - x), load(weights, at + x, width - x)
                    real, imaginary = load_deinterleaved(bands, own + 2 * x, 2, width - x)
                    term = (weight[0] - bias) * real, (weight[1] - bias) * imaginary
                    if k:
                        real, imaginary = load_deinterleaved(bands, out + 2 * x, 2, width - x)
                        term = real + term[0], imaginary + term[1]
                    store_interleaved(bands, out + 2 * x, term, width - x)


def add_weighted(out: Patch, images: list[Array], factors: Patch) -> None:
    """Add each owner's factor times its planes. Those come in runs of one or more owners', over `out`'s window."""
    corner, pitch = out.window.inside(factors.window), factors.values.shape[-1]
    by_owner = (planes for run in images for planes in run.reshape(-1, *out.values.shape))
    for planes, factor in zip(by_owner, factors.values, strict=True):
        _add(flat(out.values), planes.ravel(), planes.shape, factor.ravel()[corner.top * pitch + corner.left :], pitch)


@kernel
def _add(out: Array, image: Array, shape: tuple[int, int, int], weights: Array, pitch: int) -> None:
    planes, height, width = shape
    for y in range(height):
        for x in range(0, width, LANES):
            weight = load(weights, y * pitch + x, width - x)
            for plane in range(planes):
                at = (plane * height + y) * width + x
                store(out, at, load(out, at, width - x) + weight * load(image, at, width - x), width - x)
