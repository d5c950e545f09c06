"""Plain TIFF and GeoTIFF, whose strips or tiles are packed on the workers."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from fuselet.formats.blocks import TILE, Blocks
from fuselet.formats.common import SOFTWARE
from fuselet.image import Image, Window
from fuselet.runtime.threads import Workers

CLASSIC_BYTES = 2**32 - 2**25  # of pixels: what a TIFF with 32-bit offsets holds
EXPANSION = 1.5  # LZW can make noise this much larger
STRIP_BYTES = 1 << 20
ENCODERS: dict[str, Any] = {
    "lzw": imagecodecs.lzw_encode,
    "deflate": partial(imagecodecs.deflate_encode, level=1),
    "zstd": partial(imagecodecs.zstd_encode, level=1),
    "packbits": lambda samples: imagecodecs.packbits_encode(samples.reshape(len(samples), -1), axis=-1),
}
PREDICTED = ("lzw", "deflate", "zstd")


def write(path: Path, blocks: Blocks, compression: str, is_rgb: bool, mask_page: bool, workers: Workers) -> None:
    """A mask is alpha, or else booleans for a page of their own, as GDAL keeps them."""
    image, has_alpha = blocks.image, blocks.has_mask and not mask_page
    shape, masks = (*image.shape, image.channels + has_alpha), list[bytes]()
    has_predictor = compression in PREDICTED and image.dtype.kind != "f" and image.dtype.itemsize < 8
    options: dict[str, Any] = {"photometric": "rgb" if is_rgb else "minisblack", "software": SOFTWARE}
    options |= {"compression": "adobe_deflate" if compression == "deflate" else compression, "predictor": has_predictor}
    if extra := shape[2] - (3 if is_rgb else 1):
        options |= {"planarconfig": "contig", "extrasamples": [0] * (extra - has_alpha) + [2] * has_alpha}
    if image.geometry.dpi:
        options |= {"resolution": image.geometry.dpi, "resolutionunit": "INCH"}
    rows = max(STRIP_BYTES // (math.prod(shape[1:]) * image.dtype.itemsize), 1)
    layout: dict[str, Any] = {"tile": (TILE, TILE)} if blocks.is_tiled else {"rowsperstrip": rows}

    def encoded(part: Image) -> tuple[Any, bytes]:
        samples = np.dstack([part.pixels, part.mask]) if part.mask is not None and has_alpha else part.pixels
        if blocks.is_tiled and part.shape != (TILE, TILE):
            samples = np.pad(samples, [(0, TILE - side) for side in part.shape] + [(0, 0)])
        samples, bits = np.ascontiguousarray(samples), b""
        if part.mask is not None and mask_page:
            present = np.pad(
                part.mask.all(axis=2), [(0, new - old) for new, old in zip(samples.shape, part.shape, strict=False)]
            )
            bits = bytes(ENCODERS["deflate"](np.packbits(present, axis=1)))
        if compression == "none":
            return samples if blocks.is_tiled else samples.tobytes(), bits
        return bytes(
            ENCODERS[compression](imagecodecs.delta_encode(samples, axis=1) if has_predictor else samples)
        ), bits

    def segments() -> Iterator[Any]:
        groups = _tiles(blocks) if blocks.is_tiled else ([own] for own in blocks.strips(rows))
        for group in workers.stream(lambda own: list(map(encoded, own)), groups, 2 * workers.count):
            for data, bits in group:
                masks.append(bits)
                yield data

    size = math.prod(shape) * image.dtype.itemsize * (1 if compression == "none" else EXPANSION)
    with tifffile.TiffWriter(path, bigtiff=size * (1.1 if blocks.is_tiled else 1) > CLASSIC_BYTES) as file:
        options |= layout | {"shape": shape if shape[2] > 1 else shape[:2], "dtype": image.dtype, "metadata": None}
        file.write(segments(), **options)
        if blocks.has_mask and mask_page:
            page: dict[str, Any] = {
                "subfiletype": 4,
                "photometric": "mask",
                "compression": "adobe_deflate",
                "metadata": None,
            }
            file.write(iter(masks), shape=image.shape, dtype=bool, **page | layout)


def _tiles(blocks: Blocks) -> Iterator[list[Image]]:
    """In the file's order, a few at a time."""
    for _, row in groupby(blocks.parts, lambda own: own[0].top):
        parts = [part for _, part in row]
        for top in range(0, parts[0].shape[0], TILE):
            for part in parts:
                yield [part.read(Window(top, top + TILE, left, left + TILE)) for left in range(0, part.shape[1], TILE)]
