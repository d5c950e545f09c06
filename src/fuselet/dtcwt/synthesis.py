"""The kernel for one level of the inverse transform, which works through a ring of rows as `analysis.py` does.

cells    one row of cells, as a run for each of their 4×4 values, `pitch` apart
ring     `rows` lines of cells that have been filtered along, each as four rows of samples, `slot` apart
"""

import numpy as np

from fuselet.dtcwt.steps import mirror, quad, store_apart
from fuselet.image.windows import Shape
from fuselet.runtime.kernel import inlined, kernel, scratch
from fuselet.runtime.types import Array
from fuselet.runtime.vectors import LANES, Matrix, load_deinterleaved, prefetch, product, repeated, store_interleaved

QUADS = (8, 10, 2)  # for subbands 0, 1 and 2: where their quad starts among a cell's 4×4 values


@kernel
def synthesise(
    matrix: Matrix, step: int, margin: int, lowpass: Array, lowpass_at: tuple[int, int], bands: Array, bands_top: int,
    used: Shape, origin: tuple[int, int], shape: Shape, images: Array,
) -> None:  # fmt: skip
    """Fill each image, (images, samples), for a grid of cells whose first is cell `origin` of the `used` ones.

    Those start at sample `lowpass_at` and at row `bands_top` of the flat subbands, which are zero if they are empty.
    """
    (height, width), rows, kinds = shape, 2 * margin + 1, 4 if bands.size else 2
    pitch = (-(-width // LANES) - (-2 * margin // LANES) + 1) * LANES
    slot = step * pitch + LANES
    cells, ring = scratch(4 * kinds * pitch, images), scratch(4 * rows * slot, images)
    along, down = np.empty(4 * rows, np.intp), np.empty(4 * rows, np.intp)
    for k in range(4 * rows):
        along[k] = k % 4 * pitch + k // 4
    left, span, newest = origin[1] - margin, width + 2 * margin, 0
    first, last = max(-left, 0), min(used[1] - left, span)
    for index in range(len(images)):
        for y in range(-2 * margin, height):
            row, flipped = divmod(mirror(2 * (origin[0] + margin + y), 2 * used[0]), 2)
            for tree in range(2):
                samples = lowpass[index, lowpass_at[0] + 2 * row + tree]
                for x in range(first, last, LANES):
                    at = lowpass_at[1] + 2 * (left + x)
                    store_apart(cells, 4 * tree * pitch + x, pitch, load_deinterleaved(samples, at, 2, last - x), LANES)
                    for k in range(2):
                        prefetch(samples, 2 * len(samples) + at + k * LANES)
            if bands.size:
                _read_quads(bands[index], 2 * ((bands_top + row) * used[1] + left), first, last, cells, pitch)
            for outside in range(2 * (first + span - last)):
                x = outside if outside < 2 * first else outside + 2 * (last - first)
                twin = mirror(2 * left + x, 2 * used[1]) - 2 * left
                for run in range(0, len(cells), 2 * pitch):
                    cells[run + x % 2 * pitch + x // 2] = cells[run + twin % 2 * pitch + twin // 2]
            for kind in range(kinds):
                at = (4 * newest + (kind ^ flipped)) * slot  # a mirror swaps the trees
                for x in range(0, width, LANES):
                    store_interleaved(ring, at + step * x, product(matrix, cells, along, 4 * kind * pitch + x))
            newest = newest + 1 if newest + 1 < rows else 0
            if y < 0:
                continue
            for k in range(4 * rows):
                down[k] = (k + 4 * (newest if k < 4 * (rows - newest) else newest - rows)) * slot
            image, length = images[index], step * width
            for x in range(0, length, LANES):
                store_apart(image, step * y * length + x, length, product(matrix, ring, down, x), length - x)


@inlined
def _read_quads(bands: Array, start: int, first: int, last: int, cells: Array, pitch: int) -> None:
    size, scale = bands.size // 6, repeated(np.sqrt(0.5), cells)
    for x in range(first, last, LANES):
        for band in range(3):
            one = load_deinterleaved(bands, band * size + start + 2 * x, 2, last - x)
            other = load_deinterleaved(bands, (5 - band) * size + start + 2 * x, 2, last - x)
            upper, lower = quad(one, other, scale)
            store_apart(cells, QUADS[band] * pitch + x, pitch, upper, LANES)
            store_apart(cells, (QUADS[band] + 4) * pitch + x, pitch, lower, LANES)
