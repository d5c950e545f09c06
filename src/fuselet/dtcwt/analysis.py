"""The kernel for one level of the forward transform, a row of cells at a time.

Each row of the image is filtered along its length, into a ring of the last few rows. Filtering down the ring then
gives a row of results, so no intermediate image exists. Complex subbands are written as flat real arrays.

    phases   one row, as `step` runs `pitch` apart      `along` holds where each of a matrix's columns starts
    ring     `rows` lines `slot` apart, each holding   `down` holds where each row starts, oldest first
             four vectors for every `LANES` cells
"""

import numpy as np

from fuselet.dtcwt.steps import mirror, store_apart, to_complex
from fuselet.image.windows import Shape
from fuselet.runtime.kernel import inlined, kernel, scratch
from fuselet.runtime.types import Array
from fuselet.runtime.vectors import (
    LANES,
    Matrix,
    load,
    load_deinterleaved,
    prefetch,
    product,
    repeated,
    root,
    store,
    store_interleaved,
)


@kernel
def analyse(
    matrix: Matrix, step: int, margin: int, images: Array, origin: tuple[int, int], shape: Shape,
    lowpass: Array, bands: Array, bands_top: int, magnitudes: Array, activity: Array,
) -> None:  # fmt: skip
    """For each image, fill a grid of cells whose first starts at sample `origin`.

    Outputs are (images, samples), and are skipped if empty. The grid's subbands start at row `bands_top` of `bands`.
    """
    (height, width), image_width, rows = shape, images.shape[2], (2 * margin + 1) * step
    detailed = bands.size + magnitudes.size + activity.size > 0
    pitch = (-(-width // LANES) - (-2 * margin // LANES)) * LANES
    slot = 4 * pitch + LANES  # rows a power of two apart would evict each other from the cache
    line, phases, ring = scratch(step * pitch, images), scratch(step * pitch, images), scratch(rows * slot, images)
    along, down = np.empty(rows, np.intp), np.empty(rows, np.intp)
    for k in range(rows):
        along[k] = k % step * pitch + k // step
    left, span, newest = origin[1] - margin * step, (width + 2 * margin) * step, 0
    for index in range(len(images)):
        for y in range((height + 2 * margin) * step):
            row = images[index, mirror(origin[0] - margin * step + y, images.shape[1])]
            _deinterleave_row(row, left, span, step, line, phases, pitch)
            for x in range(0, width, LANES):
                for k in range(step):
                    prefetch(row, 2 * image_width + left + step * x + k * LANES)
                if detailed:
                    store_apart(ring, newest * slot + 4 * x, LANES, product(matrix, phases, along, x), LANES)
                else:
                    store_apart(ring, newest * slot + 4 * x, LANES, product(matrix, phases, along, x)[:2], LANES)
            newest = newest + 1 if newest + 1 < rows else 0
            if y + 1 < rows or (y + 1) & (step - 1):
                continue
            for k in range(rows):
                down[k] = (newest + k if newest + k < rows else newest + k - rows) * slot
            cell = (y + 1 - rows) // step * width
            if detailed:
                outputs = lowpass[index], bands[index], magnitudes[index], activity[index]
                _finish(matrix, ring, down, cell, width, bands_top * width, *outputs)
            else:
                _finish_lowpass(matrix, ring, down, cell, width, lowpass[index])


@inlined
def _deinterleave_row(row: Array, left: int, span: int, step: int, line: Array, phases: Array, pitch: int) -> None:
    """Split `span` samples of a mirrored row into `step` runs, from which any tap's samples load as one vector."""
    first, last = max(-left, 0), min(len(row) - left, span)
    for x in range(first, last, LANES):
        store(line, x, load(row, left + x, last - x))
    for outside in range(first + span - last):
        x = outside if outside < first else outside - first + last
        line[x] = row[mirror(left + x, len(row))]
    for x in range(0, pitch, LANES):
        if step == 2:
            store_apart(phases, x, pitch, load_deinterleaved(line, 2 * x, 2), LANES)
        else:
            store_apart(phases, x, pitch, load_deinterleaved(line, 4 * x, 4), LANES)


@inlined
def _finish_lowpass(matrix: Matrix, ring: Array, down: Array, first: int, width: int, lowpass: Array) -> None:
    for x in range(0, width, LANES):
        even, odd = product(matrix, ring, down, 4 * x), product(matrix, ring, down, 4 * x + LANES)
        for tree in range(2):
            store_interleaved(lowpass, 4 * first + 2 * (tree * width + x), (even[tree], odd[tree]), width - x)


@inlined
def _finish(
    matrix: Matrix, ring: Array, down: Array, first: int, width: int, bands_start: int,
    lowpass: Array, bands: Array, magnitudes: Array, activity: Array,
) -> None:  # fmt: skip
    """The row that starts with cell `first`."""
    for x in range(0, width, LANES):
        count, cell = width - x, first + x
        low = product(matrix, ring, down, 4 * x), product(matrix, ring, down, 4 * x + LANES)
        for tree in range(2 if lowpass.size else 0):
            store_interleaved(lowpass, 4 * first + 2 * (tree * width + x), (low[0][tree], low[1][tree]), count)
        high = product(matrix, ring, down, 4 * x + 2 * LANES), product(matrix, ring, down, 4 * x + 3 * LANES)
        subbands = to_complex(low, high, repeated(np.sqrt(0.5), ring))
        if bands.size:
            for band in range(6):
                store_interleaved(bands, band * (bands.size // 6) + 2 * (bands_start + cell), subbands[band], count)
        if magnitudes.size:
            for band in range(6):
                real, imaginary = subbands[band]
                store(
                    magnitudes, band * (magnitudes.size // 6) + cell, root(real * real + imaginary * imaginary), count
                )
        if activity.size:
            power = repeated(0, ring)
            for real, imaginary in subbands:
                power = power + (real * real + imaginary * imaginary)
            store(activity, cell, root(power * repeated(1 / 6, ring)), count)
