"""Slow, obvious, double-precision versions of the kernels, written as the papers are."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from fuselet import dtcwt


def window_mean(values, size):
    return ndimage.uniform_filter(values, size, mode="reflect", axes=(-2, -1))


def min_sum(costs, vertical, horizontal, iterations=10, damping=0.25):
    """Total costs, for (labels, h, w) costs under a Potts prior."""
    inbox = np.zeros((4, *costs.shape))  # from above, below, the left and the right
    for _ in range(iterations):
        new = np.zeros_like(inbox)
        for way, penalty in enumerate((vertical, vertical, horizontal, horizontal)):
            h = costs + inbox.sum(axis=0) - inbox[way ^ 1]
            sent = np.minimum(h - h.min(axis=0), penalty)
            axis, step = 1 + way // 2, 1 - 2 * (way % 2)
            new[way] = np.roll(sent, step, axis)
            np.moveaxis(new[way], axis, 0)[0 if step == 1 else -1] = 0
        inbox = damping * inbox + (1 - damping) * new
    return costs + inbox.sum(axis=0)


def energy(costs, labels, penalty):
    changes = np.count_nonzero(np.diff(labels, axis=0)) + np.count_nonzero(np.diff(labels, axis=1))
    return np.take_along_axis(costs, labels[None], 0).sum() + penalty * changes


def one_hot(scores):
    best = scores == scores.max(axis=0)
    return best / best.sum(axis=0)


def max_weights(bands):
    return one_hot(np.abs(bands))


def bp_weights(bands, sigma=0.1342, rho=0.3679, rho_vertical=None, damping=0.25, iterations=10):
    costs = (1 - np.abs(bands) / np.abs(bands).max(axis=(0, 2, 3), keepdims=True)) / (2 * sigma**2)
    penalties = -np.log([rho_vertical or rho, rho])
    return np.stack([one_hot(-min_sum(costs[:, band], *penalties, iterations, damping)) for band in range(6)], axis=1)


def cauchy_gamma(bands):
    return np.exp(window_mean(np.log(np.maximum(np.abs(bands), 255e-6)), 7))


def cauchy_weights(bands):
    """The paper's iteration, each coefficient stopping by itself."""
    gamma = cauchy_gamma(bands)
    weights, moving = np.full(bands.shape, 1 / len(bands)), np.ones(bands.shape[1:], bool)
    while moving.any():
        w, x, g = weights[:, moving], bands[:, moving], gamma[:, moving]
        total, spread = (w * x).sum(axis=0), (w * g).sum(axis=0)
        slope = -g / spread + 2 * ((total * x.conj()).real + spread * g) / (np.abs(total) ** 2 + spread**2)
        new = np.maximum(w + 0.05 * slope, 0)
        weights[:, moving] = new = new / new.sum(axis=0)
        moving[moving] = np.abs(new - w).max(axis=0) > 0.001
    return weights


def fuse(sources, weigh, levels=4, lowpass_weights=None):
    """Whole pyramids of every channel, with weights from the luminance."""
    sources = [np.atleast_3d(source).astype(float) for source in sources]
    shares = [0.298936, 0.587043, 0.114021] if sources[0].shape[2] == 3 else np.ones(sources[0].shape[2])
    guides = [dtcwt.forward(np.average(source, 2, shares), levels) for source in sources]
    weights = [weigh(np.array(bands)) for bands in zip(*(guide.highpasses for guide in guides), strict=True)]
    channels = []
    for channel in range(sources[0].shape[2]):
        pyramids = [dtcwt.forward(source[..., channel], levels) for source in sources]
        highpasses = [(w * [p.highpasses[j] for p in pyramids]).sum(axis=0) for j, w in enumerate(weights)]
        lowpass = np.average([p.lowpass for p in pyramids], 0, lowpass_weights)
        channels.append(dtcwt.inverse(replace(pyramids[0], lowpass=lowpass, highpasses=highpasses)))
    return np.dstack(channels).squeeze()


def qabf(sources, fused):
    def edges(image):
        along, down = (ndimage.sobel(image.astype(float), axis, mode="constant") for axis in (1, 0))
        return np.hypot(along, down), np.where(along == 0, np.pi / 2, np.arctan(-down / np.where(along == 0, 1, along)))

    (size, angle), kept, total = edges(fused), 0, 0
    for own_size, own_angle in map(edges, sources):
        share = np.minimum(size, own_size) / np.maximum(np.maximum(size, own_size), 1e-300)
        agreement = 1 - np.abs(own_angle - angle) / (np.pi / 2)
        quality = 0.9994 / (1 + np.exp(-15 * (share - 0.5))) * 0.9879 / (1 + np.exp(-22 * (agreement - 0.8)))
        kept, total = kept + (quality * own_size).sum(), total + own_size.sum()
    return kept / total


def blend_by_maps(sources, plan, filters, grid):
    """What the engine makes of a method's plan, from whole pyramids of grey sources in 0…1.

    The levels up to `grid` share one map, which weighs the pixels that their subbands add up to.
    """
    levels, (height, width) = max(plan.weights), sources[0].shape
    pyramids = [dtcwt.forward(source, levels, filters) for source in sources]
    factors = {level: weights * plan.gains.get(level, 1) for level, weights in plan.weights.items()}
    fine = [source - dtcwt.inverse(_without_levels(own, grid)) for source, own in zip(sources, pyramids, strict=True)]
    enlarged = ndimage.zoom(factors[grid], (1, 2**grid, 2**grid), order=1, mode="nearest", grid_mode=True)
    highpasses = [
        (factors[level][:, None] * bands).sum(axis=0) if level > grid else bands[0]
        for level, bands in enumerate(map(np.array, zip(*(own.highpasses for own in pyramids), strict=True)), 1)
    ]
    lowpass = (plan.lowpass * [own.lowpass for own in pyramids]).sum(axis=0)
    coarse = dtcwt.inverse(_without_levels(replace(pyramids[0], lowpass=lowpass, highpasses=highpasses), grid))
    fused = coarse + (enlarged[:, :height, :width] * fine).sum(axis=0)
    if plan.overshoot is None:
        return fused
    return np.clip(fused, np.min(sources, axis=0) - plan.overshoot, np.max(sources, axis=0) + plan.overshoot)


def _without_levels(pyramid, last):
    return replace(pyramid, highpasses=[bands * (level > last) for level, bands in enumerate(pyramid.highpasses, 1)])


def activity(source, level, filters):
    return np.sqrt(np.square(np.abs(dtcwt.forward(source, level, filters).highpasses[-1])).mean(axis=0))
