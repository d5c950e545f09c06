"""Messages, errors and exit statuses."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from fuselet.errors import InputError


def main_of(app: Callable[[], object]) -> None:
    # The image libraries print their own complaints from C, which would add lines to ours.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    app()


@contextmanager
def reporting(quiet: bool = False) -> Iterator[None]:
    """Show the library's messages, and end with one line if it fails."""
    logger, handler = logging.getLogger("fuselet"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("fuselet: %(message)s"))
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    except (InputError, OSError, MemoryError, KeyboardInterrupt) as error:
        logger.error(str(error) or ("interrupted" if isinstance(error, KeyboardInterrupt) else "out of memory"))
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from error
    finally:
        logger.removeHandler(handler)
