"""One level of the transform, a row of cells at a time, so that no intermediate image exists.

Each row that comes in is filtered along its length, into a ring of the last few rows. Filtering down the ring
then gives a row of results. Complex subbands arrive as flat real arrays. The matrices are those of `banks.py`.
"""

import numpy as np

from fuselet.runtime.kernel import Array, inlined, kernel, scratch
from fuselet.runtime.lanes import LANES, Matrix, Vector, load, load_woven, prefetch, product, repeated, root, store, store_woven
from fuselet.runtime.windows import Shape

Pair = tuple[Vector, Vector]

# Of the quads LH, HL and HH (down the columns, then along the rows): the two subbands that each gives.
SUBBANDS = ((2, 3), (0, 5), (1, 4))


@inlined
def _mirror(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@inlined
def _store_apart(array: Array, at: int, pitch: int, vectors: tuple[Vector, ...], count: int) -> None:
    for k in range(len(vectors)):
        store(array, at + k * pitch, vectors[k], count)


@inlined
def _read_phases(
    image: Array, start: int, width: int, left: int, span: int, step: int, line: Array, phases: Array
) -> None:
    """Deal `span` samples of a mirrored row out into `step` runs, from which any tap's samples load as one vector."""
    first, last, pitch = max(-left, 0), min(width - left, span), len(phases) // step
    for x in range(first, last, LANES):
        store(line, x, load(image, start + left + x, last - x))
    for outside in range(first + span - last):
        x = outside if outside < first else outside - first + last
        line[x] = image[start + _mirror(left + x, width)]
    for x in range(0, pitch, LANES):
        if step == 2:
            _store_apart(phases, x, pitch, load_woven(line, 2 * x, 2), LANES)
        else:
            _store_apart(phases, x, pitch, load_woven(line, 4 * x, 4), LANES)


@inlined
def _to_complex(p: Vector, q: Vector, r: Vector, s: Vector, scale: Vector) -> tuple[Pair, Pair]:
    """Two subbands' real and imaginary parts, from a quad's upper row (p q) and lower row (r s)."""
    return (scale * (p - s), scale * (q + r)), (scale * (p + s), scale * (q - r))


@inlined
def _from_complex(one: Pair, other: Pair, scale: Vector) -> tuple[Pair, Pair]:
    """Undo `_to_complex`."""
    upper = scale * (one[0] + other[0]), scale * (one[1] + other[1])
    return upper, (scale * (one[1] - other[1]), scale * (other[0] - one[0]))


@kernel
def analyse(
    matrix: Matrix, step: int, margin: int,
    image: Array, image_shape: Shape, origin: tuple[int, int], shape: Shape,
    bands: Array, band_pitch: int, lowpass: Array, magnitudes: Array, activity: Array,
) -> None:  # fmt: skip
    """Fill a grid of cells whose first starts at sample `origin`. An empty output is skipped."""
    height, width = shape
    detailed = bands.size + magnitudes.size + activity.size > 0
    pitch, depth = (width + 2 * margin + 2 * LANES - 1) // LANES * LANES, (2 * margin + 1) * step
    line, phases = scratch(step * pitch, image), scratch(step * pitch, image)
    slot = 4 * pitch + LANES  # rows a power of two apart would evict each other from the cache
    ring = scratch(depth * slot, image)
    along, down = np.empty(depth, np.intp), np.empty(depth, np.intp)
    for k in range(depth):
        along[k] = k % step * pitch + k // step
    top, left, span = origin[0] - margin * step, origin[1] - margin * step, (width + 2 * margin) * step
    scale, sixth, newest = repeated(np.sqrt(0.5), image), repeated(1 / 6, image), 0
    for y in range(-2 * margin, height):
        for _ in range(step):
            start = _mirror(top, image_shape[0]) * image_shape[1]
            _read_phases(image, start, image_shape[1], left, span, step, line, phases)
            for x in range(0, width, LANES):
                for k in range(step):
                    prefetch(image, start + 2 * image_shape[1] + left + step * x + k * LANES)
                if detailed:
                    _store_apart(ring, newest * slot + 4 * x, LANES, product(matrix, phases, along, x), LANES)
                else:
                    _store_apart(ring, newest * slot + 4 * x, LANES, product(matrix, phases, along, x)[:2], LANES)
            top, newest = top + 1, newest + 1 if newest + 1 < depth else 0
        if y < 0:
            continue
        for k in range(depth):
            down[k] = (newest + k if newest + k < depth else newest + k - depth) * slot
        for x in range(0, width, LANES):
            count, cell = width - x, y * width + x
            if not detailed:
                even, odd = product(matrix, ring, down, 4 * x), product(matrix, ring, down, 4 * x + LANES)
                for row in range(2):
                    store_woven(lowpass, 2 * (cell + (y + row) * width), (even[row], odd[row]), count)
                continue
            even, odd = product(matrix, ring, down, 4 * x), product(matrix, ring, down, 4 * x + LANES)
            if lowpass.size:
                for row in range(2):
                    store_woven(lowpass, 2 * (cell + (y + row) * width), (even[row], odd[row]), count)
            third, fourth = (
                product(matrix, ring, down, 4 * x + 2 * LANES),
                product(matrix, ring, down, 4 * x + 3 * LANES),
            )
            lh = _to_complex(third[0], fourth[0], third[1], fourth[1], scale)
            hl = _to_complex(even[2], odd[2], even[3], odd[3], scale)
            hh = _to_complex(third[2], fourth[2], third[3], fourth[3], scale)
            subbands, total = (hl[0], hh[0], lh[0], lh[1], hh[1], hl[1]), repeated(0, image)
            if bands.size:
                for band in range(6):
                    store_woven(bands, 2 * (band * band_pitch + cell), subbands[band], count)
            if magnitudes.size + activity.size:
                for band in range(6):
                    real, imaginary = subbands[band]
                    power = real * real + imaginary * imaginary
                    total = total + power
                    if magnitudes.size:
                        store(magnitudes, band * height * width + cell, root(power), count)
                if activity.size:
                    store(activity, cell, root(sixth * total), count)


@kernel
def synthesise(
    matrix: Matrix, step: int, margin: int,
    lowpass: Array, lowpass_pitch: int, bands: Array, band_pitch: int, bands_shape: Shape,
    origin: tuple[int, int], shape: Shape, image: Array,
) -> None:  # fmt: skip
    """Fill the image of a grid of cells whose first is cell `origin` of the subbands. Empty subbands are zero."""
    height, width = shape
    pitch, depth = (width + 2 * margin + 2 * LANES - 1) // LANES * LANES + LANES, 2 * margin + 1
    kinds = 4 if bands.size else 2
    cells = scratch(16 * pitch, image)  # a run for each of a cell's four values down and four along
    slot = step * pitch + LANES
    ring = scratch(4 * depth * slot, image)
    along, down = np.empty(4 * depth, np.intp), np.empty(4 * depth, np.intp)
    for k in range(4 * depth):
        along[k] = k % 4 * pitch + k // 4
    left, span = origin[1] - margin, width + 2 * margin
    first, last = max(-left, 0), min(bands_shape[1] - left, span)
    scale, plane, newest = repeated(np.sqrt(0.5), image), 2 * band_pitch, 0
    for y in range(-2 * margin, height):
        row, flipped = divmod(_mirror(2 * (origin[0] + y + margin), 2 * bands_shape[0]), 2)
        for x in range(first, last, LANES):
            for tree in range(2):
                at = (2 * row + tree) * lowpass_pitch + 2 * (left + x)
                _store_apart(cells, 4 * tree * pitch + x, pitch, load_woven(lowpass, at, 2, last - x), LANES)
            if bands.size:
                at = 2 * (row * bands_shape[1] + left + x)
                for quad in range(3):
                    one = load_woven(bands, SUBBANDS[quad][0] * plane + at, 2, last - x)
                    other = load_woven(bands, SUBBANDS[quad][1] * plane + at, 2, last - x)
                    upper, lower = _from_complex(one, other, scale)
                    _store_apart(cells, (2, 8, 10)[quad] * pitch + x, pitch, upper, LANES)
                    _store_apart(cells, (6, 12, 14)[quad] * pitch + x, pitch, lower, LANES)
        for outside in range(2 * (first + span - last)):
            x = outside if outside < 2 * first else outside + 2 * (last - first)
            twin = _mirror(2 * left + x, 2 * bands_shape[1]) - 2 * left
            x, twin = x % 2 * pitch + x // 2, twin % 2 * pitch + twin // 2
            for run in range(0, 4 * kinds * pitch, 2 * pitch):
                cells[run + x] = cells[run + twin]
        for kind in range(kinds):
            at = (4 * newest + (kind ^ flipped)) * slot  # a mirror swaps the trees
            for x in range(0, width, LANES):
                store_woven(ring, at + step * x, product(matrix, cells, along, 4 * kind * pitch + x))
        newest = newest + 1 if newest + 1 < depth else 0
        if y < 0:
            continue
        for k in range(4 * depth):
            down[k] = (4 * newest + k if 4 * newest + k < 4 * depth else 4 * (newest - depth) + k) * slot
        for x in range(0, step * width, LANES):
            samples = product(matrix, ring, down, x)
            _store_apart(image, step * y * step * width + x, step * width, samples, step * width - x)
