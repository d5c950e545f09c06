"""Messages, errors and exit statuses."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import typer

from fuselet.errors import InputError
from fuselet.runtime import progress


def main_of(app: Callable[[], object]) -> None:
    # What libraries have to say about a file would add lines to ours.
    logging.getLogger().addHandler(logging.NullHandler())
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        os.environ["PYTHONWARNINGS"] = "ignore"  # for worker processes
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a polite kill cleans up as Ctrl-C does
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would only spin beside ours
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit the encoding of a pipe
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # before any library's, so that it runs after them
    try:
        app()
    except SystemExit as end:
        if isinstance(end.code, int):
            statuses.append(end.code)
        raise


def _leave(statuses: list[int]) -> None:
    """Skip taking the interpreter apart, which is slow, and after which OpenImageIO lists what is left of it."""
    for status in statuses:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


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
