"""Images as readers give them: described by their headers, and not yet decoded."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fuselet.image.image import Image
from fuselet.image.meaning import Tags
from fuselet.image.stored import Stored

SOFTWARE = "fuselet"  # marks our outputs


def in_file(
    path: Path, pixels: Stored, page: int | None = None, *, tags: Tags | None = None, **description: Any
) -> Image:
    """`page` is its place in a file of several."""
    name = str(path) if page is None else f"{path} (frame {page + 1})"
    return Image(pixels, tags=replace(tags or Tags(), path=path), name=name, **description)
