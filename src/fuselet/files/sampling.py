"""`samples`, which writes the inputs of the manual's examples."""

import operator
from pathlib import Path
from typing import Any

from fuselet.files.destination import atomic, check_destination
from fuselet.files.listing import PathLike
from fuselet.formats import nifti
from fuselet.runtime.threads import Workers
from fuselet.samples import board, ground, phantom, specimen, street

QUALITY = 92


def samples(output: PathLike, *, scans: bool = False, overwrite: bool = False) -> Path:
    """Draw the sample pictures into a folder, and return its path. `scans` adds volumes, which need that extra."""
    import PIL.Image  # our own writers would mark them as results, which folders of sources leave out

    folder, volumes = Path(output), {"ct.nii.gz": "CT", "pet.nii.gz": "PT"} if scans else {}
    check_destination(folder / "near.jpg", overwrite)
    with Workers() as workers:
        makers: Any = specimen.stack, board.near_and_far, street.pictures, ground.pan_and_bands
        found: list[Any] = workers.map(operator.call, makers)
        (frames, _), (near, far), scenes, (pan, bands) = found
        drawn = {"near": near, "far": far, "pan": pan} | {f"stack/{k}": own for k, own in enumerate(frames, 1)} | scenes
        pictures = {f"{name}.jpg": own for name, own in drawn.items()} | {"bands.png": bands}
        for name in (*pictures, *volumes):
            check_destination(folder / name, overwrite)
        for name, modality in volumes.items():
            with atomic(folder / name, overwrite) as hidden:
                nifti.write(hidden, volume := phantom.scanned(modality), volume.grid, volume.voxels, workers)
        for name, pixels in pictures.items():
            with atomic(folder / name, overwrite) as hidden:
                PIL.Image.fromarray(pixels).save(hidden, quality=QUALITY, subsampling=0)
    return folder
