"""A folder of frames as a video's output."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path

from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngImageFile

from fuselet.errors import InputError
from fuselet.files.batch import output_name
from fuselet.files.destination import check_destination
from fuselet.files.footage import Footage
from fuselet.files.listing import entries
from fuselet.files.options import Options
from fuselet.files.saving import save
from fuselet.formats.common import SOFTWARE, naming
from fuselet.formats.directories import ASCII, Entry, Tiff
from fuselet.formats.tags import EXIF_PREFIX
from fuselet.formats.video_frames import squared
from fuselet.formats.writing import PNG, TIFF
from fuselet.image import Image

Write = Callable[[Image, Fraction], None]


@contextmanager
def frame_folder(
    options: Options, output: Path, leader: Footage, files: Sequence[Path], aspect: Fraction
) -> Iterator[Write]:
    """Once all frames are written, those left from earlier runs are deleted. `aspect` is a pixel's."""
    if output.exists() and any(output.samefile(folder) for folder in {file.parent for file in files}):
        raise InputError(f"{output} holds sources; choose another folder")
    earlier = entries(output) if output.is_dir() else []
    if earlier and not options.overwrite:
        raise InputError(f"{output} is not empty; choose another folder, or pass --overwrite")
    check_destination(output / "000001.png", options.overwrite)
    options.check_encoding(output, [TIFF if options.compression else PNG])
    stems = [file.stem for file in leader.files]
    keeps_names = not leader.clip and len(set(stems)) == round((leader.duration or 0) * leader.rate)
    names = iter(stems) if keeps_names else (f"{number:06d}" for number in count(1))
    place = output.resolve()  # a source elsewhere may be a link to a frame here
    stale = set(earlier) - {output / file.name for file in map(Path.resolve, files) if file.parent == place}

    def write(image: Image, _time: Fraction) -> None:
        path = output / output_name(next(names), [Image(image.pixels)], options.compression)
        tags = replace(image.tags, exif={**image.tags.exif, Tag.DocumentName: _mark(path)}, stack_format="")
        save(path, [squared(replace(image, tags=tags), aspect)], options)
        stale.discard(path)

    yield write
    for path in filter(_is_our_frame, stale):
        with naming(path, "delete"):
            path.unlink()


def _mark(path: Path) -> Entry:
    """It holds the frame's name, so that neither a still result nor a user's renamed copy passes for a frame."""
    return Entry(ASCII, f"{SOFTWARE} frame ".encode() + os.fsencode(path.name) + b"\0")


def _is_our_frame(path: Path) -> bool:
    if path.suffix in (".png", ".tif") and path.is_file() and not path.is_symlink():
        with suppress(Exception), path.open("rb") as file:  # what cannot be read is not known to be ours
            is_png = path.suffix == ".png"
            exif = io.BytesIO(PngImageFile(file).info["exif"].removeprefix(EXIF_PREFIX)) if is_png else file
            return Tiff.of(exif).read([Tag.DocumentName], ()) == {Tag.DocumentName: _mark(path)}
    return False
