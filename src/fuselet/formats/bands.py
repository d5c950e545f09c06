"""One picture from a file for each band."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fuselet.formats.grids import on_one_grid
from fuselet.image import Image, Stored, Window
from fuselet.image.arrays import same_size
from fuselet.image.stored import WindowDecoder

UNSTATED: dict[str, Any] = {"tags": {}, "descriptions": None, "units": None, "scales": 1.0, "offsets": 0.0}


def joined(images: Sequence[Image]) -> Image:
    """In the order given, with their values unchanged. A band without a description takes its file's name."""
    if len(images) == 1:
        return images[0]
    images = same_size(on_one_grid(images))
    stored: list[Stored] = [image.pixels for image in images]
    dtype = np.result_type(*(own.dtype for own in stored))
    decoders = [own.decode_window for own in stored if own.decode_window]
    tile = next((own.tile for own in decoders if own.tile), None)
    windows = (
        WindowDecoder(partial(_joined, decoders, dtype), tile, decoders[0].piece)
        if len(decoders) == len(stored)
        else None
    )
    shape = (*images[0].shape, sum(image.channels for image in images))
    pixels = Stored(shape, dtype, partial(_joined, [own.decode for own in stored], dtype), windows)
    bands = {
        name: tuple(own for image in images for own in image.meaning.bands.get(name, [unstated] * image.channels))
        for name, unstated in UNSTATED.items()
    }
    stems = [image.tags.path.stem for image in images for _ in range(image.channels)]
    bands["descriptions"] = tuple(own or stem for own, stem in zip(bands["descriptions"], stems, strict=True))
    first, nodata = images[0], next((own.meaning.nodata for own in images if own.meaning.nodata is not None), None)
    meaning = replace(first.meaning, rgb=False, profile=b"", bands=bands, nodata=nodata)
    files = tuple(path for image in images for path in (image.tags.path, *image.tags.side_files))
    tags = replace(first.tags, side_files=files, stack_format="")
    return replace(first, pixels=pixels, meaning=meaning, tags=tags, name=f"{first.name} with the other bands")


def _joined(decoders: Sequence[Any], dtype: np.dtype[Any], *window: Window) -> Image:
    parts = [decode(*window) for decode in decoders]
    masks = [np.broadcast_to(True if own.mask is None else own.mask > 0, own.pixels.shape) for own in parts]
    mask = None if all(own.mask is None for own in parts) else np.dstack(masks)
    return Image(np.concatenate([own.pixels for own in parts], axis=2, dtype=dtype), mask)
