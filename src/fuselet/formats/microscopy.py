"""ImageJ and OME stacks, and other TIFFs that only tifffile decodes."""

from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fuselet.errors import InputError, from_extra
from fuselet.formats.blocks import Blocks
from fuselet.formats.common import SOFTWARE, damaged, decoding, in_file
from fuselet.image import Array, Geometry, Image, Meaning, Stored, Tags
from fuselet.runtime.limits import check_size

MICROMETRES = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25400.0}
MICROMETRES |= dict.fromkeys(["µm", "μm", "um", "\\u00b5m", "micron", "microns"], 1.0)
BUILT_IN_COMPRESSIONS = (1, 8, 32946, 32773)
IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")


def open_images(path: Path, file: Any) -> list[Image]:
    if len(file.series) > 1 and file.is_ome and file.series[1].shape == file.series[0].shape:
        raise InputError(f"{path} holds {len(file.series)} separate images; save each to a file of its own")
    series = file.series[0]
    if file.is_imagej and prod(series.shape) < file.imagej_metadata.get("images", 1) * prod(series.keyframe.shape):
        raise damaged(path)
    require_codec(path, series.keyframe)
    sizes = dict(zip(series.axes, series.shape, strict=True))
    shape, channels = (sizes.get("Y", 1), sizes.get("X", 1)), sizes.get("C", 1) * sizes.get("S", 1)
    check_size(path, (*shape, channels), prod(series.shape) // (prod(shape) * channels))
    # Which pages make up each frame: time points, then slices, then channels.
    outer = series.axes[: len(series.shape) - series.keyframe.ndim]
    pages = np.arange(prod(series.shape[: len(outer)])).reshape(series.shape[: len(outer)])
    order = sorted(range(len(outer)), key=lambda axis: (outer[axis] in "CS") - (outer[axis] == "T"))
    pages = pages.transpose(order).reshape(-1, prod(sizes[axis] for axis in outer if axis in "CS"))
    slices = len(pages) // sizes.get("T", 1) if len(pages) > sizes.get("T", 1) else len(pages)
    geometry, described = _description(file)
    meaning, offset = Meaning("C" not in sizes, channels=described), series.dataoffset
    stack_format: Any = "ome" if file.is_ome else "imagej" if file.is_imagej else ""
    tags = Tags(stack_format=stack_format, is_output=series.keyframe.software == SOFTWARE)
    images = []
    for index, own in enumerate(pages):
        pixels = Stored((*shape, channels), series.dtype, partial(_decode, path, own.tolist(), offset))
        page, where = index if len(pages) > 1 else None, replace(geometry, time=index // slices)
        images.append(in_file(path, pixels, page, tags=tags, meaning=meaning, geometry=where))
    return images


def require_codec(path: Path, page: Any) -> None:
    if page.compression not in BUILT_IN_COMPRESSIONS or page.predictor > 2:
        from_extra("imagecodecs", "bio", f"{path}, with {page.compression.name} compression,")


def read_page(path: Path, index: int) -> Array:
    with decoding(path), tifffile.TiffFile(path) as file:
        page: Any = file.pages[index]
        pixels, bits = _channels_last(page.asarray(), page.axes), page.bitspersample
        return (
            pixels << 16 - bits | pixels >> 2 * bits - 16 if 8 < bits < 16 else pixels
        )  # stretched, as by OpenImageIO


def write(path: Path, blocks: Blocks, compression: str) -> None:
    """As the kind of stack that it came from."""
    image, pixel_size, was_ome = blocks.image, blocks.image.geometry.pixel_size, blocks.image.tags.stack_format == "ome"
    images = blocks.whole().pixels.reshape(blocks.times, -1, *image.pixels.shape[1:])
    is_ome = was_ome or images.dtype.name not in IMAGEJ_TYPES
    described: dict[str, Any] = {"axes": "TYXS" if image.meaning.rgb and images.shape[3] == 3 else "TCYX"}
    options: dict[str, Any] = {"ome": True} if is_ome else {"imagej": True}
    if pixel_size and is_ome:
        described |= {"PhysicalSizeX": pixel_size[0], "PhysicalSizeY": pixel_size[1]}
        options |= {"resolution": [1e4 / size for size in pixel_size], "resolutionunit": "CENTIMETER"}
    elif pixel_size:
        described["unit"], options["resolution"] = "um", [1 / size for size in pixel_size]
    if compression in ("lzw", "packbits"):
        from_extra("imagecodecs", "bio", f"writing a stack with {compression} compression")
    interleaved = described["axes"] == "TYXS"
    tifffile.imwrite(
        path,
        images if interleaved else np.moveaxis(images, 3, 1),
        photometric="rgb" if interleaved else "minisblack",
        metadata=described | (dict(image.meaning.channels) if is_ome == was_ome else {}),
        software=SOFTWARE,
        compression={"deflate": "zlib"}.get(compression, compression),
        **options,
    )


def _decode(path: Path, pages: list[int], offset: int | None) -> Image:
    with decoding(path), tifffile.TiffFile(path) as file:
        model: Any = file.pages.first if offset is not None else file.series[0].keyframe
        stored = np.dtype(model.dtype).newbyteorder(file.byteorder)

        def read(page: int) -> Array:
            if offset is None:
                return file.series[0].asarray(key=page)
            # Contiguous data may have no header for each page, as in ImageJ's files over 4 GB.
            file.filehandle.seek(offset + page * model.nbytes)
            return file.filehandle.read_array(stored, model.size).reshape(model.shape)

        planes = [_channels_last(read(page), model.axes) for page in pages]
        return Image(planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2))


def _channels_last(pixels: Array, axes: str) -> Array:
    return np.moveaxis(pixels, 0, 2) if axes.startswith("S") else np.atleast_3d(pixels)


def _description(file: Any) -> tuple[Geometry, dict[str, Any]]:
    """The sizes, and what is kept of the channels."""
    if file.is_ome:
        described = _first(tifffile.xml2dict(file.ome_metadata)["OME"]["Image"])["Pixels"]
        x, y, z = (
            described.get(f"PhysicalSize{axis}", 0) * MICROMETRES.get(described.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            or None
            for axis in "XYZ"
        )
        listed = described.get("Channel", [])
        kept = [
            {key: value for key, value in channel.items() if key in ("Name", "Color")}
            for channel in (listed if isinstance(listed, list) else [listed])
        ]
        return Geometry(pixel_size=(x, y or x) if x else None, z_step=z), {"Channel": kept} if any(kept) else {}
    if file.is_imagej:
        described = file.imagej_metadata
        unit = MICROMETRES.get(str(described.get("unit", "")).lower(), 0)
        across, down = file.pages.first.resolution
        kept_channels = {key: described[key] for key in ("mode", "LUTs", "Ranges") if key in described}
        size = (unit / across, unit / down) if unit and across and down else None
        return Geometry(pixel_size=size, z_step=abs(described.get("spacing", 0)) * unit or None), kept_channels
    return Geometry(), {}


def _first(items: Any) -> Any:
    return items[0] if isinstance(items, list) else items
