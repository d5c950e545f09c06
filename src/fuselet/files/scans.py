"""Scans that say where they lie, loaded and brought into one frame of reference."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fuselet.alignment.volumes import registered
from fuselet.errors import InputError, require_whole_number, unknown_name
from fuselet.files.options import Options
from fuselet.files.planning import require_room_for_volumes
from fuselet.formats.dicom import window_at
from fuselet.fusion.volumes import anatomy_among, scaled, slices_at
from fuselet.image import Image, Stored, Tags, Units
from fuselet.image.volume import Volume
from fuselet.runtime.threads import Workers

MODALITIES = {"CT": "CT", "MR": "MR", "MRI": "MR", "PT": "PT", "PET": "PT", "NM": "NM", "SPECT": "NM"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Showing:
    """What a caller says of the scans."""

    window: Sequence[float] | None = None
    modalities: Sequence[str] | None = None

    @property
    def units(self) -> Units | None:
        if self.window is not None and not (
            len(self.window) == 2 and np.isfinite(self.window).all() and self.window[1] > 0
        ):
            raise InputError(f"window must be a centre and a width in HU, such as 40,400, not {self.window}")
        return None if self.window is None else window_at(*self.window)

    def named(self, scans: Sequence[Any]) -> list[Any]:
        """Images or volumes, with the modalities that were given."""
        if self.modalities is None:
            return list(scans)
        if len(self.modalities) != len(scans):
            raise InputError(f"there are {len(scans)} sources but {len(self.modalities)} modalities; give one for each")
        if unknown := [own for own in self.modalities if own.upper() not in MODALITIES]:
            raise unknown_name("modality", unknown[0], MODALITIES)
        codes = [MODALITIES[own.upper()] for own in self.modalities]
        return [
            replace(own, meaning=replace(own.meaning, modality=code)) for own, code in zip(scans, codes, strict=True)
        ]

    def on_pictures(self, images: Sequence[Image]) -> list[Image]:
        images = self.named(images)
        if self.units and not any(image.meaning.modality == "CT" for image in images):
            raise InputError("window has no effect, since no source is a CT; leave it out, or give --modalities")
        return [
            own.with_meaning(window=self.units) if self.units and own.meaning.modality == "CT" else own
            for own in images
        ]


def in_one_frame(
    volumes: Sequence[Volume], showing: Showing, align: bool, reference: int | None, workers: Workers
) -> tuple[list[Volume], Volume]:
    """Loaded, scaled and registered; and the one whose grid the result takes, by default the first of anatomy."""
    framed = [own for own in volumes if own.frame]
    for own in framed if not align else ():
        if own.frame != framed[0].frame:
            raise InputError(
                f"{own.name} and {framed[0].name} are in different frames of reference; pass --align to register them"
            )
    for own in (own for own in volumes if not own.is_placed):
        if any(other.is_placed or not np.array_equal(other.grid.corners, own.grid.corners) for other in volumes):
            raise InputError(f"{own.name} does not say which way it lies, so could be mirrored; set its sform or qform")
    if len({own.patient for own in volumes} - {""}) > 1:
        logger.warning("%s have different patient IDs", " and ".join(own.name for own in volumes if own.patient))
    volumes, units = showing.named(volumes), showing.units
    are_files = all(len(own.files) == 1 for own in volumes)  # the threads share the volumes, or else their slices
    voxels = (
        workers.map(lambda own: own.voxels(Workers(1)), volumes)
        if are_files
        else [own.voxels(workers) for own in volumes]
    )
    volumes = scaled([replace(own, voxels=found) for own, found in zip(volumes, voxels, strict=True)], units)
    fixed = volumes[
        anatomy_among(volumes)[0]
        if reference is None
        else require_whole_number("reference", reference, 0, len(volumes) - 1)
    ]
    volumes = [registered(fixed, own, workers) if align and own is not fixed else own for own in volumes]
    for own in volumes:
        if not max(own.grid.share_inside(fixed.grid), fixed.grid.share_inside(own.grid)):
            raise InputError(
                f"{own.name} does not overlap {fixed.name} in the patient; if it is the same part, pass --align"
            )
    return [own if own is fixed else own.averaged_for(fixed.grid) for own in volumes], fixed


def as_pictures(
    volumes: Sequence[Volume], showing: Showing, align: bool, reference: int | None, options: Options
) -> list[Image]:
    """Where the result is one slice: what each scan shows there."""
    require_room_for_volumes(volumes, options)
    with Workers(options.workers) as workers:
        volumes, fixed = in_one_frame(volumes, showing, align, reference, workers)
    if (count := len(fixed.grid.levels)) > 1:
        raise InputError(
            f"{fixed.name} has {count} slices; write a volume (.nii.gz or .dcm), or give a folder for pictures"
        )
    return [
        replace(
            own,
            pixels=Stored(own.pixels.shape, own.dtype, partial(Image, own.pixels)),
            tags=Tags(volume.files[0], side_files=volume.files),
        )
        for own, volume in zip(slices_at(volumes, fixed.grid, 0), volumes, strict=True)
    ]


def require_one_place(images: Sequence[Image]) -> None:
    """Other jobs fuse pixel by pixel, which is wrong for scans of different series that lie differently."""
    placed = [image for image in images if image.geometry.patient]
    for image in (own for own in placed if own.tags.series != placed[0].tags.series):
        one, other = np.array(image.geometry.patient), np.array(placed[0].geometry.patient)
        ends = np.array([(0, image.shape[1]), (0, image.shape[0]), (1, 1)])
        if np.abs((one - other) @ ends).max() > np.abs(other[:, :2]).max():
            raise InputError(
                f"{image.name} and {placed[0].name} lie differently; use --preset medical, which places them"
            )
