"""What goes wrong with files, in one line that names them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fuselet.errors import InputError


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
