"""DICOM files, sorted into series and put in order by where their slices lie."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fuselet.errors import InputError
from fuselet.formats import dicom
from fuselet.formats.common import damaged
from fuselet.image import Array, Image
from fuselet.image.volume import Grid, Volume
from fuselet.runtime.threads import Workers

SAME_PLACE = 0.01  # mm
STRAY = 0.5  # pixels by which a slice may lie beside the line through the others

logger = logging.getLogger(__name__)


class Series(NamedTuple):
    slices: list[Image]
    header: Any
    """Its first file's."""

    @property
    def number(self) -> int | None:
        return None if (own := self.header.get("SeriesNumber")) in (None, "") else int(own)

    def __str__(self) -> str:
        words = f"{self.header.get('Modality', '')} {self.header.get('SeriesDescription', '')}".strip()
        return f"series {self.number} ({words!r}, {len(self.slices)} slices, in {self.slices[0].tags.path.parent})"


def series_in(paths: Sequence[Path]) -> list[Series]:
    """In order of appearance. Reports, scouts, screenshots and second copies are left out."""
    found, seen = dict[tuple[str, ...], Series](), set[Any]()
    for path in paths:
        header = dicom.read_header(path)
        if "Rows" not in header:
            if "Image Storage" in getattr(header.file_meta.get("MediaStorageSOPClassUID"), "name", ""):
                raise damaged(path)
            continue
        kinds = header.get("ImageType") or ()
        for index, image in enumerate(dicom.open_images(path, header)):
            key = header.get("SOPInstanceUID") or path, image.tags.series, index, image.geometry.patient
            if image.geometry.patient and "LOCALIZER" not in kinds and key not in seen:
                found.setdefault((image.tags.series, image.meaning.modality), Series([], header)).slices.append(image)
            seen.add(key)
    return list(found.values())


def volume_of(series: Series, name: str) -> Volume:
    if "MOSAIC" in (series.header.get("ImageType") or ()):
        raise InputError(f"{name} holds mosaics of slices; convert it to NIfTI, as dcm2niix does")
    slices, planes = _parallel(series.slices, name)
    normal = np.cross(*planes[0, :, :2].T)
    heights = planes[..., 2] @ (normal := normal / np.linalg.norm(normal))
    order = heights.argsort()
    slices, corners, heights = [slices[k] for k in order], planes[order, :, 2], heights[order]
    steps, first = np.diff(heights), slices[0]
    if steps.size and steps.min() < SAME_PLACE:
        one, other = slices[steps.argmin() :][:2]
        raise InputError(f"{one.name} and {other.name} lie in one place; export one echo, phase or time of {name}")
    width = float(np.linalg.norm(planes[0, :, :2], axis=0).min())
    step = np.quantile(steps, 0.5, method="lower") if steps.size else max(first.pixels.decode.thickness, width)
    if steps.size and np.ptp(steps) < 0.05 * step:  # positions are rounded
        step = steps.mean()
    # A tilted gantry moves each slice sideways too.
    way = (corners[-1] - corners[0]) / (heights[-1] - heights[0]) if steps.size else normal
    if np.abs(corners[0] + np.outer(heights - heights[0], way) - corners).max() > STRAY * width:
        raise InputError(f"the slices of {name} do not lie along one line; export each run of them by itself")
    if steps.size and steps.max() > 1.5 * step:
        logger.warning("%s has a gap of %.3g mm after %s", name, steps.max(), slices[steps.argmax()].name)
    affine = np.vstack([np.column_stack([planes[0, :, :2], way * step, corners[0]]), (0, 0, 0, 1)])
    windows = Counter(own.meaning.window for own in slices)
    return Volume(
        partial(_read, slices),
        Grid(first.shape, affine, (heights - heights[0]) / step),
        name,
        replace(first.meaning, window=windows.most_common(1)[0][0]),
        first.dtype,
        first.channels,
        tuple(dict.fromkeys(own.tags.path for own in slices)),
        str(series.header.get("FrameOfReferenceUID") or ""),
        series.header,
        str(series.header.get("PatientID") or ""),
    )


def _parallel(slices: Sequence[Image], name: str) -> tuple[list[Image], Array]:
    """With their planes. A reformatted series often begins with one picture across the rest, which shows the cuts."""
    planes = np.array([own.geometry.patient for own in slices])
    usual, shape = np.median(planes[..., :2], axis=0), slices[len(slices) // 2].pixels.shape
    is_near = np.abs(planes[..., :2] - usual).max(axis=(1, 2)) * max(shape) <= STRAY * np.abs(usual).max()
    is_usual = is_near & [own.pixels.shape == shape for own in slices]
    if (~is_usual).sum() > (len(slices) > 3):
        raise InputError(f"{slices[is_usual.argmin()].name} differs in size or direction from the rest of {name}")
    if not is_usual.all():
        logger.warning("%s lies across the rest of %s, and is left out", slices[is_usual.argmin()].name, name)
    return [own for own, is_kept in zip(slices, is_usual, strict=True) if is_kept], planes[is_usual]


def _read(slices: Sequence[Image], workers: Workers) -> Array:
    voxels, by_file = np.empty((len(slices), *slices[0].pixels.shape), np.float32), dict[Path, list[int]]()
    for index, own in enumerate(slices):
        by_file.setdefault(own.tags.path, []).append(index)

    def read(indices: list[int]) -> None:
        frames = [replace(slices[index].pixels.decode, in_floats=True) for index in indices]
        for index, image in zip(indices, dicom.decoded(frames), strict=True):
            voxels[index] = image.pixels >> 8 if image.channels == 3 and image.dtype == np.uint16 else image.pixels
            if image.mask is not None:
                np.copyto(voxels[index], np.nan, where=~image.mask)

    workers.map(read, list(by_file.values()))
    return voxels
