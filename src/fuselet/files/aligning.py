"""`align`, from files to a folder; and saved alignments for the other jobs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.placing import placed
from fuselet.alignment.record import Alignment
from fuselet.alignment.thumbnail import thumbnail_of
from fuselet.errors import InputError
from fuselet.files.batch import output_name
from fuselet.files.destination import check_destination, write_text
from fuselet.files.listing import PathLike, Paths, as_paths, files_of, natural_order, one_position, open_sources
from fuselet.files.options import Options
from fuselet.files.planning import require_room_to_align
from fuselet.files.saving import save
from fuselet.formats.reading import is_video
from fuselet.image import Image, Window
from fuselet.image.samples import opacity_of
from fuselet.image.stored import loaded
from fuselet.image.warping import common_window
from fuselet.runtime import progress

RECORD = "alignment.json"


def align(
    paths: Paths, output: PathLike, *, reference: int | None = None, alignment: PathLike | None = None,
    crop: bool = True, **options: Any,
) -> Alignment:  # fmt: skip
    """Write the pictures in register, and alignment.json, into a folder, and return the alignment.

    `reference` counts from 0, as in `fuselet.align`. `alignment` is a saved one to apply. Without `crop`, each
    picture has the reference's size, and is transparent where it has nothing. `Options` has the rest.
    """
    given, folder, aligner = Options(**options), Path(output), aligner_of(True, alignment, reference)
    given.refuse("rule parameters levels settings scheduler quality depth", "on aligning")
    if videos := list(filter(is_video, as_paths(paths))):
        raise InputError(
            f"{videos[0]} is a video; align a still from each camera, and fuse the videos with --alignment"
        )
    images = one_position(open_sources(paths))
    if len(images) < 2:
        raise InputError(f"{images[0].name} is only one picture; give two or more to align")
    outputs = [folder / name for name in _names(images, given.compression)]
    for path in (*outputs, folder / RECORD):
        check_destination(path, given.overwrite, files_of(images))
    assert aligner
    with given.working(require_room_to_align(images, given)) as workers:
        measured = workers.stream(
            lambda own: thumbnail_of(loaded(own).without_gaps(), len(images)),
            [] if aligner.saved else images,
            workers.count,
        )
        found = aligner(images, None, workers, list(progress.track(measured, "measuring", len(images))))
        matrices, shapes = zip(*((own.matrix, own.shape) for own in found.pictures), strict=True)
        window = common_window(matrices, found.shape, shapes) if crop else Window.whole(found.shape)
        if min(window.shape) < 1:
            raise InputError("no part of the scene is in every picture; pass --no-crop")

        def write(index: int) -> None:
            source = loaded(images[index])
            image = placed(source, found.pictures[index], images[found.reference].geometry, window)
            has_gaps = source.mask is not None or (image.mask is not None and not crop)
            mask = opacity_of(image.mask) if image.mask is not None and has_gaps else None
            image = replace(image, mask=mask).with_meaning(has_alpha=has_gaps)
            save(outputs[index], [image], given)

        list(progress.track(workers.stream(write, range(len(images)), workers.count), "writing", len(images)))
    write_text(folder / RECORD, [found.as_json()], given.overwrite)
    return found


def aligner_of(align: bool | Alignment, saved: PathLike | None, reference: int | None) -> Aligner | None:
    return Aligner.of(align if saved is None else Alignment.load(saved), reference)


def _names(images: Sequence[Image], compression: str | None) -> list[str]:
    """The sources' own, numbered if they are not all different or not in order."""
    stems = [image.tags.path.stem for image in images]
    if len({stem.casefold() for stem in stems}) < len(stems) or stems != sorted(
        stems, key=lambda own: natural_order(Path(own))
    ):
        stems = [f"{number:0{len(str(len(stems)))}}_{stem}" for number, stem in enumerate(stems, 1)]
    return [output_name(stem, [image], compression) for stem, image in zip(stems, images, strict=True)]
