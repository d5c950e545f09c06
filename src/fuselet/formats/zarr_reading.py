"""Zarr and OME-Zarr, a chunk at a time. Of a pyramid, the finest level is read."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError, from_extra
from fuselet.formats.common import SOFTWARE, decoding, in_file
from fuselet.formats.measures import interval, micrometres
from fuselet.formats.segments import Segments, whole_segments
from fuselet.image import Geometry, Image, Meaning, Stored, Tags, Window
from fuselet.image.stored import WindowDecoder
from fuselet.runtime.limits import check_size

MARKS = ("zarr.json", ".zarray", ".zgroup")
PRIMARIES = ["FF0000", "00FF00", "0000FF"]


def is_store(path: Path) -> bool:
    return any(os.path.isfile(path / name) for name in MARKS)  # noqa: PTH113 (Path.is_file can raise)


def open_images(path: Path) -> list[Image]:
    zarr = from_extra("zarr", "zarr", f"{path}, a Zarr store,")
    with decoding(path):
        node = zarr.open(path.absolute(), mode="r")
        if "bioformats2raw.layout" in _ome(node):
            if "1" in node:
                raise InputError(f"{path} holds several series; give one of them, such as {path / '0'}")
            node = node["0"]
        ome, scales, origin = _ome(node), dict[str, Any](), None
        if "multiscales" in ome:
            array, axes, scales, origin = _finest(node, ome["multiscales"][0])
        elif isinstance(node, zarr.Array):
            array, axes = node, _plain_axes(path, node)
        else:
            raise InputError(f"{path} is a group without a picture of its own; give one of the folders in it")
        if array.dtype.kind not in "uif" or not array.size:
            raise InputError(f"{path} holds {array.dtype} values of shape {array.shape}, which are not a picture")
        sizes, chunks = dict(zip(axes, array.shape, strict=True)), dict(zip(axes, array.chunks, strict=True))
        shape, count = (sizes["y"], sizes["x"], sizes.get("c", 1)), sizes.get("t", 1) * sizes.get("z", 1)
        check_size(path, shape, count)
        meaning = _meaning(ome.get("omero", {}).get("channels", []), shape[2], axes[-1] == "c")
    width, height, step = (micrometres(*scales[own]) if own in scales else None for own in "xyz")
    size, period = (width, height) if width and height else None, interval(*scales["t"]) if "t" in scales else None
    is_measured = bool(size or (ome and not meaning.rgb))
    tags = Tags(stack_format="ome" if is_measured else "", is_output=node.attrs.get("software") == SOFTWARE)
    images, tile = [], whole_segments((chunks["y"], chunks["x"]))
    opener = partial(zarr.open_array, path.absolute(), path=array.path, mode="r")
    for index, (time, z) in enumerate(np.ndindex(sizes.get("t", 1), sizes.get("z", 1))):
        read = Segments(path, shape[:2], tile, opener, partial(_read, axes, time, z))
        pixels = Stored(
            shape,
            array.dtype.newbyteorder("="),
            partial(read, Window.whole(shape[:2])),
            WindowDecoder(read, tile, tile),
        )
        geometry = Geometry(pixel_size=size, z_step=step, origin=origin, time=time, interval=period)
        images.append(
            in_file(path, pixels, index if count > 1 else None, tags=tags, meaning=meaning, geometry=geometry)
        )
    return images


def _ome(node: Any) -> dict[str, Any]:
    """From version 0.5 on, its attributes are under one key."""
    return dict(node.attrs.get("ome", node.attrs))


def _finest(node: Any, multiscale: dict[str, Any]) -> tuple[Any, str, dict[str, tuple[float, str]], Any]:
    """The array, a letter for each axis, the steps of those that have units, and the column and row that are at 0."""
    level = multiscale["datasets"][0]
    axes = [own if isinstance(own, dict) else {"name": own} for own in multiscale.get("axes", "tczyx")]
    spatial = iter("zyx"[-sum(own.get("type") == "space" for own in axes) :])
    letters = "".join(
        next(spatial) if own.get("type") == "space" else (own.get("type") or own["name"])[0].lower() for own in axes
    )
    changes = [*level.get("coordinateTransformations", ()), *multiscale.get("coordinateTransformations", ())]
    steps, shifts = np.ones(len(axes)), np.zeros(len(axes))
    for own in changes:
        steps, shifts = steps * own.get("scale", 1), shifts * own.get("scale", 1) + own.get("translation", 0)
    scales = {
        letter: (step, own["unit"])
        for letter, step, own in zip(letters, steps.tolist(), axes, strict=True)
        if "unit" in own
    }
    return node[level["path"]], letters, scales, tuple(-shifts[k] / steps[k] for k in map(letters.index, "xy"))


def _plain_axes(path: Path, array: Any) -> str:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ()
    letters = "".join("c" if own == "band" else str(own)[:1].lower() for own in names)
    if len(set(letters)) == array.ndim and set("yx") <= set(letters) <= set("tczyx"):
        return letters
    if array.ndim not in (2, 3) and not (array.ndim == 4 and array.shape[3] <= 4):
        raise InputError(f"{path} has shape {array.shape}, and does not say what its axes are; save it as OME-Zarr")
    return {2: "yx", 3: "yxc" if array.shape[-1] <= 4 else "zyx", 4: "zyxc"}[array.ndim]


def _meaning(channels: list[dict[str, Any]], count: int, are_last: bool) -> Meaning:
    is_rgb = count == 3 and (are_last or [str(own.get("color")).upper() for own in channels] == PRIMARIES)
    kept = [
        ({"Name": str(own["label"])} if "label" in own else {})
        | (
            {"Color": int.from_bytes(bytes.fromhex(own["color"] + "FF"), signed=True)}
            if len(own.get("color", "")) == 6
            else {}
        )
        for own in channels
    ]
    return Meaning(rgb=is_rgb, channels={"count": count, "Channel": kept})


def _read(axes: str, time: int, z: int, array: Any, window: Window) -> Image:
    place = {"t": time, "z": z, "c": slice(None), "y": window.slices[0], "x": window.slices[1]}
    values, left = array[tuple(place[own] for own in axes)], [own for own in axes if own in "yxc"]
    return Image(
        np.ascontiguousarray(np.atleast_3d(values.transpose([left.index(own) for own in "yxc" if own in left])))
    )
