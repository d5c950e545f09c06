"""One deflate stream, whose parts are packed side by side."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fuselet.runtime.threads import Item, Workers


def deflated(
    make: Callable[[Item], Any], items: Iterable[Item], workers: Workers, strategy: int = zlib.Z_DEFAULT_STRATEGY
) -> Iterator[tuple[memoryview, bytes]]:
    """The bytes that each item makes, and those packed. The last pair ends the stream."""

    def packed(item: Item) -> tuple[memoryview, bytes]:
        part, packer = memoryview(make(item)).cast("B"), zlib.compressobj(1, wbits=-15, strategy=strategy)
        return part, packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH)

    yield from workers.stream(packed, items, 2 * workers.count)
    yield memoryview(b""), zlib.compress(b"", wbits=-15)
