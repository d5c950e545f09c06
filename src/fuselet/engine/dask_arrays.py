"""Jobs on Dask arrays, which give lazy ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fuselet.engine.job import Convert, Job, run_in_memory
from fuselet.errors import from_extra
from fuselet.image import Array, Image, Pixels, Stored, Window
from fuselet.image.arrays import Masks, as_array, as_images, from_outside, with_masks
from fuselet.image.stored import WindowDecoder, all_loaded
from fuselet.image.windows import tile_rows
from fuselet.runtime.cluster import workers_in_a_task

CHUNK = (1024, 2048)


def any_dask(images: Iterable[object]) -> bool:
    return any(hasattr(image, "__dask_graph__") for image in images)


def run_on_dask(
    job: Job, trial: Job, arrays: Sequence[Any], masks: Masks, workers: int | None, convert: Convert
) -> Any:
    """One task plans, and on a cluster hands out the first pass's tiles. Then each chunk of the result is a task."""
    dask, da = (from_extra(module, "cluster", "a Dask array") for module in ("dask", "dask.array"))

    sources: list[Any] = [da.asarray(from_outside(array, f"source {k}").pixels) for k, array in enumerate(arrays, 1)]
    # A trial on blanks finds the result's type and channels, and bad arguments, without computing anything.
    shrink = max(min(min(source.shape[:2]) for source in sources) // 16, 1)
    blanks = [
        np.zeros((*(round(side / shrink) for side in source.shape[:2]), *source.shape[2:]), source.dtype)
        for source in sources
    ]
    model = run_in_memory(trial, as_images(map(Image, blanks)), workers, convert).image
    shape = next(own.shape[:2] for own, blank in zip(sources, blanks, strict=True) if blank.shape[:2] == model.shape)
    pairs = with_masks(sources, masks)
    images = [_stored(*pair, f"source {k}") for k, pair in enumerate(pairs, 1)]
    surveyed = dask.delayed(partial(_survey, job, images, workers, convert), pure=False)()

    def chunk(window: Window) -> Any:
        return da.from_delayed(dask.delayed(_chunk)(surveyed, *window), (*window.shape, model.channels), model.dtype)

    pixels = da.block([[[chunk(window)] for window in row] for row in tile_rows(shape, CHUNK, 64)])
    return as_array(replace(model, pixels=pixels))


def _stored(array: Any, mask: Any, name: str) -> Image:
    def read(window: Window) -> Image:
        pixels = np.atleast_3d(array[window.slices].compute())
        return Image(pixels, None if mask is None else np.asarray(mask[window.slices]))

    whole = partial(read, Window.whole(array.shape[:2]))
    return Image(
        Stored((*array.shape, 1)[:3], array.dtype, whole, WindowDecoder(read, None), by_window=True), name=name
    )


def _survey(job: Job, images: list[Image], workers: int | None, convert: Convert) -> Pixels:
    with workers_in_a_task(workers) as pool:
        return job(all_loaded(images, pool), pool, convert).image.pixels


def _chunk(image: Pixels, top: int, bottom: int, left: int, right: int) -> Array:
    return image[top:bottom, left:right]
