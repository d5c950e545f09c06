"""The coarse scales of a stack, blended from the cells' mean colours."""

from collections.abc import Iterator

import numpy as np

from fuselet.fusion.methods.focus.method import Selection
from fuselet.image import Array
from fuselet.image.filters import doubled, halved, smoothed
from fuselet.runtime.threads import Workers


def bands_of(colours: Array, count: int) -> Iterator[Array]:
    """A Laplacian pyramid, whose last band is the low-pass."""
    for _ in range(count - 1):
        coarser = halved(smoothed(colours))
        yield colours - doubled(coarser, colours.shape[-2:])
        colours = coarser
    yield colours


def correction(colours: Array, selection: Selection, workers: Workers) -> Array:
    """(planes, h, w): what the mixed pixels lack of each band's own blend, from (frames, planes, h, w) means.

    Mixing copies a frame's local brightness along with its detail, which would make blotches and halos.
    """

    def of_channel(channel: int) -> Array:
        frames = colours[:, channel]
        mixed = np.einsum("kyx,kyx->yx", selection.mix, frames)
        totals = [np.zeros_like(weights[0]) for weights in selection.scales]
        for index, frame in enumerate(frames):
            for total, weights, band in zip(
                totals, selection.scales, bands_of(frame - mixed, len(totals)), strict=True
            ):
                total += weights[index] * band
        found = totals.pop()
        for total in reversed(totals):
            found = total + doubled(found, total.shape)
        return found

    return np.array(workers.map(of_channel, range(colours.shape[1])))
