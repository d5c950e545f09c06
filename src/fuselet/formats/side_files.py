"""The files beside a picture that say where it lies, or hold its overviews."""

import glob
import re
from pathlib import Path

from fuselet.formats.common import naming

ADDED = (".aux.xml", ".aux", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr")  # to the picture's whole name
OVERVIEWS = ".aux"  # in ERDAS's form, in place of the picture's ending
PLACING = re.compile(rb'<(GeoTransform|GCPList|SRS|NoDataValue|Scale|Offset)\b|domain="RPC"')


def added_to(path: Path) -> dict[str, Path]:
    """Those that exist, by their endings."""
    return {ending: own for ending in ADDED if (own := Path(f"{path}{ending}")).is_file()}


def sharing_stem(path: Path, *further: str) -> list[Path]:
    """World files and RPCs, which are named after the picture without its ending."""
    ending = path.suffix[1:].lower()
    endings = [f".{ending[:1]}{ending[-1:]}w", f".{ending}w", ".wld", ".rpb", "_rpc.txt"] + [".j2w"] * (ending == "jp2")
    names = (path.stem + case(own) for own in (*endings, *further) for case in (str.lower, str.upper))
    return [own for name in names if (own := path.with_name(name)).is_file()]


def is_placed_by_them(path: Path) -> bool:
    """A GIS also leaves .aux.xml beside any photograph that it has shown, with only statistics in it."""
    with naming(path, "read"):
        notes = added_to(path).get(".aux.xml")
        return bool(sharing_stem(path) or (notes and PLACING.search(notes.read_bytes())))


def stale_beside(path: Path, target: Path) -> list[Path]:
    """Those of the picture that is replaced, which a GIS would apply to the new one. Another picture's stay."""
    stale = [*added_to(path).values(), *added_to(target).values()]
    if target.exists() and (shared := sharing_stem(path, OVERVIEWS)):
        namesakes = {own for own in path.parent.glob(f"{glob.escape(path.stem)}.*") if own.stem == path.stem}
        others = (own for own in namesakes - {path, *shared} if own.suffix.lower() not in (".prj", ".xml", ".json"))
        stale += set(shared).difference(*(sharing_stem(own, OVERVIEWS) for own in others))
    return stale
