"""Give multispectral bands the detail of a sharper panchromatic one.

Each band is enlarged, and gains what the pan band has beyond the bands' resolution, times a local gain: the
regression of the band's finest wavelet coefficients on those of the pan band, reduced to the same grid. What is added
averages to nothing over a multispectral pixel, so each band keeps its radiometry.
"""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from fuselet.alignment.warping import shifting, source_window, stretching, warped
from fuselet.dtcwt.banks import DEFAULT_FILTERS, bank
from fuselet.dtcwt.level import bands_of
from fuselet.errors import InputError
from fuselet.jobs.dask_arrays import any_dask, lazily
from fuselet.jobs.pictures import Image, Masks, Picture, checked
from fuselet.jobs.render import Fusion
from fuselet.jobs.sources import Target, in_common_units
from fuselet.pipeline.colour import Source
from fuselet.rules.maps import blurred, resized
from fuselet.runtime.lazy import Lazy, in_memory
from fuselet.runtime.memory import contiguous
from fuselet.runtime.samples import exact_type, opacity_of
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Patch, Window, tiles

MARGIN = 20  # multispectral pixels: the reach of the filters, the regression and the interpolation
PRIOR = 0.5  # the weight of the whole image's regression, in units of its mean power
DAMPING = 0.9  # bands follow the pan band a little less closely at the finer scale than at their own


def pansharpen(
    pan: Image, multispectral: Image, *, masks: Masks = None, workers: int | None = None, depth: int | None = None
) -> Array:
    """Sharpen (h, w, bands) with an (H, W) picture of the same ground, at any ratio of resolutions.

    Returns (H, W, bands) in the bands' type and units. The other arguments are as in `fuselet.fuse`.
    """
    if any_dask([pan, multispectral]):
        return lazily(
            lambda own, pool: sharpened(own[0], own[1], None, pool, depth).image, [pan, multispectral], masks, workers
        )
    pictures = checked([pan, multispectral], masks)
    with Workers(workers) as pool:
        image = in_memory(sharpened(pictures[0], pictures[1], None, pool, depth).image, pool)
    return image[..., 0] if pictures[1].pixels.ndim == 2 else image


def sharpened(pan: Picture, bands: Picture, warp: Array | None, workers: Workers, depth: int | None) -> Fusion:
    """`warp` is from the pan band's pixels to the bands'. Without it, they are taken to cover the same ground."""
    if not pan.is_grey:
        raise InputError(f"{pan.name} has {pan.channels} bands, but a panchromatic picture has one; it comes first")
    if warp is None:
        down, across = np.divide(bands.shape, pan.shape)
        if abs(down - across) * min(pan.shape) > 2 + 0.02 * min(bands.shape):
            raise InputError(f"{pan.name} and {bands.name} differ in shape, so cannot cover the same ground; crop them")
        warp = stretching(pan.shape, bands.shape)
    if np.linalg.det(warp) > 1.01:
        raise InputError(f"{pan.name} is coarser than {bands.name}; give the panchromatic picture first")
    prepared = in_common_units([bands])
    job = Sharpener(in_common_units([pan]).sources[0], prepared.sources[0], warp)
    side = 2 * max(round(256 * job.ratio), 16)
    sums = np.sum(list(workers.distribute(job.sums, tiles(bands.shape, (side, side), 2))), axis=0)
    target = prepared.target.at_depth(depth)
    mask = (
        None
        if bands.mask is None
        else Lazy((*pan.shape, bands.mask.shape[2]), np.dtype(np.float32), partial(_mask, bands, warp))
    )
    prior = PRIOR * sums / (bands.shape[0] * bands.shape[1] / 4)
    read = partial(job.read, prior.astype(np.float32)[:, None, None], target, pan, mask)
    return Fusion(Lazy((*pan.shape, bands.channels), target.dtype, read), None, mask)


def _mask(bands: Picture, warp: Array, window: Window) -> Array:
    assert bands.mask is not None
    return opacity_of(warped(bands.mask, warp, window, cv2.INTER_NEAREST))


@dataclass(frozen=True, eq=False)
class Sharpener:
    pan: Source
    bands: Source
    warp: Array

    @property
    def ratio(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.warp))))

    def sums(self, tile: Window) -> Array:
        """The pan band's power, then its product with each band."""
        window = self._around(tile)
        products = Patch(_products(self._coarse(window)), window.top // 2, window.left // 2)
        return products.crop(tile.coarser(2)).sum(axis=(1, 2), dtype=np.float64)

    def read(self, prior: Array, target: Target, pan: Picture, mask: Lazy | None, tile: Window) -> Array:
        window = self._around(source_window(self.warp, tile, 1, self.bands.pixels.shape[:2]))
        coarse = self._coarse(window)
        products = blurred(_products(coarse), 1.5) + prior
        gains = resized(DAMPING * products[1:] / (products[0] + np.float32(1e-12)), window.shape)
        local = shifting(-window.left, -window.top) @ self.warp

        def enlarged(plane: Array, method: int = cv2.INTER_CUBIC) -> Array:
            return warped(plane[..., None], local, tile, method)[..., 0]

        detail = self.pan.channels(tile)[0] - enlarged(coarse[0])
        if pan.mask is not None:  # without the pan band, the bands are only enlarged
            detail *= pan.mask[tile.slices][..., 0] > 0
        image = np.empty((*tile.shape, len(gains)), target.dtype)
        span, black = map(exact_type(target.dtype), (target.units.span, target.units.black))
        for band, gain in enumerate(gains):
            values = enlarged(coarse[band + 1]) + enlarged(gain, cv2.INTER_LINEAR) * detail
            values = values * span + black
            if target.dtype.kind != "f":
                np.rint(np.clip(values, *target.limits, out=values), out=values)
            image[..., band] = values
        if mask is not None:
            np.copyto(image, np.nan if target.dtype.kind == "f" else 0, where=mask.read(tile) == 0)
        return image

    def _around(self, window: Window) -> Window:
        """With its margin, on whole cells."""
        height, width = self.bands.pixels.shape[:2]
        return window.grown(MARGIN, (height, width)).coarser(2).finer(2)

    def _coarse(self, window: Window) -> Array:
        """The pan band averaged over each multispectral pixel, then the bands."""
        inverse = np.linalg.inv(self.warp)
        under = source_window(inverse, window, 2 + int(1 / self.ratio), self.pan.pixels.shape[:2])
        pan, widths = self.pan.channels(under)[0], np.linalg.norm(inverse[:2, :2], axis=1).round(3)
        # Reading between boxes is an exact average only if they are whole pixels wide, so split coarse pixels.
        split = 1 if np.allclose(widths, widths.round(), atol=0.02) else int(np.ceil(6 / widths.min()))
        across, down = (
            np.clip(width / 2 - np.abs(np.arange(np.ceil(width)) - (np.ceil(width) - 1) / 2) + 0.5, 0, 1)
            for width in (split * widths).tolist()
        )
        fine = cv2.resize(pan, None, fx=split, fy=split, interpolation=cv2.INTER_NEAREST)
        smooth = cv2.sepFilter2D(fine, -1, across / across.sum(), down / down.sum(), borderType=cv2.BORDER_REPLICATE)
        centred = (
            shifting((1 - len(across) % 2) / 2, (1 - len(down) % 2) / 2)
            @ stretching(pan.shape, fine.shape)
            @ shifting(-under.left, -under.top)
        )
        reduced = warped(smooth[..., None], centred @ inverse, window, cv2.INTER_LINEAR)
        return np.concatenate([reduced[None, ..., 0], self.bands.channels(window)])


def _products(planes: Array) -> Array:
    """Of each plane's finest coefficients with the first's, summed over the orientations."""
    cells = Window.whole(planes.shape).coarser(2)
    parts = bands_of(bank(DEFAULT_FILTERS, 1), Patch(contiguous(planes)), cells).view(np.float32)
    products = np.einsum("kbyx,byx->kyx", parts, parts[0])
    return products[..., ::2] + products[..., 1::2]
