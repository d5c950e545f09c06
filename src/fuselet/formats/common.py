"""What all readers share: the images that they give, and errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuselet.errors import InputError
from fuselet.image import Image, Stored, Tags

SOFTWARE = "fuselet"  # marks our outputs


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged; copy or export it again")


@contextmanager
def naming(path: Path, action: str) -> Iterator[None]:
    """Turn the system's complaint about a file into a one-line error."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror or error}") from error


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Whatever a decoding library raises means that the file is damaged."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise damaged(path) from error


def in_file(
    path: Path, pixels: Stored, page: int | None = None, *, tags: Tags | None = None, **description: Any
) -> Image:
    """`page` is its place in a file of several."""
    name = str(path) if page is None else f"{path} (frame {page + 1})"
    return Image(pixels, tags=replace(tags or Tags(), path=path), name=name, **description)
