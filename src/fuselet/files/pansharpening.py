"""`pansharpen`, from files to a file."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from fuselet.errors import InputError
from fuselet.files.fitting import fitting_depth
from fuselet.files.listing import PathLike
from fuselet.files.loading import load
from fuselet.files.options import Job, Options
from fuselet.files.saving import save
from fuselet.formats import grids
from fuselet.formats.frame import Frame
from fuselet.formats.reading import open_frames
from fuselet.formats.writing import format_of
from fuselet.jobs.fusion import DEFAULT_RULE
from fuselet.jobs.pansharpening import sharpened
from fuselet.jobs.sources import common_target

logger = logging.getLogger(__name__)


def pansharpen(pan: PathLike, multispectral: PathLike, output: PathLike, **options: Unpack[Options]) -> Path:
    """Sharpen a file's bands with a panchromatic file, and return the output's path.

    Georeferenced files give a result on the pan band's grid, over their overlap. Others must cover the same ground.
    """
    job, output = Job(**options), Path(output)
    if job.settings or job.rule:
        job.method(DEFAULT_RULE)
        logger.info("pansharpen has no rule to choose, so the settings change nothing")
    sharp, bands = _only_frame(Path(pan)), _only_frame(Path(multispectral))
    job.check(output, [sharp.path, bands.path])
    warp, metadata = None, replace(bands.metadata, dpi=sharp.metadata.dpi, geo=None, microscopy=None)
    if grids.is_placed(sharp) and grids.is_placed(bands):
        sharp, bands, warp = grids.for_sharpening(sharp, bands)
    metadata = replace(metadata, geo=grids.sharpened_place(sharp, bands))
    with job.working() as workers:
        pictures = load([sharp, bands], workers, job.memory, working_bytes=0)
        shape, gaps = (*sharp.shape, bands.channels), pictures[1].mask is not None
        depth = fitting_depth(output, format_of(output), shape, common_target(pictures[1:]), gaps, metadata, job.depth)
        result = sharpened(pictures[0], pictures[1], warp, workers, depth)
        save(job, output, result.image, metadata, result.mask, gaps or pictures[1].has_alpha, workers)
    return output


def _only_frame(path: Path) -> Frame:
    first, *others = open_frames(path)
    if others:
        raise InputError(f"{path} holds several pictures; give one, with the bands as its channels")
    return first
