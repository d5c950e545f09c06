"""Tiles and whole jobs on an existing Dask cluster."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from fuselet.errors import InputError, from_extra
from fuselet.runtime.threads import Item, Result, Workers

PATIENCE = 5  # seconds
DESERTED = 15  # seconds without a worker: long enough for one to be restarted
MOST_IN_A_TASK = 64  # tiles: each task costs the client a millisecond
PIECE = 8_000_000  # bytes: Dask warns of larger tasks


class ClusterWorkers(Workers):
    """Local threads, except that `distribute` goes to the cluster."""

    is_cluster = True

    def __init__(self, count: int | None, client: Any) -> None:
        super().__init__(count)
        self._client, self._address = client, client.scheduler.address

    def distribute(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        import cloudpickle

        # Tasks, not scattered data, so that the scheduler can make them again if a worker dies.
        pickled, submit = cloudpickle.dumps(function), partial(self._client.submit, pure=False)
        shared = submit(_unpickled, *(submit(bytes, pickled[at : at + PIECE]) for at in range(0, len(pickled), PIECE)))
        pending: deque[Any] = deque()
        ahead, waiting = 2 * max(sum(self._client.nthreads().values()), 1), iter(items)
        size = min(max(len(items) // (2 * ahead), 1), MOST_IN_A_TASK) if isinstance(items, Sequence) else 1
        try:
            while batch := list(islice(waiting, size)):
                pending.append(submit(_call, shared, _Opaque(batch)))
                if len(pending) > ahead:
                    yield from self._result(pending.popleft()).items
            while pending:
                yield from self._result(pending.popleft()).items
        finally:
            with suppress(OSError):
                self._client.cancel(list(pending))

    def _result(self, future: Any) -> Any:
        distributed = from_extra("distributed", "cluster", "--scheduler")
        address, idle = self._address, 0
        try:
            while idle < DESERTED:
                with suppress(TimeoutError):
                    future.exception(timeout=1)  # waits, without fetching the result
                if future.done():
                    return future.result()
                idle = 0 if self._client.nthreads() else idle + 1
        except distributed.KilledWorker as error:
            raise ConnectionError(f"the workers at {address} keep dying, perhaps for want of memory") from error
        except CancelledError as error:
            raise ConnectionError(f"the scheduler at {address} has gone, and its workers with it") from error
        raise ConnectionError(
            f"the scheduler at {address} has had no worker for {DESERTED} s; start one, and run again"
        )


def _unpickled(*pieces: bytes) -> Any:
    return pickle.loads(b"".join(pieces))


@dataclass
class _Opaque:
    """Dask would look through a list, and rebuild whatever is in it."""

    items: list[Any]


def _call(function: Callable[[Item], Result], batch: _Opaque) -> _Opaque:
    return _Opaque(list(map(function, batch.items)))


@contextmanager
def workers_in_a_task(count: int | None) -> Iterator[Workers]:
    """The cluster that runs this task, if one does."""
    distributed = sys.modules.get("distributed")
    with ExitStack() as stack:
        try:
            is_remote = distributed is not None and bool(distributed.get_worker())
        except ValueError:
            is_remote = False
        client = stack.enter_context(distributed.worker_client()) if distributed and is_remote else None
        yield stack.enter_context(ClusterWorkers(count, client) if client else Workers(count))


@contextmanager
def workers_for(count: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Threads, or with a scheduler's address, threads and its cluster."""
    if scheduler is None:
        with Workers(count) as workers:
            yield workers
        return
    distributed = from_extra("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {scheduler}; give its address, as in tcp://host:8786"
        ) from error
    with client, ClusterWorkers(count, client) as workers:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError as error:
            raise InputError(f"the scheduler at {scheduler} has no workers") from error
        yield workers
