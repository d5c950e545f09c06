"""What all readers share: the images that they give, and errors that name the file."""

import errno
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuselet.errors import InputError
from fuselet.image import Image, Stored, Tags

SOFTWARE = "fuselet"  # marks our outputs
# Libraries tell these apart only in words.
SYSTEM_ERRORS = (errno.EMFILE, errno.ENFILE, errno.EACCES, errno.ENOENT)
NO_MEMORY = re.compile("out of memory|[iu]nsufficient memory|bad_alloc|(cannot|failed to|could not) allocate", re.I)
DAMAGE = re.compile("corrupt|truncat|premature|data error|end of file", re.I)
TOO_LARGE = re.compile(
    r"exceed.*limit|limit.*exceed|limits:|(image|picture|dimensions?) (is |are )?too (big|large)", re.I
)
UNSUPPORTED = re.compile("unsupported|not (supported|implemented|configured)|no decod|decoder not found", re.I)
NOT_ABOUT_DATA = (NotImplementedError, ImportError, UnicodeError, TypeError, AttributeError, AssertionError)

for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())  # their complaints become our errors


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
    """Turn what a decoding library raises into its true cause."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise _cause(path, error) from error


def _cause(path: Path, error: Exception) -> Exception:
    with naming(path, "read"):
        if type(error) is OSError and error.errno not in (None, errno.EINVAL, errno.EOVERFLOW):
            raise error
        if not path.is_dir():
            path.open("rb").close()  # many libraries do not say why they could not
    words = " ".join(str(error).replace(str(path), "").replace(path.name, "").split())
    if found := [reason for reason in map(os.strerror, SYSTEM_ERRORS) if reason in words]:
        return InputError(f"cannot read {path}: {found[0]}")
    if NO_MEMORY.search(words):
        return MemoryError(f"out of memory while reading {path}")
    if DAMAGE.search(words):
        return damaged(path)
    if TOO_LARGE.search(words):
        return InputError(f"{path} is too large for its format's decoder; save it as a tiled TIFF")
    if UNSUPPORTED.search(words) or isinstance(error, NOT_ABOUT_DATA):
        return InputError(f"{path} is in a form that is not supported ({words}); save it as a plain TIFF or PNG")
    return damaged(path)


@contextmanager
def utf8_name(path: Path) -> Iterator[str]:
    """For libraries that take only such names: the file's own, or that of a link to it."""
    if os.name == "nt" or os.fsencode(path) == str(path).encode(errors="replace"):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "file" + path.suffix.encode("ascii", "ignore").decode())
        link.symlink_to(path.absolute())
        yield str(link)


def in_file(
    path: Path, pixels: Stored, page: int | None = None, *, tags: Tags | None = None, **description: Any
) -> Image:
    """`page` is its place in a file of several."""
    name = str(path) if page is None else f"{path} (frame {page + 1})"
    return Image(pixels, tags=replace(tags or Tags(), path=path), name=name, **description)
