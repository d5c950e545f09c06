"""How the bands' sensor sees what the pan band shows: its blur and its misregistration, measured from the pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fuselet.image import Array, Image, Patch, Shape, Window
from fuselet.image.filters import blurred
from fuselet.image.luminance import read_planes
from fuselet.pansharpening.taps import Run, Taps, along_rows, down_columns, footprint
from fuselet.runtime.threads import Workers

USUAL_BLUR = 0.494  # pixels: the Gaussian with a gain of 0.3 at Nyquist, as satellites' bands have
USUAL_OPTICS = float(np.sqrt(USUAL_BLUR**2 - 1 / 12))  # of that, what the width of the detector does not explain
MOST_BLUR = 1.5
FURTHEST = 3  # band pixels out of register
SAMPLES, SAMPLE_SIDE, MOST_PAN_SIDE = 3, 64, 512  # the windows that are measured: how many each way, and their size
LEAST_EXPLAINED = 0.25  # of the pan band's detail: below this, blur and shift are left as they are assumed
NUDGE, SETTLED, MOST_STEPS = 0.02, 0.005, 12  # band pixels; and the steps of Gauss and Newton's method


@dataclass(frozen=True)
class Sensor:
    """Lengths are in band pixels, and pairs are down and across."""

    pan_shape: Shape
    scale: tuple[float, float]
    offset: tuple[float, float]
    """Pan pixel i lies at scale · i + offset."""
    blur: float = USUAL_OPTICS
    """The deviation of a Gaussian, beyond the averaging over each pixel."""

    def in_bands(self, window: Window, shape: Shape) -> list[Run]:
        """Where the rows and the columns of a window of the pan band lie in bands of this shape."""
        return [Run(window[2 * k], window[2 * k + 1], self.scale[k], self.offset[k], shape[k]) for k in range(2)]

    def under(self, window: Window) -> Window:
        """The pan pixels that a window of the bands sees."""
        rows, columns = self._taps(window)
        return Window(*rows.span, *columns.span)

    def seen(self, pan: Patch, window: Window) -> Array:
        """The pan band as this sensor would show it: (1, h, w)."""
        rows, columns = self._taps(window)
        return along_rows(Patch(down_columns(pan, rows), 0, pan.left), columns)

    def changed(self, by: Array) -> "Sensor":
        """In offset, and in the variance of the blur."""
        down, across, variance = by.tolist()
        offset = self.offset[0] + down, self.offset[1] + across
        return replace(self, offset=offset, blur=float(np.sqrt(np.clip(self.blur**2 + variance, 0, MOST_BLUR**2))))

    def _taps(self, window: Window) -> list[Taps]:
        axes = zip((window[:2], window[2:]), self.scale, self.offset, self.pan_shape, strict=True)
        return [footprint(Run(*own, 1 / scale, -offset / scale, size), self.blur) for own, scale, offset, size in axes]


class Sample(NamedTuple):
    window: Window
    pan: Patch
    """With room for any blur and shift that are tried."""
    detail: Array
    """The bands', (bands, h, w)."""
    known: Array
    """(h, w): 1 where neither picture has a gap."""


class Measured(NamedTuple):
    sensor: Sensor
    products: Array
    """The mean power of the reduced pan band's detail, and then its mean product with each band's."""
    softening: float
    """The variance of the blur that the pan band needs to be no sharper than real bands are, in its own pixels."""


def measured(sensor: Sensor, pan: Image, bands: Image, workers: Workers) -> Measured:
    """The blur and shift under which some mix of the bands' finest detail best explains the pan band's."""
    samples = workers.map(lambda window: _sample(sensor, pan, bands, window), _sample_windows(sensor, bands.shape))
    details = np.hstack([own.detail.reshape(bands.channels, -1) for own in samples]).astype(np.float64)

    def seen(through: Sensor) -> Array:
        parts = [finest(through.seen(own.pan, own.window))[0] * own.known for own in samples]
        return np.concatenate(parts, axis=None, dtype=np.float64)

    def unexplained(through: Sensor) -> Array:
        """As a share of all the detail, since more blur would otherwise always leave less."""
        detail = seen(through)
        detail /= np.linalg.norm(detail) or 1
        return detail - (unmixing @ (details @ detail)) @ details

    unmixing = np.linalg.pinv(details @ details.T, 1e-9, hermitian=True)
    found = sensor.changed(np.array([*_whole_shift(sensor, samples, unmixing), 0]))
    step = np.ones(3)
    for _ in range(MOST_STEPS):
        rest = unexplained(found)
        if np.abs(step).max() > 5 * NUDGE:  # after a small step, the slopes still serve
            slopes = (rest - np.array([unexplained(found.changed(own)) for own in NUDGE * np.eye(3)])) / NUDGE
        step = np.clip(np.linalg.lstsq(slopes @ slopes.T, slopes @ rest, 1e-6)[0], -0.5, 0.5)
        if np.abs(np.subtract(found.offset, sensor.offset) + step[:2]).max() > FURTHEST:
            break
        before, found = found, found.changed(step)
        step[2] = found.blur**2 - before.blur**2
        if np.abs(step).max() < SETTLED:
            break
    by_chance = 100 * (bands.channels + 3) / details.shape[1]  # ample, since neighbouring pixels are alike
    sensor = found if 1 - rest @ rest > max(LEAST_EXPLAINED, by_chance) else sensor
    detail = seen(sensor)
    products = np.array([detail @ detail, *details @ detail]) / max(sum(own.known.sum() for own in samples), 1)
    return Measured(sensor, products.astype(np.float32), _softening([own.pan.values[0] for own in samples]))


def finest(planes: Array) -> Array:
    return planes - blurred(planes, 1)


def pan_under(pan: Image, window: Window) -> Patch:
    patch = Patch.blank(1, window)
    read_planes(pan, window, patch.values)
    return patch


def _sample_windows(sensor: Sensor, shape: Shape) -> list[Window]:
    """Spread evenly over the bands that the pan band covers."""
    spans = []
    for _, stop, scale, offset, size in sensor.in_bands(Window.whole(sensor.pan_shape), shape):
        first, last = np.clip(np.rint(sorted([offset, scale * (stop - 1) + offset])), 0, size - 1).astype(int).tolist()
        length = last + 1 - first
        side = min(SAMPLE_SIDE, max(int(MOST_PAN_SIDE * abs(scale)), SAMPLE_SIDE // 4), length)
        count = min(SAMPLES, round(length / side))
        side = min(side, length // count)
        starts = [first + (2 * k + 1) * length // (2 * count) - side // 2 for k in range(count)]
        spans.append([(start, start + side) for start in starts])
    return [Window(*rows, *columns) for rows, columns in product(*spans)]


def _sample(sensor: Sensor, pan: Image, bands: Image, window: Window) -> Sample:
    top, bottom, left, right = window
    wide = Window(top - FURTHEST - 1, bottom + FURTHEST + 1, left - FURTHEST - 1, right + FURTHEST + 1)
    under, known = replace(sensor, blur=MOST_BLUR).under(wide), np.ones(window.shape, np.float32)
    if pan.mask is not None:
        known *= sensor.seen(Patch(pan.mask[under.slices][None, ..., 0] > 0, *under.corner), window)[0] > 0.99
    if bands.mask is not None:
        known *= (bands.mask[window.slices] > 0).all(axis=2)
    return Sample(window, pan_under(pan, under), finest(bands.planes(window)) * known, known)


def _whole_shift(sensor: Sensor, samples: Sequence[Sample], unmixing: Array) -> tuple[int, int]:
    """The nearest in whole pixels. Of equally good ones, as on a regular pattern, the least."""
    shifts = sorted(product(steps := range(-FURTHEST, FURTHEST + 1), steps), key=lambda own: own[0] ** 2 + own[1] ** 2)
    products = np.zeros((len(shifts), len(unmixing)))
    for own in samples:
        seen = np.pad(finest(sensor.seen(own.pan, own.window))[0], FURTHEST)
        views = np.lib.stride_tricks.sliding_window_view(seen, own.known.shape)
        moved = np.array([views[FURTHEST - down, FURTHEST - across].ravel() for down, across in shifts])
        products += moved @ own.detail.reshape(len(unmixing), -1).T
    explained = np.einsum("sa,ab,sb->s", products, unmixing, products)
    return shifts[int(np.argmax(explained >= 0.9 * explained.max()))]


def _softening(pans: Sequence[Array]) -> float:
    """A scene's power falls as a power of the frequency, so what bends that line is the blur."""
    side = min(128, *(length for own in pans for length in own.shape))
    if side < 32:
        return 0
    taper = np.outer(np.hanning(side), np.hanning(side))
    blocks = np.array([own[(len(own) - side) // 2 :, (own.shape[1] - side) // 2 :][:side, :side] for own in pans])
    power = np.square(np.abs(np.fft.rfft2((blocks - blocks.mean(axis=(1, 2), keepdims=True)) * taper))).sum(axis=0)
    rings = np.rint(side * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))).astype(int).ravel()
    used = np.arange(side // 12, side // 2)
    means, frequencies = (np.bincount(rings, power.ravel()) / np.bincount(rings))[used], used / side
    terms = np.column_stack([np.ones(len(used)), np.log(frequencies), -np.square(2 * np.pi * frequencies)])
    variance = np.linalg.lstsq(terms, np.log(means + 1e-30))[0][2]
    return float(np.clip(USUAL_BLUR**2 - variance, 0, USUAL_BLUR**2))
