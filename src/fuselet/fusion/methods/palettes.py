"""Thermal pictures that were saved in false colours."""

from functools import cache

import cv2
import numpy as np

from fuselet.image import Array, Image
from fuselet.image.lazy import subsampled
from fuselet.image.samples import RGB, as_type, full_scale

# With their direction from cold to hot. Any other palette is taken to brighten with heat.
PALETTES = {cv2.COLORMAP_JET: 1, cv2.COLORMAP_TURBO: 1, cv2.COLORMAP_RAINBOW: -1}
PALETTES |= dict.fromkeys((cv2.COLORMAP_HOT, cv2.COLORMAP_INFERNO, cv2.COLORMAP_MAGMA, cv2.COLORMAP_PLASMA), 1)
NEAR = 16  # levels, by which JPEG moves most colours at most
BITS = 5  # of each channel, in a table
PURE, VIVID = 0.6, 48  # the usual saturation and chroma of false colours; few photographs have both
GAUDY = 25  # levels of chroma that brightness does not explain


def sample_of(image: Image) -> Array:
    """(N, 3) colours in 8-bit levels; none unless they could be false ones."""
    if image.channels == 3 and image.dtype.kind in "uf" and not image.is_grey:
        colours = subsampled(image.pixels, 1 + max(image.shape) // 48).reshape(-1, 3)
        colours = np.nan_to_num(colours * np.float32(255 / full_scale(image.dtype)))
        if (np.ptp(colours, axis=1) > np.maximum(PURE * colours.max(axis=1), VIVID)).mean() > 0.5:
            return colours
    return np.empty((0, 3), np.float32)


def palette_of(colours: Array) -> int | None:
    """Captions and scales may cover a fifth of the picture. Palettes share stretches, so the rest tells them apart."""
    misfits = {name: _distances(colours, name).min(axis=1) for name in PALETTES if colours.size}
    fitting = (name for name, own in misfits.items() if np.quantile(own, 0.8) < NEAR)
    return min(fitting, key=lambda name: float(misfits[name].mean()), default=None)


def is_gaudy(colours: Array) -> bool:
    """Whether very different hues have the same brightness, as in any rainbow."""
    luminance = colours @ np.array(RGB, np.float32)
    chroma = (colours - luminance[:, None])[luminance.argsort()]
    return len(chroma) > 1 and bool(np.sqrt(np.square(np.diff(chroma, axis=0)).sum(axis=1).mean() / 2) > GAUDY)


def heat_of(palette: int, pixels: Array) -> Array:
    if pixels.dtype.kind == "f":
        pixels = as_type(255 * np.nan_to_num(pixels), np.dtype(np.uint8))
    red, green, blue = np.moveaxis(pixels >> 8 * pixels.itemsize - BITS, 2, 0)
    return _table(palette)[red, green, blue][..., None]


@cache
def _table(palette: int) -> Array:
    centres = (np.indices((1 << BITS,) * 3, np.float32).reshape(3, -1).T + 0.5) * (256 >> BITS)
    entries = [_distances(part, palette).argmin(axis=1) for part in np.split(centres, 1 << BITS)]
    return np.reshape(entries, (1 << BITS,) * 3).astype(np.uint8)


def _distances(colours: Array, palette: int) -> Array:
    entries = cv2.applyColorMap(np.arange(256, dtype=np.uint8), palette).reshape(256, 3)[:: PALETTES[palette], ::-1]
    return np.sqrt(sum(np.square(colours[:, k, None] - entries[:, k]) for k in range(3)))
