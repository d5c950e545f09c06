"""One piece of work at a time in the background, with its progress, messages and end as signals."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QObject, Signal

import fuselet


class Cancelled(Exception):
    pass


def message_of(error: Exception) -> str:
    """The library's own errors say what to do. Any other is a fault of ours."""
    if isinstance(error, fuselet.InputError | OSError | MemoryError):
        return str(error) or "out of memory"
    logging.getLogger(__name__).error("unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"


class Task(QObject):
    progressed, noted, ended = Signal(str, int, int), Signal(str), Signal(object, object)
    """The last has the function to call, and the result or an exception."""

    def __init__(self) -> None:
        super().__init__()
        self._is_cancelled, self._thread = False, threading.Thread()

    def start(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        logger, handler = logging.getLogger("fuselet"), logging.Handler(logging.WARNING)
        handler.emit = lambda record: self.noted.emit(record.getMessage())  # type: ignore[method-assign]

        def run() -> None:
            logger.addHandler(handler)
            try:
                outcome = work()
            except Exception as error:
                outcome = error
            logger.removeHandler(handler)
            self.ended.emit(then, outcome)

        self._is_cancelled, self._thread = False, threading.Thread(target=run)
        self._thread.start()

    def report(self, stage: str, done: int, total: int) -> None:
        if self._is_cancelled:
            raise Cancelled
        self.progressed.emit(stage, done, total)

    def cancel(self) -> None:
        self._is_cancelled = True
