"""Each hot kernel's time on one core, beside the least that arithmetic and memory allow."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from bench import check, seconds

from fuselet.dtcwt.banks import DEFAULT_FILTERS, bank
from fuselet.dtcwt.level import analyse_into, synthesise_into
from fuselet.engine.weighted_sum import weighted_sum
from fuselet.image.image import Image
from fuselet.image.luminance import read_planes, with_change
from fuselet.image.meaning import Units
from fuselet.image.windows import Patch, Window
from fuselet.propagation import propagate

TILE, WHOLE = (160, 1024), (4096, 4096)  # one stays in the cache, and the other cannot
MATRIX_PRODUCT = """
import numpy, timeit
square = numpy.ones((1024, 1024), "f4")
print(min(timeit.repeat(lambda: square @ square, number=1, repeat=9)) / 1024**3)
"""


def stages(shape):
    """Each as a name, a call, and for each pixel the operations (a multiply-add is one) and the bytes moved."""
    rng, whole = np.random.default_rng(0), Window.whole(shape)
    image = Patch(rng.random((1, *shape), np.float32))
    source = Image(rng.integers(0, 256, (*shape, 3), np.uint8)).normalised(Units(0, 255))
    blank = source.with_meaning(limits=(0, 255))
    yield "RGB to luminance", lambda: read_planes(source, whole, image.values), 12, 7
    for level, operations, traffic in ((1, 54, 20), (2, 13.5, 8)):
        own = bank(DEFAULT_FILTERS, level)
        cells = whole.coarser(own.step)
        lowpass, bands = Patch.blank(1, cells.finer(2)), Patch(np.zeros((1, 6, *cells.shape), np.complex64))
        yield (
            f"analysis, level {level}",
            partial(analyse_into, own, image, cells, lowpass.values, bands),
            operations,
            traffic,
        )
        yield (
            f"synthesis, level {level}",
            partial(synthesise_into, own, lowpass, bands, cells, cells, image.values),
            operations,
            traffic,
        )
    # Level 1 has one and a half coefficients for each pixel.
    evidence = rng.random((2, 6, shape[0] // 2, shape[1] // 2), np.float32)
    yield "propagation, level 1", lambda: propagate(evidence, 0.1, overwrite=True), 1.5 * 10 * 24, 1.5 * 16
    weights, bands = Patch(np.ones_like(evidence)), Patch(np.ones((1, 1, *evidence.shape[1:]), np.complex64))
    yield "weighted sum, level 1", lambda: weighted_sum(bands, weights, [1], 0), 1.5 * 4, 1.5 * 20
    yield ("change to RGB", lambda: with_change(source, whole, image.values, blank), 21, 10)


@check
def limits(bench):
    """Nanoseconds a pixel: a tile beside arithmetic's limit, then a large picture beside memory's"""
    alone = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    operation = float(subprocess.check_output([sys.executable, "-c", MATRIX_PRODUCT], env=alone))
    one, other = np.ones((2, 2**28), np.uint8)
    byte = seconds(lambda: np.copyto(one, other), rounds=1)[0] / (2 * one.size)
    yield f"{1e-9 / operation:.0f} G multiply-adds a second in a matrix product; {1e-9 / byte:.0f} GB/s in a copy"
    for (name, small, operations, traffic), (_, large, *_) in zip(stages(TILE), stages(WHOLE), strict=True):
        tile, picture = (1e9 * seconds(call)[0] / np.prod(shape) for call, shape in ((small, TILE), (large, WHOLE)))
        yield f"{name}: {tile:.2f} ({1e9 * operation * operations:.2f}); {picture:.2f} ({1e9 * byte * traffic:.2f})"
