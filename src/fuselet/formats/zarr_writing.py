"""OME-Zarr 0.4, whose chunks and pyramid are written by whichever worker makes them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fuselet.errors import from_extra
from fuselet.formats.common import SOFTWARE
from fuselet.formats.zarr_reading import PRIMARIES
from fuselet.image import Array, Image, Window
from fuselet.image.lazy import in_memory, part_of
from fuselet.image.samples import as_type, exact_type
from fuselet.image.windows import covering
from fuselet.runtime import progress
from fuselet.runtime.threads import Workers

CHUNK = 1024
COLOURS = ("FF00FF", "00FF00", "00FFFF", "FFFF00", "FF0000", "0000FF")
TIMES = {"s": "second", "ms": "millisecond", "min": "minute", "h": "hour"}


def write(path: Path, time_points: Sequence[Image], workers: Workers) -> None:
    """Its description is written last, so that it is no picture until then."""
    zarr, image = from_extra("zarr", "zarr", "Zarr output"), time_points[0]
    leading = {"t": len(time_points), "c": image.channels}
    leading, shapes = {name: size for name, size in leading.items() if size > 1}, [image.shape]
    while max(shapes[-1]) > CHUNK and min(shapes[-1]) > 1:
        shapes.append((shapes[-1][0] // 2, shapes[-1][1] // 2))
    options = {
        "overwrite": True,
        "dtype": image.dtype,
        "chunks": (*[1] * len(leading), CHUNK, CHUNK),
        "zarr_format": 2,
        "fill_value": 0,
    }
    options |= {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    options |= {"compressors": {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1}}
    if not path.is_dir():
        raise OSError("a worker cannot reach its folder; write to storage that the cluster shares")
    arrays = [
        zarr.create_array(path / str(level), shape=(*leading.values(), *shape), **options)
        for level, shape in enumerate(shapes)
    ]
    for level, shape in enumerate(shapes):
        windows = covering(Window.whole(shape), (CHUNK, CHUNK), shape)
        for time, own in enumerate(time_points):
            place = (*[time] * ("t" in leading), ...)
            make = partial(_halved, arrays[level - 1], place) if level else partial(_planes, own)
            done = workers.distribute(partial(_store, path, make, arrays[level], place), windows)
            list(progress.track(done, "writing", len(windows)) if len(windows) > 50 and not level else done)
    zarr.open_group(path, mode="a", zarr_format=2).attrs.update(_description(image, "".join(leading), len(shapes)))


def _store(path: Path, make: Any, array: Any, place: tuple[Any, ...], window: Window) -> None:
    planes = make(window)
    if not (path / "0/.zarray").exists():
        raise OSError(f"{path} has gone, or this worker cannot reach it")  # as when the job was interrupted
    array[*place, *window.slices] = planes[0] if len(planes) == 1 else planes


def _planes(image: Image, window: Window) -> Array:
    return np.ascontiguousarray(np.moveaxis(in_memory(part_of(image.pixels, window), Workers(1)), 2, 0))


def _halved(finer: Any, place: tuple[Any, ...], window: Window) -> Array:
    planes = finer[*place, *window.finer(2).slices].reshape(-1, *window.finer(2).shape)
    real = planes.dtype if planes.dtype.name in ("uint8", "uint16") else exact_type(planes.dtype)
    halves = [
        cv2.resize(own.astype(real, copy=False), window.shape[::-1], interpolation=cv2.INTER_AREA) for own in planes
    ]
    return as_type(np.array(halves), planes.dtype)


def _description(image: Image, leading: str, levels: int) -> dict[str, Any]:
    size = None if image.geometry.size_unit else image.geometry.pixel_size
    period, unit = image.geometry.interval or (1, "")
    axes = {"t": {"type": "time"} | ({"unit": TIMES[unit]} if unit in TIMES else {}), "c": {"type": "channel"}}
    axes |= dict.fromkeys("yx", {"type": "space"} | ({"unit": "micrometer"} if size else {}))
    steps = np.array((size or (1, 1))[::-1], float)

    def dataset(level: int) -> dict[str, Any]:
        scale = [*(period if own == "t" else 1 for own in leading), *(steps * 2**level).tolist()]
        shift = [
            *[0] * len(leading),
            *(steps * ((2**level - 1) / 2 - np.flip(image.geometry.origin or (0, 0)))).tolist(),
        ]
        changes = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
        return {"path": str(level), "coordinateTransformations": changes}

    multiscale = {"version": "0.4", "axes": [{"name": name} | axes[name] for name in leading + "yx"], "type": "mean"}
    return {
        "multiscales": [multiscale | {"datasets": list(map(dataset, range(levels)))}],
        "omero": {"channels": _channels(image), "rdefs": {"model": "color" if image.channels > 1 else "greyscale"}},
        "software": SOFTWARE,
    }


def _channels(image: Image) -> list[dict[str, Any]]:
    count, units, known = image.channels, image.meaning.units, image.meaning.channels.get("Channel", ())
    usual = PRIMARIES if count == 3 and image.meaning.rgb else ["FFFFFF"] if count == 1 else COLOURS
    low, high = (0, 255) if image.dtype == np.uint8 else (units.black, units.white)
    names = image.meaning.bands.get("descriptions") or [None] * count
    described: Sequence[dict[str, Any]] = known if len(known) == count else [{}] * count
    return [
        {
            "label": own.get("Name") or names[k % len(names)] or str(k),
            "color": f"{int(own['Color']) >> 8 & 0xFFFFFF:06X}" if "Color" in own else usual[k % len(usual)],
            "window": {"min": low, "max": high, "start": low, "end": high},
            "active": True,
        }
        for k, own in enumerate(described)
    ]
