"""From what users type to the images that they mean. Each file's header is read once."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

from fuselet.errors import InputError
from fuselet.formats.camera import RAW_SUFFIXES
from fuselet.formats.common import naming
from fuselet.formats.microscope_sets import assembled
from fuselet.formats.reading import PICTURE_SUFFIXES, as_one_job, open_all
from fuselet.formats.zarr_reading import is_store
from fuselet.image import Image

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

TWIN_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".hif")

logger = logging.getLogger(__name__)


def as_paths(paths: Paths) -> list[Path]:
    items = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError("give the sources as one or more paths; for arrays, use the functions in fuselet itself")
    return [Path(item) for item in items]


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts img2 before img10."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def entries(folder: Path) -> list[Path]:
    """What a folder holds, hidden items aside."""
    with naming(folder, "read"):
        return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=natural_order)


def pictures_in(folder: Path) -> list[Path]:
    return _without_twins([path for path in entries(folder) if _is_picture(path)], 1)


def expand(paths: Paths) -> list[Path]:
    """Files, with folders and wildcards replaced by the pictures that they hold."""
    given = as_paths(paths)
    folders = [path for path in given if os.path.isdir(path) and not is_store(path)]  # noqa: PTH112 (Path.is_dir can raise)
    if len(folders) > 1:
        raise InputError(
            f"{folders[0]} and {folders[1]} are both folders; pass --each for separate jobs, or "
            "--sequence if they hold the frames of videos"
        )
    files = []
    for path in given:
        if path in folders:
            found = pictures_in(path)
        elif _is_wildcard(path):
            found = _without_twins([own for own in matching([path]) if own != path and _is_picture(own)], 1)
        else:
            found = [path]
        if not found:
            raise InputError(f"found no pictures in {path}")
        files += found
    return _without_twins(files, 2)  # a shell has expanded them; one pair by itself is meant to be fused


def matching(paths: Sequence[Path]) -> list[Path]:
    """With wildcards replaced by whatever they match."""
    found = (map(Path, glob.glob(str(path))) if _is_wildcard(path) else () for path in paths)  # noqa: PTH207
    return [
        own for path, matches in zip(paths, found, strict=True) for own in sorted(matches, key=natural_order) or [path]
    ]


def _is_wildcard(path: Path) -> bool:
    return not os.path.lexists(path) and bool(re.search(r"[*?[]", str(path)))


def _without_twins(paths: list[Path], least: int) -> list[Path]:
    """If there are at least so many, leave out the JPEGs and HEICs that a camera saved beside its RAW files."""
    raws = {str(path.with_suffix("")).casefold() for path in paths if path.suffix.lower() in RAW_SUFFIXES}
    twins = {
        path for path in paths if path.suffix.lower() in TWIN_SUFFIXES and str(path.with_suffix("")).casefold() in raws
    }
    if len(twins) < least:
        return paths
    logger.warning("%d RAW files in %s are used, and their JPEG or HEIC twins left out", len(twins), min(twins).parent)
    return [path for path in paths if path not in twins]


def by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in paths:
        found.setdefault(path.stem, []).append(path)
    return found


class MatchedByName:
    """Pictures in several folders that belong together because their names match, endings aside."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._found = {folder: by_stem(pictures_in(folder)) for folder in folders}
        self.names = sorted(
            {name for stems in self._found.values() for name in stems}, key=lambda name: natural_order(Path(name))
        )

    def __getitem__(self, name: str) -> list[Path]:
        for folder, stems in self._found.items():
            if len(stems.get(name, [])) != 1:
                raise InputError(
                    f"{folder} holds {len(stems.get(name, [])) or 'no'} pictures named {name}; it needs exactly one"
                )
        return [stems[name][0] for stems in self._found.values()]


def _is_picture(path: Path) -> bool:
    return is_store(path) if path.is_dir() else path.suffix.lower() in PICTURE_SUFFIXES


def open_sources(given: Paths) -> list[Image]:
    return assembled(without_outputs(open_all(expand(given)), as_paths(given)))


def without_outputs(images: list[Image], named: Sequence[Path] = ()) -> list[Image]:
    """An earlier output that a folder or wildcard picks up beside real sources is left out."""
    if all(image.tags.is_output for image in images):
        return images
    for path in dict.fromkeys(image.tags.path for image in images if image.tags.is_output):
        fate = "used as a source" if path in named else "left out"
        logger.warning("%s is an earlier output of fuselet, and is %s", path, fate)
    return [image for image in images if image.tags.path in named or not image.tags.is_output]


def grouped(images: Sequence[Image], by: Literal["time", "position"]) -> list[list[Image]]:
    groups: dict[int, list[Image]] = {}
    for image in images:
        groups.setdefault(getattr(image.geometry, by), []).append(image)
    return [groups[key] for key in sorted(groups)]


def one_position(images: list[Image]) -> list[Image]:
    if (count := len(grouped(images, "position"))) > 1:
        raise InputError(
            f"{images[0].tags.path} has {count} stage positions; use fuselet stack --each, with a folder as the output"
        )
    return as_one_job(images)


def files_of(images: Iterable[Image]) -> list[Path]:
    each = ((*(image.tags.files or [image.tags.path]), *image.tags.side_files) for image in images)
    return list(dict.fromkeys(chain.from_iterable(each)))
