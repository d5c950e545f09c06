"""Tiles and whole jobs on an existing Dask cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from fuselet.errors import InputError, from_extra
from fuselet.runtime.threads import Item, Result, Workers

PATIENCE = 5  # seconds


class ClusterWorkers(Workers):
    """Local threads, except that `distribute` goes to the cluster."""

    is_cluster = True

    def __init__(self, count: int | None, client: Any) -> None:
        super().__init__(count)
        self._client = client

    def distribute(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        import cloudpickle

        with warnings.catch_warnings(action="ignore"):  # that it is large, which it has to be
            # A task, not scattered data, so that the scheduler can make it again if a worker dies.
            shared = self._client.submit(cloudpickle.loads, cloudpickle.dumps(function), pure=False)
        pending: deque[Any] = deque()
        ahead = 2 * sum(self._client.nthreads().values())
        try:
            for item in items:
                pending.append(self._client.submit(_call, shared, [item], pure=False))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            self._client.cancel(list(pending))


def _call(function: Callable[[Item], Result], item: list[Item]) -> Result:
    return function(item[0])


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
