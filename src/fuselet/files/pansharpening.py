"""`pansharpen`, from files to a file."""

from pathlib import Path
from typing import Any

from fuselet.errors import InputError
from fuselet.files.listing import PathLike
from fuselet.files.options import Options
from fuselet.files.route import run
from fuselet.formats import grids
from fuselet.formats.reading import in_like_colours, open_images
from fuselet.image import Image
from fuselet.pansharpening import sharpened


def pansharpen(pan: PathLike, multispectral: PathLike, output: PathLike, **options: Any) -> Path:
    """Sharpen a file's bands with a panchromatic file, and return the output's path.

    Georeferenced files give a result on the pan band's grid, over their overlap. Others must cover the same ground.
    """
    given, output = Options(**options), Path(output)
    given.refuse("rule parameters levels settings", "on pansharpen, which has one method and no rule")
    images = in_like_colours([_only_image(Path(pan)), _only_image(Path(multispectral))])
    if all(image.geometry.is_placed for image in images):
        images = grids.for_sharpening(*images)
    run(sharpened, [images], [output], given)
    return output


def _only_image(path: Path) -> Image:
    first, *others = open_images(path)
    if others:
        raise InputError(f"{path} holds several pictures; give one, with the bands as its channels")
    return first
