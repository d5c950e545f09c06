"""`pansharpen`, from files to a file."""

from pathlib import Path
from typing import Any

from fuselet.errors import InputError
from fuselet.files.listing import PathLike, Paths, as_paths, matching
from fuselet.files.options import Options
from fuselet.files.route import run
from fuselet.formats import geo, grids
from fuselet.formats.bands import joined
from fuselet.formats.reading import in_like_colours, kind_of, open_images
from fuselet.image import Image
from fuselet.pansharpening.job import sharpened


def pansharpen(pan: PathLike, multispectral: Paths, output: PathLike, **options: Any) -> Path:
    """Sharpen the bands in one file or several with a panchromatic file, and return the output's path.

    Georeferenced files give a result on the pan band's grid, over their overlap. Others must cover the same ground.
    """
    given, output = Options(**options), Path(output)
    given.refuse("rule parameters levels settings", "on pansharpen, which has one method and no rule")
    run(sharpened, [open_pair(Path(pan), as_paths(multispectral))], [output], given)
    return output


def open_pair(pan: Path, multispectral: list[Path]) -> list[Image]:
    paths = matching(multispectral)
    paths = [path for path in paths if path.resolve() != pan.resolve()] or paths  # B*.TIF takes in B8
    images = [_only_image(path) for path in (pan, *paths)]
    grids.require_same_ground(images)
    if all(image.geometry.is_placed for image in images):
        images = grids.for_sharpening(images[0], images[1:])
    return in_like_colours([images[0], joined(images[1:])])


def _only_image(path: Path) -> Image:
    first, *others = open_images(path)
    if others:
        raise InputError(f"{path} holds several pictures; give one, with the bands as its channels")
    # As a photograph, its 12 bits would be stretched to 16.
    return geo.open_images(path)[0] if kind_of(path) == "jpeg2000" and first.dtype.itemsize > 1 else first
