"""What is measured of one frame, on a grid of cells."""

import numpy as np

from fuselet.engine.layout import Layout
from fuselet.engine.planes import source_planes
from fuselet.fusion.methods.focus.cues import activities_on
from fuselet.image import Array, Image, Shape
from fuselet.image.samples import RGB, exact_type
from fuselet.image.windows import read_mirrored, strips
from fuselet.runtime.kernel import kernel, unsigned
from fuselet.runtime.memory import flat_rows
from fuselet.runtime.threads import Workers
from fuselet.runtime.types import Real


def measured(source: Image, layout: Layout, grid: int, workers: Workers) -> tuple[Array, Array]:
    """The (4, h, w) activities and (C, h, w) colours of a normalised frame."""
    activities = activities_on(source_planes(layout, [source]).survey(workers), grid)[0]
    return activities, cell_means(source, 1 << grid, layout.cells(grid))


def cell_means(source: Image, cell: int, shape: Shape) -> Array:
    """(C, h, w) in 0…1."""
    means, real, units = np.empty((source.channels, *shape), np.float32), exact_type(source.dtype), source.meaning.units
    for strip in strips(shape, (1 << 20) // cell**2):
        block = flat_rows(read_mirrored(source.pixels, strip.finer(cell)))
        _means(*block, cell, real(units.black), real(1 / (units.span * cell**2)), strip.top, strip.bottom, means)
    return means


def to_planes(colours: Array) -> Array:
    """From (frames, C, h, w) grey or RGB, in place, to luminance and then any chroma, as the engine has them."""
    for own in colours if colours.shape[1] == 3 else ():
        luminance = np.einsum("c,cyx->yx", np.array(RGB, np.float32), own)
        own[0], own[1], own[2] = luminance, own[0] - luminance, own[2] - luminance
    return colours


@kernel
def _means(block: Array, pitch: int, cell: int, black: Real, scale: Real, top: int, bottom: int, means: Array) -> None:
    channels, _, width = means.shape
    columns = np.empty(width * cell * channels, np.float32)
    for y in range(bottom - top):
        columns[:] = 0
        for k in range(cell):
            row = block[(y * cell + k) * pitch :]
            for x in range(len(columns)):
                columns[x] += (row[x] - black) * scale
        for channel in range(channels):
            for x in range(width):
                total = np.float32(0)
                for k in range(cell):
                    total += columns[unsigned((x * cell + k) * channels + channel)]
                means[channel, top + y, x] = total
