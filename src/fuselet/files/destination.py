"""Writing so that nothing is lost: checked first, and whole or not at all."""

import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fuselet.errors import InputError
from fuselet.formats.common import naming

PROBE = 1 << 16


def check_destination(path: Path, overwrite: bool, sources: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot or must not be written. Missing folders will be made."""
    with naming(path, "write"):
        target = path.resolve()
        if target.exists():
            if not target.is_file():
                raise InputError(f"{path} is a folder or a device; give a file name")
            if any(target.samefile(source) for source in sources):
                raise InputError(f"{path} is one of the sources, which are never overwritten; choose another name")
            if not overwrite:
                raise InputError(f"{path} already exists; choose another name, or pass --overwrite")
        folder = next(parent for parent in target.parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def atomic(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden name to write to, which becomes `path` once the block has ended well."""
    target = path.resolve()
    partial = target.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            # Some encoders say nothing when the disk fills up under them. Then this fails too.
            size = file.seek(0, os.SEEK_END)
            file.write(bytes(PROBE))
            file.flush()
            file.truncate(size)
            os.fsync(file.fileno())
        if not overwrite:
            check_destination(path, overwrite)  # another program may have written it meanwhile
        partial.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, pieces: Iterable[str], overwrite: bool) -> None:
    with (
        atomic(path, overwrite) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(pieces)
