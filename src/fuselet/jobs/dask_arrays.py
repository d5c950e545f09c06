"""Jobs on Dask arrays, which give lazy ones."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fuselet.errors import from_extra
from fuselet.jobs.pictures import Masks, Picture, scanned
from fuselet.runtime.lazy import Pixels, with_channels
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Window, tile_rows

CHUNK = (1024, 2048)
Job = Callable[[list[Picture], Workers], Pixels]


def any_dask(images: Iterable[object]) -> bool:
    return any(hasattr(image, "__dask_graph__") for image in images)


def lazily(job: Job, arrays: Sequence[Any], masks: Masks, workers: int | None) -> Any:
    """One task surveys the sources, reading them by window, and then each chunk of the result is a task."""
    dask, da = (from_extra(module, "cluster", "a Dask array") for module in ("dask", "dask.array"))

    sources: list[Any] = [da.asarray(array) for array in arrays]
    shape = max((source.shape[:2] for source in sources), key=np.prod)
    # A trial on blanks finds the result's type and channels, and bad arguments, without computing anything.
    shrink = max(min(min(source.shape[:2]) for source in sources) // 16, 1)
    blanks = [
        np.zeros((*(round(side / shrink) for side in source.shape[:2]), *source.shape[2:]), source.dtype)
        for source in sources
    ]
    with Workers(workers) as pool:
        model = job([Picture(blank, f"source {k}") for k, blank in enumerate(blanks, 1)], pool)
    developed = dask.delayed(
        partial(_develop, job, list(zip(sources, masks or [None] * len(sources), strict=True)), workers), pure=False
    )()
    rows = [
        [
            da.from_delayed(dask.delayed(_chunk)(developed, *window), (*window.shape, model.shape[2]), model.dtype)
            for window in row
        ]
        for row in tile_rows(shape, CHUNK, 64)
    ]
    result = da.block([[[chunk] for chunk in row] for row in rows])
    return result[..., 0] if all(source.ndim == 2 for source in sources) else result


def _develop(job: Job, sources: list[tuple[Any, Any]], workers: int | None) -> Pixels:
    with Workers(workers) as pool:
        pictures = [
            scanned(partial(_window, *source), source[0].shape[:2], f"source {k}", True, pool)
            for k, source in enumerate(sources, 1)
        ]
        return job(pictures, pool)


def _window(source: Any, mask: Any, window: Window) -> tuple[Array, Array | None]:
    return with_channels(source[window.slices].compute()), None if mask is None else np.asarray(mask[window.slices])


def _chunk(image: Pixels, top: int, bottom: int, left: int, right: int) -> Array:
    return image[top:bottom, left:right]
