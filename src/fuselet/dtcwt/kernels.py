"""One level of the transform, a row of cells at a time, so that no intermediate image exists.

Every filter, down the columns or along a row, is a weighted sum of runs of one flat array. Rows are split
into their `step` phases first, which makes those runs contiguous. Complex subbands arrive as flat real
arrays. The tables are those of `banks.py`.
"""

from typing import Any

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple

from fuselet.dtcwt.banks import Table
from fuselet.runtime.kernel import Array, kernel, scratch, unsigned

Taps = tuple[float, ...]

_as_tuple: Any = to_fixed_tuple  # offsets left in an array might alias the output, which stops vectorisation

LANES = 16  # scratch rows are rounded up to whole vectors, so that their loops have no scalar tail
# For LH, HL and HH (down the columns, then along the rows): the two subbands that the cells give.
SUBBANDS = ((2, 3), (0, 5), (1, 4))


@kernel
def _mirror(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


def _unrolled_dot(_context: Any, source: Any, starts: Any, taps: Any, x: Any) -> Any:
    """Σ taps[k] · source[starts[k] + x], written out: LLVM will not unroll, nor so vectorise, a long filter."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, total = context.make_array(source)(context, builder, arguments[0]), None
        for k in range(len(taps)):
            index = builder.add(builder.extract_value(arguments[1], k), arguments[3])
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, index, array.nitems)  # type: ignore[no-untyped-call]
            term = builder.fmul(builder.extract_value(arguments[2], k), builder.load(builder.gep(array.data, [index])))
            total = term if total is None else builder.fadd(total, term)
        return total

    return source.dtype(source, starts, taps, x), emit


_dot: Any = intrinsic(_unrolled_dot)


@kernel
def _filter(source: Array, starts: Array, taps: Taps, out: Array, at: int, count: int) -> None:
    runs = _as_tuple(starts, len(taps))
    for x in range(unsigned(count)):
        out[unsigned(at) + x] = _dot(source, runs, taps, x)


@kernel
def _filter_twice(
    source: Array, starts: Array, low: Taps, high: Taps, out: Array, low_at: int, high_at: int, count: int
) -> None:
    runs = _as_tuple(starts, len(low))
    for x in range(unsigned(count)):
        low_total, high_total = _dot(source, runs, low, x), _dot(source, runs, high, x)
        out[unsigned(low_at) + x] = low_total
        out[unsigned(high_at) + x] = high_total


@kernel
def _split(source: Array, start: int, step: int, out: Array, at: int, pitch: int, count: int) -> None:
    """Deal a row out into `step` phases, `pitch` apart."""
    if step == 2:
        for x in range(unsigned(count)):
            for phase in range(2):
                out[unsigned(at + phase * pitch) + x] = source[unsigned(start + phase) + unsigned(2) * x]
    else:
        for x in range(unsigned(count)):
            for phase in range(4):
                out[unsigned(at + phase * pitch) + x] = source[unsigned(start + phase) + unsigned(4) * x]


@kernel
def _merge(source: Array, start: int, pitch: int, step: int, out: Array, at: int, count: int) -> None:
    """Undo `_split`."""
    if step == 2:
        for x in range(unsigned(count)):
            for phase in range(2):
                out[unsigned(at + phase) + unsigned(2) * x] = source[unsigned(start + phase * pitch) + x]
    else:
        for x in range(unsigned(count)):
            for phase in range(4):
                out[unsigned(at + phase) + unsigned(4) * x] = source[unsigned(start + phase * pitch) + x]


@kernel
def _to_complex(cells: Array, start: int, pitch: int, out: Array, first: int, second: int, count: int) -> None:
    scale = out.dtype.type(np.sqrt(0.5))
    for at, sign in ((first, -scale), (second, scale)):
        for x in range(unsigned(count)):
            p, q = cells[unsigned(start) + x], cells[unsigned(start + pitch) + x]
            r, s = cells[unsigned(start + 2 * pitch) + x], cells[unsigned(start + 3 * pitch) + x]
            out[unsigned(at) + x + x] = scale * p + sign * s
            out[unsigned(at) + x + x + unsigned(1)] = scale * q - sign * r


@kernel
def _root_mean_square(cells: Array, start: int, pitch: int, out: Array, at: int, count: int) -> None:
    """Of the six subbands' magnitudes. Forming them from the cells is orthonormal, so it can be skipped."""
    for x in range(unsigned(count)):
        total = out.dtype.type(0)
        for row in range(12):
            total += cells[unsigned(start + row * pitch) + x] * cells[unsigned(start + row * pitch) + x]
        out[unsigned(at) + x] = np.sqrt(total * out.dtype.type(1 / 6))


@kernel
def _from_complex(
    bands: Array, first: int, second: int, lower: int, out: Array, at: int, pitch: int, count: int
) -> None:
    """The cells' upper row (p q) or lower row (r s)."""
    scale = out.dtype.type(np.sqrt(0.5))
    sign = -scale if lower else scale
    real_at, imaginary_at = (at + pitch, at) if lower else (at, at + pitch)
    for x in range(unsigned(count)):
        real = sign * bands[unsigned(first) + x + x] + scale * bands[unsigned(second) + x + x]
        imaginary = (
            scale * bands[unsigned(first) + x + x + unsigned(1)] + sign * bands[unsigned(second) + x + x + unsigned(1)]
        )
        out[unsigned(real_at) + x] = real
        out[unsigned(imaginary_at) + x] = imaginary


@kernel
def analyse(
    image: Array,
    image_shape: tuple[int, int],
    origin: tuple[int, int],
    shape: tuple[int, int],
    rows: tuple[int, int],
    lowpass: Array,
    bands: Array,
    activity: Array,
    step: int,
    margin: int,
    swap: int,
    offsets: Array,
    low: Table,
    high: Table,
) -> None:
    """Fill `rows` of a grid of cells whose first starts at sample `origin`. An empty output is skipped."""
    height, width = shape
    detailed = bands.size + activity.size > 0
    count = -(-width // LANES) * LANES
    pitch = count + 2 * LANES
    lines = scratch(2 * step * pitch, image)
    phases = scratch(step * pitch, image)
    cells = scratch(16 * pitch, image)  # LL, LH, HL, HH; each p, q, r, s
    left, span = origin[1] - margin * step, (width + 2 * margin) * step
    first, last = max(-left, 0), min(image_shape[1] - left, span)
    starts = np.empty(offsets.shape[1], np.intp)
    for y in range(rows[0], rows[1]):
        for down in range(2):
            for k in range(len(starts)):
                row = _mirror(origin[0] + step * y + offsets[down, k], image_shape[0])
                starts[k] = row * image_shape[1] + left + first
            if detailed:
                _filter_twice(image, starts, low[down], high[down], lines, first, step * pitch + first, last - first)
            else:
                _filter(image, starts, low[down], lines, first, last - first)
            for band in range(1 + detailed):
                line = band * step * pitch
                for outside in range(first + span - last):
                    x = outside if outside < first else outside - first + last
                    lines[line + x] = lines[line + _mirror(left + x, image_shape[1]) - left]
                _split(lines, line, step, phases, 0, pitch, pitch)
                cell = (8 * band + 2 * (down ^ (swap & band))) * pitch
                for along in range(2):
                    for k in range(len(starts)):
                        offset = offsets[along, k]
                        # The step is 2 or 4, so a mask and a shift divide by it.
                        starts[k] = (offset & (step - 1)) * pitch + margin + (offset >> step // 2)
                    low_at, high_at = cell + along * pitch, cell + (4 + (along ^ swap)) * pitch
                    if detailed:
                        _filter_twice(phases, starts, low[along], high[along], cells, low_at, high_at, count)
                    else:
                        _filter(phases, starts, low[along], cells, low_at, count)
            if lowpass.size:
                _merge(cells, 2 * down * pitch, pitch, 2, lowpass, (2 * y + down) * 2 * width, width)
        if activity.size:
            _root_mean_square(cells, 4 * pitch, pitch, activity, y * width, width)
        for pair in range(3 if bands.size else 0):
            one, other = SUBBANDS[pair]
            one, other = (one * height + y) * 2 * width, (other * height + y) * 2 * width
            _to_complex(cells, 4 * (pair + 1) * pitch, pitch, bands, one, other, width)


@kernel
def synthesise(
    lowpass: Array,
    lowpass_start: int,
    lowpass_width: int,
    bands: Array,
    bands_shape: tuple[int, int],
    origin: tuple[int, int],
    width: int,
    rows: tuple[int, int],
    image: Array,
    step: int,
    margin: int,
    which: Array,
    offsets: Array,
    taps: Table,
) -> None:
    """Fill `rows` of cells of an image `width` cells wide, whose first is cell `origin` of the subbands.

    The low-pass sample under the subbands' first cell is `lowpass[lowpass_start]`. Empty subbands are skipped.
    """
    count = -(-width // LANES) * LANES
    pitch = count + 2 * LANES
    depth = 4 * margin + 2
    cells = scratch(8 * pitch, image)  # LL, LH, HL, HH; each even and odd columns
    ring = scratch(2 * depth * step * count, image)  # the last rows, filtered along; L and H in turn
    line = scratch(step * count, image)
    left, span = origin[1] - margin, width + 2 * margin
    first, last = max(-left, 0), min(bands_shape[1] - left, span)
    starts = np.empty(offsets.shape[1], np.intp)
    for turn in range(2 * (rows[1] - rows[0] + 2 * margin)):
        row = _mirror(2 * (origin[0] + rows[0] - margin) + turn, 2 * bands_shape[0])
        _split(lowpass, lowpass_start + row * lowpass_width + 2 * (left + first), 2, cells, first, pitch, last - first)
        for pair in range(3 if bands.size else 0):
            one, other = SUBBANDS[pair]
            one = 2 * ((one * bands_shape[0] + row // 2) * bands_shape[1] + left + first)
            other = 2 * ((other * bands_shape[0] + row // 2) * bands_shape[1] + left + first)
            _from_complex(bands, one, other, row % 2, cells, 2 * (pair + 1) * pitch + first, pitch, last - first)
        for outside in range(2 * (first + span - last)):
            x = outside if outside < 2 * first else outside + 2 * (last - first)
            twin = _mirror(2 * left + x, 2 * bands_shape[1]) - 2 * left
            x, twin = x % 2 * pitch + x // 2, twin % 2 * pitch + twin // 2
            for band in range(4 if bands.size else 1):
                cells[unsigned(2 * band * pitch + x)] = cells[unsigned(2 * band * pitch + twin)]
        for band in range(2 if bands.size else 1):
            for phase in range(step):
                for k in range(len(starts)):
                    offset = offsets[phase, k]
                    starts[k] = (4 * band + 2 * which[phase, k] + offset % 2) * pitch + margin + offset // 2
                _filter(cells, starts, taps[phase], ring, ((2 * (turn % depth) + band) * step + phase) * count, count)
        if turn % 2 == 0 or turn < depth - 1:
            continue
        y = rows[0] + (turn + 1 - depth) // 2
        oldest = (turn + 1) % depth
        for phase in range(step):
            for k in range(len(starts)):
                slot = oldest + 2 * margin + offsets[phase, k]
                slot -= depth if slot >= depth else 0
                starts[k] = (2 * slot + which[phase, k]) * step * count
            _filter(ring, starts, taps[phase], line, 0, step * count)
            _merge(line, 0, count, step, image, (step * y + phase) * step * width, width)
