"""Stacks that lie in several files: OME sets, and files named for their slice, channel, time point and position."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from fuselet.errors import InputError
from fuselet.formats.plane_names import Label, label_of
from fuselet.formats.planes import joined
from fuselet.image import Image, Tags
from fuselet.image.arrays import same_size
from fuselet.runtime.limits import check_size

TIFFS = (".tif", ".tiff")
EXPORTS = (*TIFFS, ".png", ".jpg", ".jpeg", ".bmp")

Key = dict[str, Any]  # where a picture belongs: by z, c, t, p and rest

logger = logging.getLogger(__name__)


def assembled(images: list[Image]) -> list[Image]:
    """Each frame of a set once, with all its channels, its time point and its position. Others stay as they are."""
    if any(image.tags.files for image in images):
        images = _once_each(images)
    elif all(image.tags.path.suffix.lower() in EXPORTS and not image.geometry.place for image in images):
        images = _by_name(images) or images
    return _numbered(images) if any(image.geometry.time or image.geometry.position for image in images) else images


def _once_each(images: list[Image]) -> list[Image]:
    """Every file of an OME set opens as the whole set."""
    found, shared = dict[Any, Image](), {id(own): own for own in images if own.tags.files}
    for index, image in enumerate(images):
        if not image.tags.files:
            found[index] = image
        elif shared.pop(id(image), None):
            path, where = image.tags.path, image.geometry
            found.setdefault((path.resolve(), where.position, image.name.removeprefix(str(path))), image)
    return list(found.values())


def _numbered(images: list[Image]) -> list[Image]:
    """Positions count from 0. Where each time point has one slice, the time points are the frames."""
    slices = Counter(key[:2] for key in {(own.geometry.position, own.geometry.time, own.name) for own in images})
    ranks = _ranks(position for position, _ in slices)
    changes: dict[str, Any] = {}
    if max(slices.values()) == 1 and len(slices) > len(ranks):
        logger.warning("%s has one slice for each time point, so those are taken as the frames", images[0].tags.path)
        changes = {"time": 0, "interval": None, "fps": None, "z_step": None}
    return [
        replace(own, geometry=replace(own.geometry, position=ranks[own.geometry.position], **changes)) for own in images
    ]


def _by_name(images: list[Image]) -> list[Image] | None:
    """None unless their names make them more than a run of slices, or than the channels of one slice."""
    labels = {path: label_of(path) for path in dict.fromkeys(image.tags.path for image in images)}
    has_z, has_c = (len({getattr(own, axis) for own in labels.values()} - {""}) > 1 for axis in "zc")
    is_certain, is_tiff = all(own.is_certain for own in labels.values()), images[0].tags.path.suffix.lower() in TIFFS
    images = list({(image.name, image.geometry.position): image for image in images}.values())
    has_pages, is_grey = len(images) > len(labels), all(image.channels == 1 for image in images)
    is_clear = is_certain or (has_z and has_c)
    if not (is_clear or ((is_tiff or is_grey) and (has_z or has_pages)) or (is_tiff and is_grey and has_c)):
        return None
    if is_guess := not (is_certain or has_z or has_pages):
        labels = {path: own.counted() for path, own in labels.items()}
    keys = _keys(images, labels)
    members = [key for key, image in zip(keys, images, strict=True) if labels[image.tags.path].z or not has_z]
    axes = _axes_needed(members)
    if not (has_z or has_c or is_certain):  # several stacks, of which only the names' numbers say anything
        axes = [] if "rest" in axes or len({(own.t, own.p) for own in labels.values()}) == 1 else axes
    if not axes or 2 * len(members) <= len(keys):
        return None
    frames: dict[Any, dict[Any, Image]] = {}
    for key, image in zip(keys, images, strict=True):
        own = {axis: value if axis in ("z", *axes) else () for axis, value in key.items()}
        frame = frames.setdefault(((own["rest"], own["p"]), own["t"], own["z"]), {})
        if (other := frame.setdefault(own["c"], image)) is not image:
            if is_guess:
                return None
            _refuse(f"{image.name} and {other.name} are named as the same channel and slice")
    channels = sorted({channel for frame in frames.values() for channel in frame})
    complete = sum(len(frame) == len(channels) > 1 for frame in frames.values())
    if len(frames) < 2 or (is_guess and complete < max(len(frames) / 2, 2)):
        return None
    if stray := [path for path, own in labels.items() if (has_z and not own.z) or ("c" in axes and not own.c)]:
        _refuse(f"{stray[0]} does not have both slice and channel in its name, as the files beside it do")
    if "rest" in axes and not (has_c or is_certain):
        pair = " and ".join(next(_same_slices(keys, images)))
        _refuse(f"{pair} may be two channels or two positions of one slice")
    positions, times = _ranks(key[0] for key in frames), _ranks(key[:2] for key in frames)
    starts = {position: index for (position, _), index in reversed(times.items())}
    found = []
    for (position, time, _), frame in sorted(frames.items()):
        if lacking := [channel for channel in channels if channel not in frame]:
            other = next(own[lacking[0]] for own in frames.values() if lacking[0] in own)
            _refuse(f"the slice of {next(iter(frame.values())).name} lacks the channel that {other.name} is of")
        parts = [frame[channel] for channel in channels]
        image = _merged(parts, [labels[own.tags.path].name for own in parts], len(times) > len(positions))
        where = replace(image.geometry, position=positions[position], time=times[position, time] - starts[position])
        found.append(replace(image, geometry=where))
    return found


def _keys(images: Sequence[Image], labels: dict[Path, Label]) -> list[Key]:
    sign = -1 if all(own.z.startswith("-") for own in labels.values()) else 1  # then it is only a hyphen
    pages, keys = Counter[Any](), []
    for image in images:
        label, where = labels[image.tags.path], image.geometry
        pages[stack := (image.tags.path, where.time, where.position)] += 1
        key: Key = {"z": (sign * float(label.z or 0), pages[stack]), "c": _natural(label.c)}
        key |= {"p": (_natural(label.p), where.position), "t": (_natural(label.t), where.time)}
        keys.append(key | {"rest": _natural(label.rest)})
    return keys


def _axes_needed(keys: Sequence[Key]) -> list[str]:
    """Those that it takes, besides the slice, to tell the pictures apart. A time stamp on each file is not one."""
    axes: list[str] = []
    for axis in ("c", "p", "t", "rest"):
        told_apart = {tuple(key[own] for own in ("z", *axes)) for key in keys}
        if len(told_apart) < len({(*(key[own] for own in ("z", *axes)), key[axis]) for key in keys}):
            axes.append(axis)
    return axes


def _same_slices(keys: Sequence[Key], images: Sequence[Image]) -> Iterator[tuple[str, str]]:
    seen: dict[Any, str] = {}
    for key, image in zip(keys, images, strict=True):
        if (other := seen.setdefault((key["z"], key["t"], key["p"]), image.name)) != image.name:
            yield other, image.name


def _merged(parts: list[Image], names: list[str], has_times: bool) -> Image:
    """One frame from the pictures of its channels."""
    first, described = same_size(parts)[0], [own.meaning.channels for own in parts]
    if len(parts) == 1 and not has_times:
        return first
    for own in parts:
        if (own.dtype, own.channels, own.meaning.calibration) != (
            first.dtype,
            first.channels,
            first.meaning.calibration,
        ):
            _refuse(f"{own.name} and {first.name} are channels of one slice, but differ in type or calibration")
    files = tuple(own.tags.path for own in parts)
    tags = Tags(files[0], stack_format=first.tags.stack_format or "imagej", files=files)
    if len(parts) == 1:
        return replace(first, tags=tags)
    pixels = joined([own.pixels for own in parts])
    check_size(first.name, pixels.shape)
    kept = {key: described[0][key] for key in ("calibration", "scale", "SignificantBits") if key in described[0]}
    kept |= {"count": pixels.shape[2], "samples": first.channels if first.meaning.rgb else 1, "mode": "composite"}
    if all(name and name.isprintable() for name in names):
        kept["Channel"] = tuple({"Name": name} for name in names)
    for key in ("Channel", "LUTs", "Ranges"):
        if all(key in own for own in described):
            kept[key] = tuple(item for own in described for item in own[key])
    return replace(first.with_meaning(rgb=False, profile=b"", channels=kept), pixels=pixels, tags=tags)


def _refuse(cause: str) -> NoReturn:
    raise InputError(f"{cause}; give just one stack's files, complete and named like a_z1_c1.tif")


def _natural(text: str) -> tuple[int | str, ...]:
    return tuple(int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", text.casefold())))


def _ranks(values: Iterable[Any]) -> dict[Any, int]:
    return {value: rank for rank, value in enumerate(sorted(set(values)))}
