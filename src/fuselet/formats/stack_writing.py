"""A result as the kind of stack that it came from, or as OME if ImageJ's format cannot hold it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fuselet.formats import imagej, ome
from fuselet.formats.blocks import Blocks
from fuselet.formats.common import SOFTWARE
from fuselet.formats.tiff_writing import CLASSIC_BYTES
from fuselet.image import Array, Image

IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
RUN_BYTES = 1 << 22
ABOUT_VALUES = ("calibration", "Ranges", "SignificantBits")


def write(path: Path, blocks: Blocks, compression: str) -> None:
    image, (kept, gain) = blocks.image, _description(blocks.image)
    colours = 3 if kept.get("samples") == 3 or (image.meaning.rgb and image.channels == 3) else 1
    height, width = image.shape[0] // blocks.times, image.shape[1]
    shape = blocks.times, image.channels // colours, height, width, colours + blocks.has_mask
    dtype, is_raw = np.dtype("float32" if image.dtype == np.float16 else image.dtype.name), compression == "none"
    is_big, line = math.prod(shape) * dtype.itemsize > CLASSIC_BYTES, (1.0, 0.0)
    fits = (dtype.name in IMAGEJ_TYPES and shape[4] == 1) or (dtype == np.uint8 and colours == 3)
    options: dict[str, Any] = {"photometric": "rgb" if colours == 3 else "minisblack", "software": SOFTWARE}
    size, dpi = image.geometry.pixel_size, image.geometry.dpi
    options |= {"resolution": dpi, "resolutionunit": "INCH"} if dpi and not size else {}
    if image.tags.stack_format == "imagej" and fits and (is_raw or not is_big):
        header, line = imagej.header_for(image, kept, gain, blocks.times)
        options |= {"imagej": True, "truncate": is_big}
        options |= {"resolution": imagej.scale_of(image.geometry)[1]} if size else {}
        if image.channels == 1 and "LUTs" in header:  # ImageJ looks for a lone channel's in the TIFF's palette
            options |= {"colormap": header.pop("LUTs")[0].astype(np.uint16) * 257}
            options |= {"photometric": "palette"} if dtype == np.uint8 else {}
    else:
        header = ome.header_for(image, kept, gain, shape[1])
        options |= {"ome": True, "bigtiff": is_big}
        if "PhysicalSizeX" in header and size and 1e4 / min(size) < 2**32:
            options |= {"resolution": [1e4 / own for own in size], "resolutionunit": "CENTIMETER"}
    if shape[4] > 1:
        options |= {"planarconfig": "contig"} | ({"extrasamples": ["unassalpha"]} if blocks.has_mask else {})
    stored = shape if shape[4] > 1 else shape[:4]
    options |= {"metadata": header | {"axes": "TCYXS"[: len(stored)]}}
    runs = _runs(blocks, shape, line)
    if is_raw:
        placed: Any = tifffile.imwrite(path, shape=stored, dtype=dtype, returnoffset=True, **options)
        with path.open("rb+") as file:
            for row, run in runs:
                file.seek(placed[0] + row * width * shape[4] * dtype.itemsize)
                file.write(np.ascontiguousarray(run, dtype).data)
        return
    rows = np.empty((math.prod(shape[:3]), *shape[3:]), dtype)
    for row, run in runs:
        rows[row : row + len(run)] = run
    tifffile.imwrite(
        path, rows.reshape(stored), compression={"deflate": "zlib"}.get(compression, compression), **options
    )


def _description(image: Image) -> tuple[dict[str, Any], float]:
    """What still holds of the source's channels, and the factor by which their values have been multiplied."""
    kept = dict(image.meaning.channels) if image.meaning.channels.get("count") == image.channels else {}
    if "scale" not in kept or "scales" not in image.meaning.bands:  # scaled for display
        return {key: value for key, value in kept.items() if key not in ABOUT_VALUES}, 1.0
    return kept, kept["scale"] / image.meaning.bands["scales"][0]


def _runs(blocks: Blocks, shape: tuple[int, ...], line: tuple[float, float]) -> Iterator[tuple[int, Array]]:
    """A few rows of one plane at a time, each with its first row's number among those of all planes."""
    (_, channels, height, width, _), colours = shape, shape[4] - blocks.has_mask
    most = 1 + RUN_BYTES // (width * shape[4] * blocks.image.dtype.itemsize)
    for window, part in blocks.bands():
        top = window.top
        while top < window.bottom:
            time, row = divmod(top, height)
            bottom = min(top + most, window.bottom, (time + 1) * height)
            rows, top = slice(top - window.top, bottom - window.top), bottom
            for channel in range(channels):
                run = part.pixels[rows, :, channel * colours : (channel + 1) * colours]
                run = run if line == (1, 0) else run * np.float64(line[0]) + line[1]
                run = np.dstack([run, part.mask[rows]]) if part.mask is not None and blocks.has_mask else run
                yield (time * channels + channel) * height + row, run
