"""From what users type to the medical scans that they mean."""

import os
from collections.abc import Sequence
from pathlib import Path

from fuselet.errors import InputError
from fuselet.files.listing import entries, matching
from fuselet.formats import nifti
from fuselet.formats.dicom_series import Series, series_in, volume_of
from fuselet.formats.reading import kind_of
from fuselet.image.volume import Volume


def open_scans(paths: Sequence[Path], numbers: Sequence[int] | None, each: bool = False) -> list[Volume]:
    """Two or more, or none if the paths are not all of scans that say where they lie.

    `numbers` picks series where a folder has several. With `each`, such folders hold separate jobs instead.
    """
    paths = matching(paths)
    loose = [path for path in paths if not os.path.isdir(path) and not nifti.is_nifti(path)]  # noqa: PTH112
    if not all(kind_of(path) == "dicom" for path in loose):
        return _none(paths, numbers)
    together = series_in(loose)
    if len(together) < 2 and len(loose) == len(paths):  # then each file is a source
        together = [own for path in loose for own in series_in([path])]
    if loose and not together:
        return _none(paths, numbers)
    found: list[tuple[Path, Path | Series]] = []
    for path in paths:
        if path in loose:
            index = next((k for k, own in enumerate(together) if own.slices[0].tags.path == path), None)
            found += [] if index is None else [(path, together.pop(index))]
            continue
        inside = _inside(path) if path.is_dir() else [path]
        if not inside or (each and (len(inside) > 1 or isinstance(inside[0], Path))):
            return _none(paths, numbers)
        if len(inside) > (1 if paths[1:] else 2) and not numbers:
            listing = "; ".join(map(str, inside[:12]))
            raise InputError(f"{path} holds {len(inside)} scans; name their folders, or pick by --series: {listing}")
        found += [(path, own) for own in inside]
    if numbers:
        found = _picked(found, numbers)
    if len(found) < 2 and len(loose) < len(paths):
        raise InputError(f"{paths[0]} holds only one scan; give two or more to fuse")
    names = [
        f"series {own.number} of {path}" if isinstance(own, Series) and len(found) > len(paths) else str(path)
        for path, own in found
    ]
    volumes = [
        nifti.open_volume(own) if isinstance(own, Path) else volume_of(own, name)
        for (_, own), name in zip(found, names, strict=True)
    ]
    return volumes if volumes[1:] else []


def _none(paths: Sequence[Path], numbers: Sequence[int] | None) -> list[Volume]:
    if numbers:
        raise InputError("--series is for folders of DICOM series that say where they lie; leave it out")
    if volumes := list(filter(nifti.is_nifti, paths)):
        raise InputError(f"{volumes[0]} is a volume, and can be fused only with scans that say where they lie")
    return []


def _inside(folder: Path) -> list[Path | Series]:
    """At any depth and by any name, as on a scanner's disc. Our own results there are not sources."""
    files, waiting = list[Path](), [folder]
    while waiting:
        listed = entries(waiting.pop(0))
        files += [path for path in listed if path.is_file()]
        waiting += [path for path in listed if path.is_dir() and not path.is_symlink()]
    kinds = {path: kind_of(path) for path in files if path.suffix.lower() == ".dcm" or path.stat().st_size}
    scans = [path for path, kind in kinds.items() if kind == "dicom" or path.suffix.lower() == ".dcm"]
    if unreadable := [path for path in scans if kinds[path] != "dicom"]:
        raise InputError(f"{unreadable[0]} is not a DICOM file with a header; copy or export it again")
    series = series_in(scans)
    series = [own for own in series if not own.slices[0].tags.is_output] or series
    return [*series] or [*filter(nifti.is_nifti, files)]


def _picked(found: list[tuple[Path, Path | Series]], numbers: Sequence[int]) -> list[tuple[Path, Path | Series]]:
    picked = [own for own in found if isinstance(own[1], Path)]
    for number in numbers:
        matches = [own for own in found if isinstance(own[1], Series) and own[1].number == number]
        if len(matches) != 1:
            listing = "; ".join(str(own) for _, own in found[:12])
            raise InputError(f"{len(matches) or 'no'} series have the number {number}; there are: {listing}")
        picked += matches
    return picked
