"""Long loops report here, and the command line chooses how to show them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Tracker = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


@contextmanager
def shown_by(tracker: Tracker | None) -> Iterator[None]:
    """Within the block, `tracker(items, description, total)` wraps every long loop, as Rich's `track` does."""
    token = _tracker.set(tracker)
    try:
        yield
    finally:
        _tracker.reset(token)


def track(items: Iterable[Item], description: str, total: int | None) -> Iterable[Item]:
    tracker = _tracker.get()
    return tracker(items, description, total) if tracker else items
