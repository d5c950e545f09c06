"""Pairs as thermal cameras save them: both pictures in one radiometric JPEG, or a drone's two files."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.record import Alignment, Registration
from fuselet.errors import InputError
from fuselet.files.batch import Openers
from fuselet.files.listing import pictures_in
from fuselet.formats import flir, jpeg
from fuselet.formats.common import decoding
from fuselet.formats.reading import kind_of, open_all
from fuselet.formats.stills import upright
from fuselet.image import Array, Geometry, Image, Meaning, Stored
from fuselet.image.warping import shifting

# A time, a running number and the lens: thermal, visible or wide. The two times may differ.
DRONE_NAME = re.compile(r"(?P<maker>.*?)(?:_(?P<time>\d{14}))?_(?P<number>\d+)_(?P<lens>[TVW])(?:_.*)?", re.IGNORECASE)


def unpacked(images: list[Image], aligner: Aligner | None) -> tuple[list[Image], Aligner | None]:
    """A radiometric JPEG stands for its counts, and if it is alone, for its photo too."""
    found = {k: jpeg.flir_records(own.tags.path) for k, own in enumerate(images) if kind_of(own.tags.path) == "jpeg"}
    found = {k: own for k, own in found.items() if flir.COUNTS in own[0]}
    if len(found) != 1:
        is_drones = all(DRONE_NAME.fullmatch(own.tags.path.stem) for own in images)
        return images, aligner or (Aligner() if is_drones and len({own.shape for own in images}) > 1 else None)
    ((index, (records, orientation)),) = found.items()
    shown = images[index]
    if len(images) == 1 and flir.PHOTO not in records:
        raise InputError(f"{shown.name} holds a thermal picture but no photo; give a photo of the scene as well")
    with decoding(shown.tags.path):
        counts = _part(shown, "thermal", upright(flir.counts_in(records), orientation))
        if len(images) > 1:
            return [*images[:index], counts, *images[index + 1 :]], aligner
        framed = upright(flir.photo_in(records), orientation)
    rows, columns = flir.inside_border(framed)
    photo = _part(shown, "photo", framed[rows, columns])
    if aligner and aligner.saved:
        return [counts, photo], aligner
    view, (height, width) = flir.view_in(records) or flir.View(1, 0, 0), framed.shape[:2]
    x, y = (view.x, view.y) if orientation == 1 else (0, 0)
    zoom = view.zoom * max(counts.shape) / max(height, width)
    centred = shifting(columns.start - (width - 1) / 2 - x, rows.start - (height - 1) / 2 - y)
    matrix = shifting(*(np.array(counts.shape[::-1]) - 1) / 2) @ np.diag([zoom, zoom, 1]) @ centred
    stated = Alignment(1, [Registration(counts.name, counts.shape, matrix), Registration(photo.name, photo.shape)])
    return [counts, photo], Aligner(None, aligner.reference if aligner else None, stated)


def _part(shown: Image, name: str, pixels: Array) -> Image:
    stored = Stored(pixels.shape, pixels.dtype, partial(Image, pixels))
    meaning, tags = Meaning(role="infrared" if name == "thermal" else ""), shown.tags
    return Image(
        stored,
        None,
        meaning,
        Geometry(),
        replace(tags, zoom=tags.zoom if meaning.role else None),
        f"{shown.name} ({name})",
    )


def pairs_in(folder: Path, output: Path) -> Openers:
    """A job for each `_T` file with its `_V` or `_W`, or else for each picture by itself."""
    if output.exists() and output.samefile(folder):
        raise InputError(f"{output} is the source folder; choose another")
    if not (paths := pictures_in(folder)):
        raise InputError(f"found no pictures in {folder}")
    shots: dict[tuple[str, str], list[tuple[str, int, Path]]] = {}
    for path in paths:
        if name := DRONE_NAME.fullmatch(path.stem):
            shots.setdefault((name["maker"], name["number"]), []).append(
                (name["lens"].upper(), int(name["time"] or 0), path)
            )

    def pair(thermal: Path, time: int, others: list[tuple[str, int, Path]]) -> list[Image]:
        if not (photos := [(abs(when - time), lens, path) for lens, when, path in others if lens != "T"]):
            raise InputError(f"{thermal} has no _V or _W file of the same number")
        return open_all([thermal, min(photos)[2]])

    pairs = {
        path.stem: partial(pair, path, time, shot)
        for shot in shots.values()
        for lens, time, path in shot
        if lens == "T"
    }
    return dict(pairs) or {path.stem: partial(open_all, [path]) for path in paths}
