"""ImageJ and OME stacks, and other TIFFs that only tifffile decodes."""

import os
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fuselet.errors import InputError
from fuselet.formats import imagej, ome
from fuselet.formats.common import SOFTWARE, damaged, decoding, in_file, naming
from fuselet.formats.planes import Layout, Plane, joined
from fuselet.image import Array, Geometry, Image, Meaning, Tags, colour
from fuselet.runtime.limits import check_size

CHANNEL_AXES, POSITION_AXES = "CEH", "RM"  # in tifffile's codes: with wavelength and lifetime; tile and mosaic
ROUGH_PALETTE = 20  # levels from one entry to the next, on average


def open_images(path: Path, file: Any) -> list[Image]:
    return (_ome_images(path, file) if file.is_ome else []) or _series_images(path, file)


def _series_images(path: Path, file: Any) -> list[Image]:
    series, header = file.series[0], file.imagej_metadata or {}
    model, offset = series.keyframe, series.dataoffset
    if prod(series.shape) < header.get("images", 1) * prod(model.shape[-2:] if model.axes[0] == "S" else model.shape):
        raise damaged(path)
    axes = series.axes[: len(series.shape) - model.ndim]
    sizes = dict(zip(series.axes, series.shape, strict=True))
    inner = series.axes[len(axes) + model.axes.index("S")] if "S" in model.axes else "S"  # what the samples are
    is_colour = inner == "S"
    count = prod(series.shape[: len(axes)])
    check_size(path, (model.imagelength, model.imagewidth), count // sizes["C"] if "C" in axes else count)
    layout, kept = _layout(path, model, is_colour)
    planes = np.full(count, None)
    for index in range(count):
        if offset is None:
            planes[index] = Plane(path, layout, series[index].index)
        else:
            planes[index] = Plane(path, layout, 0, offset + index * model.nbytes)
    planes = planes.reshape(series.shape[: len(axes)])
    if inner in "ZT":
        layouts = [replace(layout, sample=k, has_windows=False) for k in range(model.samplesperpixel)]
        split = [replace(plane, layout=own) for plane in planes.flat for own in layouts]
        planes, axes = np.array(split).reshape(*planes.shape, -1), axes + inner
    described, line = imagej.values_of(header)
    meaning = _meaning(model, layout, is_colour, kept | described, line)
    # Only a stack's format can hold a result's time points.
    tags = Tags(path, stack_format="imagej" if header or "T" in axes else "", is_output=model.software == SOFTWARE)
    geometry = imagej.geometry_of(header, model) if header else Geometry()
    return _frames(planes, axes, meaning, geometry, tags)


def _ome_images(path: Path, file: Any) -> list[Image]:
    """All of each image that has a plane in this file."""
    described, uuid = ome.parse(file.ome_metadata)
    if described.companion:
        companion = _member(path, described.companion)
        with naming(companion, "read"), decoding(companion):
            described, _ = ome.parse(_xml_in(companion))
    only = next(iter(described.by_file)) if len(described.by_file) == 1 else path.name
    own_name = described.names.get(uuid) or only  # the file may have been renamed
    own = {index for name in (own_name, "") for index in described.by_file.get(name, ())}
    found = {index: described.series[index] for index in sorted(own)}
    if not found and described.by_file:
        raise InputError(f"{path} is not among the files that its OME description names; give it its first name again")
    main = max(found.values(), key=lambda series: (series.frames, prod(series.shape)), default=None)
    images: list[Image] = []
    for position, series in found.items():
        if main and not ome.is_preview(series, main):
            images += _ome_frames(path, file, series, own_name, position, series is main)
    return images


def _ome_frames(path: Path, file: Any, series: ome.Series, own_name: str, position: int, is_main: bool) -> list[Image]:
    model = file.pages[series.first_pages.get(own_name, series.first_pages.get("", 0))]
    if model.is_reduced and not is_main:
        return []
    layout, kept = _layout(path, model, True)
    folder = path.parent
    key = folder, folder.resolve(), folder.stat().st_mtime_ns, layout, path.name != own_name and path.name
    if key in series.opened:
        return series.opened[key]
    ome.check(path, series)
    places, axes = series.planes(model.samplesperpixel)
    pages = len(file.pages)
    if any(not place or (place[0] in (own_name, "") and place[1] >= pages) for place in places.flat):
        raise InputError(f"{path} lacks planes that its OME description lists, so is truncated or incomplete")
    paths = {name: path if name in (own_name, "") else _member(path, name) for name in {own[0] for own in places.flat}}
    planes = np.frompyfunc(lambda place: Plane(paths[place[0]], layout, place[1]), 1, 1)(places)
    meaning = _meaning(model, layout, True, kept | series.kept)
    tags = Tags(
        path, tuple(paths.values()) if len(paths) > 1 else (), stack_format="ome", is_output=model.software == SOFTWARE
    )
    images = _frames(planes, axes, meaning, replace(series.geometry, position=position), tags)
    return series.opened.setdefault(key, images) if len(paths) > 1 else images


def _member(path: Path, name: str) -> Path:
    if not os.path.isfile(member := path.parent / name):  # noqa: PTH113 (Path.is_file can raise)
        raise InputError(f"{member} is missing, and {path} is in one OME set with it; put it back, under that name")
    return member


def _xml_in(path: Path) -> str:
    if path.suffix.lower() in (".ome", ".xml"):
        return path.read_text("utf-8-sig")
    with tifffile.TiffFile(path) as file:
        return file.pages.first.description


def _layout(path: Path, page: Any, is_colour: bool) -> tuple[Layout, dict[str, Any]]:
    """With the table of colours in which the values are shown, if there is one."""
    from fuselet.formats.tiff_windows import window_decoder

    kind, is_imagej = page.photometric.name, page.parent.is_imagej
    is_plain = kind in ("MINISBLACK", "RGB") or (kind == "YCBCR" and page.compression.name == "JPEG")
    if not is_plain and kind not in ("MINISWHITE", "PALETTE", "CFA") and "JPEG" not in page.compression.name:
        raise InputError(f"{path} is a stack in {kind} colour; convert it to RGB")
    if page.imagedepth > 1:
        raise InputError(f"{path} holds a volume in one page; save it with a page for each slice")
    extras = [int(own) for own in page.extrasamples]  # 1 is premultiplied alpha, and 2 straight
    alpha = next((page.samplesperpixel - len(extras) + k for k, own in enumerate(extras) if own and is_colour), None)
    table, palette = b"", b""
    if page.colormap is not None and page.colormap.shape == (3, 256) and page.samplesperpixel == 1:
        colours = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).astype(np.uint8)
        used = colours[:, : max(np.flatnonzero(colours.any(axis=0)).max(initial=0) + 1, 2)].astype(int)
        # A smooth table only tints measurements. In a rough one, the values mean nothing by themselves.
        is_rough = kind == "PALETTE" and page.dtype == np.uint8 and np.abs(np.diff(used)).mean() > ROUGH_PALETTE
        table, palette = (b"", colours.tobytes()) if is_rough else (colours.tobytes(), b"")
    elif kind == "MINISWHITE" and is_imagej:  # its inverting table, which leaves the values as they are
        table = bytes(range(255, -1, -1)) * 3
    inverted = kind == "MINISWHITE" and not is_imagej and page.dtype.kind == "u"
    is_as_stored = is_plain and page.tags.valueof("Orientation", 1) == 1 and (is_colour or not any(extras))
    layout = Layout(
        (page.shaped[0], *page.shaped[2:]),
        page.dtype.newbyteorder(page.parent.byteorder),
        alpha,
        1 in extras,
        inverted,
        palette,
        has_windows=is_as_stored and not page.parent.is_lsm and window_decoder(path, page) is not None,
    )
    return layout, {"LUTs": (table,)} if table else {}


def _meaning(
    page: Any, layout: Layout, is_colour: bool, kept: dict[str, Any], line: tuple[float, float] = (1.0, 0.0)
) -> Meaning:
    """The scale follows the result's values, and `kept` remembers it as it was."""
    kept = kept | {"scale": line[0], "samples": layout.samples if is_colour else 1}
    bands = {"scales": line[:1], "offsets": line[1:]}
    return replace(colour.described(page.iccprofile or b""), rgb=is_colour, bands=bands, channels=kept)


def _frames(planes: Array, axes: str, meaning: Meaning, geometry: Geometry, tags: Tags) -> list[Image]:
    """In the order of positions, time points and slices. Any axis that is nothing else separates positions."""
    sizes = [(axis, size) for axis, size in zip(axes, planes.shape, strict=True) if size > 1]
    names = [axis for axis, _ in sizes]
    unnamed = [axis for axis in names if axis not in "T" + CHANNEL_AXES + POSITION_AXES]
    along = "Z" if "Z" in names else unnamed[-1] if unnamed else ""
    roles = [3 if axis in CHANNEL_AXES else 2 if axis == along else 1 if axis == "T" else 0 for axis in names]
    shape = [prod(size for (_, size), own in zip(sizes, roles, strict=True) if own == role) for role in range(4)]
    planes = planes.squeeze().transpose(np.argsort(roles, kind="stable").tolist()).reshape(shape)
    layout = planes.flat[0].layout
    count, frames = shape[3] * layout.samples, prod(shape[:3])
    check_size(tags.path, (*layout.shaped[1:3], count), frames)
    meaning = replace(meaning, rgb=meaning.rgb and shape[3] == 1, channels={**meaning.channels, "count": count})
    images = []
    for index, (position, time, z) in enumerate(np.ndindex(*shape[:3])):
        own = planes[position, time, z]
        where = replace(geometry, time=time, position=geometry.position * shape[0] + position)
        files = replace(tags, files=tuple(plane.path for plane in own)) if tags.files else tags
        pixels, page = joined([plane.stored for plane in own]), index if frames > 1 else None
        images.append(in_file(own[0].path, pixels, page, tags=files, meaning=meaning, geometry=where))
    return images
