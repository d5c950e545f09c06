"""Threads that belong to one call, so that none outlives it or a fork."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from itertools import islice
from typing import Self, TypeVar

from fuselet.errors import require_whole_number
from fuselet.runtime.limits import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Kept = TypeVar("Kept")

MOST_WORKERS = 1024
WORTH_A_THREAD = 200_000  # samples
_AT_HAND: ContextVar["Workers | None"] = ContextVar("workers", default=None)


def thread_count(workers: int | None) -> int:
    return usable_cores() if workers is None else require_whole_number("workers", workers, 1, MOST_WORKERS)


class Workers:
    """A context manager that maps functions over items, in order."""

    is_cluster = False

    def __init__(self, count: int | None = None) -> None:
        self.count = thread_count(count)
        self._pool = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        self._outer = _AT_HAND.get()
        _AT_HAND.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _AT_HAND.set(self._outer)
        self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The caller takes items too, since waking it for each result would cost a tenth of a small job."""
        waiting, results, errors = enumerate(items), dict[int, Result](), dict[int, Exception]()

        def work() -> None:
            try:
                for index, item in waiting:
                    results[index] = function(item)
            except Exception as error:
                errors[index] = error
            finally:
                deque(waiting, 0)  # after an error or Ctrl-C, nothing more is begun

        helpers = [self._pool.submit(work) for _ in range(min(self.count, len(items)) - 1)]
        outer = _AT_HAND.get()
        _AT_HAND.set(None if helpers else outer)
        try:
            work()
        finally:
            _AT_HAND.set(outer)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        if errors:
            raise errors[min(errors)]
        return [results[index] for index in range(len(items))]

    def gather(
        self, function: Callable[[Item], Result], keep: Callable[[Item, Result], Kept], items: Sequence[Item],
        here: bool,
    ) -> list[Kept]:  # fmt: skip
        """`keep` each result of a function that a cluster could run, unless it must run `here`."""
        if self.is_cluster and not here:
            return list(map(keep, items, self.distribute(function, items)))
        return self.map(lambda item: keep(item, function(item)), items)  # while the result is still in the cache

    def distribute(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """As `stream`, for a function without side effects, which a cluster could run."""
        return self.stream(function, items, 2 * self.count)

    def stream(self, function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 1) -> Iterator[Result]:
        """Yield results while up to `ahead` later ones are being made."""
        if self.count == 1 or (isinstance(items, Sequence) and len(items) == 1):
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def shared(function: Callable[[Item], Result], items: Sequence[Item], samples: int = WORTH_A_THREAD) -> list[Result]:
    """Map on the job's workers, if they are idle and each item has this much to do. For steps deep inside a plan."""
    workers = _AT_HAND.get()
    return workers.map(function, items) if workers and samples >= WORTH_A_THREAD else list(map(function, items))


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: list(islice(items, 1)))
        while found := coming.result():
            coming = pool.submit(lambda: list(islice(items, 1)))
            yield found[0]
