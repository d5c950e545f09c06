"""Give multispectral bands the detail of a sharper panchromatic one.

Each band is enlarged, and gains what the pan band has beyond the bands' resolution, times a local gain: the
regression of the band's finest wavelet coefficients on those of the pan band, reduced to the same grid. What is added
averages to nothing over a multispectral pixel, so each band keeps its radiometry.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from fuselet.dtcwt.banks import DEFAULT_FILTERS, bank
from fuselet.dtcwt.level import bands_of
from fuselet.engine.dask_arrays import any_dask, run_on_dask
from fuselet.engine.job import Convert, Result, run_in_memory, to_bits
from fuselet.errors import InputError
from fuselet.image import Array, Geometry, Image, Lazy, Patch, Window
from fuselet.image.arrays import ImageLike, Masks, as_array, as_images
from fuselet.image.filters import blurred, resized
from fuselet.image.samples import exact_type
from fuselet.image.stored import all_loaded
from fuselet.image.units import in_common_units, zeros
from fuselet.image.warping import shifting, source_window, stretching, warped
from fuselet.image.windows import tiles
from fuselet.runtime.memory import contiguous
from fuselet.runtime.threads import Workers

MARGIN = 20  # multispectral pixels: the reach of the filters, the regression and the interpolation
PRIOR = 0.5  # the weight of the whole image's regression, in units of its mean power
DAMPING = 0.9  # bands follow the pan band a little less closely at the finer scale than at their own


def pansharpen(
    pan: ImageLike,
    multispectral: ImageLike,
    *,
    masks: Masks = None,
    workers: int | None = None,
    depth: int | None = None,
) -> Array:
    """Sharpen (h, w, bands) with an (H, W) picture of the same ground, at any ratio of resolutions.

    Returns (H, W, bands) in the bands' type and units. The other arguments are as in `fuselet.fuse`.
    """
    if any_dask([pan, multispectral]):
        return run_on_dask(sharpened, sharpened, [pan, multispectral], masks, workers, to_bits(depth))
    return as_array(run_in_memory(sharpened, as_images([pan, multispectral], masks), workers, to_bits(depth)).image)


def sharpened(images: Sequence[Image], workers: Workers, convert: Convert) -> Result:
    """The job. Unless both have a place on the map, the two are taken to cover the same ground."""
    pan, bands = all_loaded(images, workers)
    warp = _warp_between(pan, bands)
    (source,), blank = in_common_units([bands])
    blank = convert(_on_grid_of(pan, blank, warp))
    job = Sharpener(pan.without_gaps(), source, warp)
    side = 2 * max(round(256 * job.ratio), 16)
    sums = np.sum(list(workers.distribute(job.sums, tiles(bands.shape, (side, side), 2))), axis=0)
    prior = PRIOR * sums / (bands.shape[0] * bands.shape[1] / 4)
    read = partial(job.read, prior.astype(np.float32)[:, None, None], blank)
    return Result(replace(blank, pixels=Lazy(blank.pixels.shape, blank.dtype, read)))


def _warp_between(pan: Image, bands: Image) -> Array:
    if not pan.is_grey:
        raise InputError(f"{pan.name} has {pan.channels} bands, but a panchromatic picture has one; it comes first")
    here, there = pan.geometry.place, bands.geometry.place
    if here and there and here.transform and there.transform:
        warp = here.warp_to(there)
    else:
        down, across = np.divide(bands.shape, pan.shape)
        if abs(down - across) * min(pan.shape) > 2 + 0.02 * min(bands.shape):
            raise InputError(f"{pan.name} and {bands.name} differ in shape, so cannot cover the same ground; crop them")
        warp = stretching(pan.shape, bands.shape)
    if np.linalg.det(warp) > 1.01:
        raise InputError(f"{pan.name} is coarser than {bands.name}; give the panchromatic picture first")
    return warp


def _on_grid_of(pan: Image, blank: Image, warp: Array) -> Image:
    own = blank.geometry.resampled(warp)
    place = own.place if own.is_placed and not pan.geometry.is_placed else pan.geometry.place or own.place
    mask = None
    if blank.mask is not None:
        read = partial(warped, blank.mask, warp, method=cv2.INTER_NEAREST)
        mask = Lazy((*pan.shape, blank.mask.shape[2]), blank.mask.dtype, read)
    return replace(
        blank.with_meaning(has_alpha=blank.meaning.has_alpha or mask is not None),
        pixels=zeros((*pan.shape, blank.channels), blank.dtype),
        mask=mask,
        geometry=Geometry(place, pan.geometry.dpi),
        tags=replace(blank.tags, gdal=blank.tags.gdal or pan.tags.gdal, stack_format=""),
    )


@dataclass(frozen=True, eq=False)
class Sharpener:
    pan: Image
    bands: Image
    warp: Array

    @property
    def ratio(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.warp))))

    def sums(self, tile: Window) -> Array:
        """The pan band's power, then its product with each band."""
        window = self._around(tile)
        products = Patch(_products(self._coarse(window)), window.top // 2, window.left // 2)
        return products.crop(tile.coarser(2)).sum(axis=(1, 2), dtype=np.float64)

    def read(self, prior: Array, blank: Image, tile: Window) -> Array:
        window = self._around(source_window(self.warp, tile, 1, self.bands.shape))
        coarse = self._coarse(window)
        products = blurred(_products(coarse), 1.5) + prior
        gains = resized(DAMPING * products[1:] / (products[0] + np.float32(1e-12)), window.shape)
        local = shifting(-window.left, -window.top) @ self.warp

        def enlarged(plane: Array, method: int = cv2.INTER_CUBIC) -> Array:
            return warped(plane[..., None], local, tile, method)[..., 0]

        detail = self.pan.planes(tile)[0] - enlarged(coarse[0])
        if self.pan.mask is not None:  # without the pan band, the bands are only enlarged
            detail *= self.pan.mask[tile.slices][..., 0] > 0
        image = np.empty((*tile.shape, len(gains)), blank.dtype)
        span, black = map(exact_type(blank.dtype), (blank.meaning.units.span, blank.meaning.units.black))
        for band, gain in enumerate(gains):
            values = enlarged(coarse[band + 1]) + enlarged(gain, cv2.INTER_LINEAR) * detail
            values = values * span + black
            if blank.dtype.kind != "f":
                np.rint(np.clip(values, *blank.meaning.limits, out=values), out=values)
            image[..., band] = values
        if blank.mask is not None:
            np.copyto(image, np.nan if blank.dtype.kind == "f" else 0, where=blank.mask.read(tile) == 0)
        return image

    def _around(self, window: Window) -> Window:
        """With its margin, on whole cells."""
        height, width = self.bands.shape
        return window.grown(MARGIN, (height, width)).coarser(2).finer(2)

    def _coarse(self, window: Window) -> Array:
        """The pan band averaged over each multispectral pixel, then the bands."""
        inverse = np.linalg.inv(self.warp)
        under = source_window(inverse, window, 2 + int(1 / self.ratio), self.pan.shape)
        pan, widths = self.pan.planes(under)[0], np.linalg.norm(inverse[:2, :2], axis=1).round(3)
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
        return np.concatenate([reduced[None, ..., 0], self.bands.planes(window)])


def _products(planes: Array) -> Array:
    """Of each plane's finest coefficients with the first's, summed over the orientations."""
    cells = Window.whole(planes.shape).coarser(2)
    parts = bands_of(bank(DEFAULT_FILTERS, 1), Patch(contiguous(planes)), cells).view(np.float32)
    products = np.einsum("kbyx,byx->kyx", parts, parts[0])
    return products[..., ::2] + products[..., 1::2]
