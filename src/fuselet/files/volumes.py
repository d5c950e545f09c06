"""`fuse --preset medical`, from scans to NIfTI, a DICOM series or a folder of pictures."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuselet.errors import InputError
from fuselet.files.destination import atomic, check_destination, check_folder, filled_folder
from fuselet.files.options import Options
from fuselet.files.planning import require_room_for_volumes
from fuselet.files.scans import Showing, in_one_frame
from fuselet.formats import dicom_writing, nifti
from fuselet.formats.blocks import Blocks
from fuselet.formats.writing import FORMATS, write
from fuselet.fusion.job import FusionJob
from fuselet.fusion.volumes import fused_slices
from fuselet.image import Image, Window
from fuselet.image.units import at_bits
from fuselet.image.volume import Grid, Volume
from fuselet.runtime.threads import Workers


def is_picture(output: Path) -> bool:
    return output.suffix.lower() in FORMATS


def fuse_volumes(
    job: FusionJob, volumes: Sequence[Volume], output: Path, showing: Showing, reference: int | None, options: Options,
    each: bool,
) -> None:  # fmt: skip
    """The output's ending picks NIfTI or DICOM. Without one it is a folder, whose pictures `each` names as sources."""
    is_nifti, is_dicom, sources = (
        nifti.is_nifti(output),
        output.suffix.lower() == ".dcm",
        [path for own in volumes for path in own.files],
    )
    options.refuse("scheduler quality cog" + " compression" * (is_nifti or is_dicom), f"on {output}")
    if job.keep_maps or (job.align and job.align.saved):
        raise InputError("--maps and --alignment are for pictures, not for volumes")
    if not (is_nifti or is_dicom or output.is_dir() or each) and re.fullmatch(r"\.[a-zA-Z]\w{1,4}", output.suffix):
        raise InputError(f"cannot tell what format to write {output} in; end it with .nii.gz or .dcm, or give a folder")
    is_file = is_nifti or (is_dicom and all(len(own.grid.levels) == 1 for own in volumes))
    (check_destination if is_file else check_folder)(output, options.overwrite, sources)
    require_room_for_volumes(volumes, options)

    def convert(blank: Image) -> Image:
        most = 8 if blank.channels == 3 and (is_nifti or is_dicom) else 16 if is_dicom else 32
        if (options.depth or 0) > most:
            raise InputError(f"{output} holds at most {most} bits for each sample of this result; leave --depth out")
        return at_bits(blank, options.depth or (8 if most == 8 else None))

    with Workers(options.workers) as workers:
        volumes, fixed = in_one_frame(volumes, showing, bool(job.align), reference, workers)
        grid = fixed.grid.evened() if is_nifti else fixed.grid
        save = dicom_writing.writer([fixed, *(own for own in volumes if own is not fixed)], grid) if is_dicom else None
        ending = ".dcm" if is_dicom else ".tif" if options.depth == 32 or options.compression else ".png"
        earlier = rf"slice\d{{4}}\{ending}"
        slices = fused_slices(replace(job, align=None), volumes, grid, workers, convert)
        with atomic(output, options.overwrite) if is_file else filled_folder(output, earlier) as hidden:
            if is_nifti:
                return nifti.write(hidden, fixed, grid, (image.pixels for _, image in slices), workers)
            stems = [path.stem for path in fixed.files]
            if not (each and len(set(stems)) == len(grid.levels)):
                stems = [f"slice{index + 1:04}" for index in range(len(grid.levels))]

            def keep(found: tuple[int, Image]) -> None:
                index, image = found
                path = hidden if is_file else hidden / f"{stems[index]}{ending}"
                if save:
                    return save(path, index, image.pixels)
                image = _upright(image, grid)
                return write(
                    path, Blocks(image, False, [(Window.whole(image.shape), image)]), options.encoding, Workers(1)
                )

            list(workers.stream(keep, slices, workers.count))
    return None


def _upright(image: Image, grid: Grid) -> Image:
    """As radiologists view it: head or front at the top, and the patient's left or back on the right."""
    ways = grid.affine[:3, :2] / grid.spacing[:2] * [[1], [1], [-1]]
    axes = np.delete(np.arange(3), np.abs(np.cross(*ways.T)).argmax())
    ways, pixels, dpi = ways[axes], image.pixels, image.geometry.dpi
    if abs(ways[0, 1]) > abs(ways[0, 0]):
        ways, pixels, dpi = ways[:, ::-1], pixels.swapaxes(0, 1), dpi and dpi[::-1]
    pixels = pixels[:: 1 if ways[1, 1] > 0 else -1, :: 1 if ways[0, 0] > 0 else -1]
    return replace(image, pixels=pixels, geometry=replace(image.geometry, dpi=dpi, patient=None))
