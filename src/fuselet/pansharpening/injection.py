"""Each band is enlarged, and gains what the pan band has beyond its reach, times a local gain.

The gain is the regression of the band's finest detail on that of the pan band as the bands' sensor would see it.
Nothing is deconvolved, so what the pan band cannot see stays as soft as it was, and does not ring.
"""

import cv2
import numpy as np

from fuselet.image import Array, Image, Patch, Window
from fuselet.image.filters import blurred
from fuselet.image.samples import exact_type
from fuselet.pansharpening.sensor import Measured, finest, pan_under
from fuselet.pansharpening.taps import Taps, along_rows, lanczos, linear
from fuselet.runtime.kernel import inlined, kernel, scratch, unsigned
from fuselet.runtime.memory import flat_rows
from fuselet.runtime.types import Real, Vector
from fuselet.runtime.vectors import LANES, load, repeated, store

NEIGHBOURHOOD = 1.5  # band pixels: the deviation of the regression's window
MARGIN = 10  # the reach of that and of `finest`
PRIOR = 0.5  # the weight of the whole picture's regression, in units of its mean power
DAMPING = 0.9  # bands follow the pan band a little less closely at the finer scale than at their own


def sharpened_tile(pan: Image, bands: Image, found: Measured, blank: Image, tile: Window) -> Array:
    sensor = found.sensor
    runs = sensor.in_bands(tile, bands.shape)
    smooth, straight = list(map(lanczos, runs)), list(map(linear, runs))
    window = Window(*smooth[0].span, *smooth[1].span).grown(MARGIN, bands.shape)
    under, wide = sensor.under(window), tile.grown(1, pan.shape)
    both = Window(*(pick(ends) for pick, *ends in zip((min, max) * 2, under, wide, strict=True)))
    pixels = pan_under(pan, both)
    coarse = np.concatenate([sensor.seen(pixels, window), bands.planes(window)])

    detail = finest(coarse)
    products = blurred(detail * detail[0], NEIGHBOURHOOD) + PRIOR * found.products[:, None, None]
    gains = products[1:] * (DAMPING / (products[0] + np.float32(1e-12)))

    def widened(planes: Array, taps: list[Taps]) -> tuple[Array, Array, Array]:
        (top, bottom), rows = smooth[0].span, taps[0]
        wide = along_rows(Patch(planes[:, top - window.top : bottom - window.top], top, window.left), taps[1])
        return wide.ravel(), (rows.places - top) * tile.shape[1], rows.weights

    fine = pixels.crop(wide)[0]
    if found.softening:
        taps = np.array([found.softening / 2, 1 - found.softening, found.softening / 2], np.float32)
        fine = cv2.sepFilter2D(fine, -1, taps, taps, borderType=cv2.BORDER_REFLECT)
    fine = fine[tile.inside(wide).slices]
    if pan.mask is not None:  # without the pan band, the bands are only enlarged
        np.copyto(fine, np.nan, where=pan.mask[tile.slices][..., 0] == 0)
    out = np.empty((*tile.shape, bands.channels), np.float32 if blank.dtype == np.float16 else blank.dtype)
    real, units, is_whole = exact_type(out.dtype), blank.meaning.units, out.dtype.kind != "f"
    limits = blank.meaning.limits if is_whole else (-np.inf, np.inf)
    scaling = tuple(map(real, (units.span, units.black, *limits)))
    _inject(flat_rows(fine), widened(coarse, smooth), widened(gains, straight), scaling, is_whole, out)
    if blank.mask is not None:
        np.copyto(out, 0 if is_whole else np.nan, where=blank.mask.read(tile) == 0)
    return out.astype(blank.dtype, copy=False)


@kernel
def _inject(
    pan: tuple[Array, int], coarse: tuple[Array, Array, Array], gains: tuple[Array, Array, Array],
    scaling: tuple[Real, ...], is_whole: bool, out: Array,
) -> None:  # fmt: skip
    height, width, bands = out.shape
    pitch, plane, lines = width + LANES, coarse[0].size // (bands + 1), out.reshape(height, -1)
    detail, rows = scratch(pitch, pan[0]), scratch(bands * pitch, pan[0])
    for y in range(height):
        at, by = coarse[1][y], coarse[2][y]  # as tuples, they stay in registers
        smooth = (at[0], at[1], at[2], at[3], at[4], at[5]), (by[0], by[1], by[2], by[3], by[4], by[5])
        at, by = gains[1][y], gains[2][y]
        straight = (at[0], at[1]), (by[0], by[1])
        for x in range(0, width, LANES):
            store(detail, x, load(pan[0], y * pan[1] + x, width - x) - _mixed(coarse[0], x, smooth, width - x))
        for x in range(width):
            detail[x] = 0 if np.isnan(detail[x]) else detail[x]
        for band in range(bands):
            for x in range(0, width, LANES):
                value = _mixed(coarse[0], (band + 1) * plane + x, smooth, width - x)
                gain = _mixed(gains[0], band * plane + x, straight, width - x)
                store(rows, band * pitch + x, value + gain * load(detail, x))
        if bands == 3:  # a fixed stride vectorises
            _interleave(rows, 3, pitch, scaling, is_whole, lines[y])
        elif bands == 4:
            _interleave(rows, 4, pitch, scaling, is_whole, lines[y])
        else:
            _interleave(rows, bands, pitch, scaling, is_whole, lines[y])


@inlined
def _mixed(samples: Array, at: int, taps: tuple[tuple[int, ...], tuple[Real, ...]], count: int) -> Vector:
    total = repeated(0, samples)
    for k in range(len(taps[0])):
        total = total + repeated(taps[1][k], samples) * load(samples, at + taps[0][k], count)
    return total


@inlined
def _interleave(rows: Array, bands: int, pitch: int, scaling: tuple[Real, ...], is_whole: bool, out: Array) -> None:
    span, black, low, high = scaling
    for x in range(unsigned(pitch - LANES)):
        for band in range(bands):
            value = min(max(rows[unsigned(band * pitch) + x] * span + black, low), high)
            out[unsigned(bands) * x + unsigned(band)] = np.rint(value) if is_whole else value
