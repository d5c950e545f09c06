"""GeoTIFF. GDAL describes the place and the bands, and its tags go on pixels that are written as any TIFF's."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fuselet.errors import from_extra
from fuselet.formats import geo, tiff_writing
from fuselet.formats.blocks import Blocks
from fuselet.formats.common import SOFTWARE
from fuselet.formats.directories import Tiff
from fuselet.image import Array, Image
from fuselet.runtime.threads import Workers

# Names, dates and rights; scale, tie points and matrix; keys and their values; GDAL's metadata and nodata; RPCs.
TAGS = (269, 270, 306, 315, 316, 33432, 33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50844)


def write(path: Path, blocks: Blocks, compression: str, workers: Workers) -> None:
    image, bands = blocks.image, blocks.image.meaning.bands
    count, dtype, nodata = image.channels, image.dtype, image.meaning.nodata
    if nodata is not None and dtype.kind != "f" and not np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max:
        nodata = None
    colours = bands.get("colorinterp", ())
    is_rgb = geo.is_rgb(colours[:3]) if len(colours) == count else count == 3 and image.meaning.rgb
    options = {"dtype": dtype, "nodata": nodata, "photometric": "RGB" if is_rgb else "MINISBLACK"}
    place = {name: value for name, value in vars(image.geometry.place).items() if value}
    with geo.opened(path, "w", "GTiff", 1, 1, count, **place | options) as dataset:  # its side file stays
        dataset.update_tags(**dict(image.tags.gdal) | {"TIFFTAG_SOFTWARE": SOFTWARE})
        for name, values in bands.items():
            if len(values) == count and name == "tags":
                for band, own in enumerate(values, 1):
                    dataset.update_tags(band, **own)
            elif len(values) == count:
                setattr(dataset, name, values)
    with path.open("rb") as file:
        tags = Tiff.of(file).read(TAGS, ())
    if nodata is not None:
        parts = ((window, Image(_marked(part.pixels, part.mask, nodata))) for window, part in blocks.parts)
        blocks = replace(blocks, has_mask=False, parts=parts)
    tiff_writing.write(path, blocks, compression, is_rgb, True, workers)
    with path.open("rb+") as file:
        Tiff.of(file).add(tags)


def write_cog(path: Path, blocks: Blocks, compression: str, workers: Workers) -> None:
    """GDAL lays one out only as a copy, since its overviews come first."""
    rasterio, copying = (from_extra(name, "geo", "--cog") for name in ("rasterio", "rasterio.shutil"))
    with TemporaryDirectory(prefix=f"{path.name}-", dir=path.parent) as folder:
        write(plain := Path(folder, "plain.tif"), blocks, "none", workers)
        options = {"compress": compression, "predictor": "YES" if compression in tiff_writing.PREDICTED else "NO"}
        options |= {"level": "1", "bigtiff": "IF_SAFER", "overview_resampling": "AVERAGE"}
        with rasterio.Env(GDAL_CACHEMAX=8 * geo.GDAL_CACHE):
            copying.copy(plain.absolute(), path.absolute(), driver="COG", num_threads=workers.count, **options)


def _marked(pixels: Array, mask: Array | None, nodata: float) -> Array:
    """Nodata in the gaps, and nowhere else."""
    value = pixels.dtype.type(nodata)
    if pixels.dtype.kind == "f":
        beside = np.nextafter(value, value.dtype.type(0.5))
    else:
        beside = value - 1 if nodata > 0 else value + 1
    marked = np.where(clashes, beside, pixels) if (clashes := pixels == value).any() else pixels
    return marked if mask is None else np.where(mask > 0, marked, value)
