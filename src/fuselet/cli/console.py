"""Messages, errors and exit statuses."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from fuselet.errors import InputError
from fuselet.runtime import progress


def main_of(app: Callable[[], object]) -> None:
    # The image libraries print their own complaints from C, which would add lines to ours.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a polite kill cleans up as Ctrl-C does
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would only spin beside ours
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    try:
        app()
    finally:
        gc.freeze()  # nor is there any point in collecting at exit


@contextmanager
def reporting(quiet: bool = False) -> Iterator[None]:
    """Show the library's messages, and end with one line if it fails."""
    logger, handler = logging.getLogger("fuselet"), _Handler()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        with progress.shown_by(None if quiet else _track):
            yield
    except (InputError, OSError, MemoryError, KeyboardInterrupt) as error:
        logger.error(str(error) or ("interrupted" if isinstance(error, KeyboardInterrupt) else "out of memory"))
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from error
    finally:
        logger.removeHandler(handler)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar stands in for stderr to keep messages above itself.
        print(f"fuselet: {record.getMessage()}", file=sys.stderr)


def _track(items: Iterable[Any], description: str, total: int | None) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total, console=Console(stderr=True))
