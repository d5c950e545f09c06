import subprocess
import sys

import numba
import numpy as np
import pytest

from fuselet.runtime.memory import HUGE_PAGE, empty, flat_rows
from fuselet.runtime.vectors import (
    LANES,
    Matrix,
    load,
    load_deinterleaved,
    minimum,
    product,
    repeated,
    root,
    store,
    store_interleaved,
)


@numba.njit
def hypotenuses(pairs, out, count):
    one, other = load_deinterleaved(pairs, 0, 2, count)
    store(out, 0, minimum(root(one * one + other * other), repeated(50, pairs)), count)


@numba.njit
def interleaved_product(matrix, samples, starts, out):
    store_interleaved(out, 0, product(matrix, samples, starts, 1))
    store(out, 4 * LANES, load(samples, 0, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_touch_only_the_lanes_that_they_are_asked_to(dtype):
    for count in range(1, LANES + 1):
        pairs, out = 3 * np.arange(2 * count, dtype=dtype), np.full(LANES, -1, dtype)
        hypotenuses(pairs, out, count)
        assert out[:count] == pytest.approx(np.minimum(np.hypot(pairs[::2], pairs[1::2]), 50))
        assert (out[count:] == -1).all()


def test_each_matrix_is_compiled_with_its_own_numbers():
    rng, starts, out = np.random.default_rng(0), np.array([7, 0, 20]), np.ones(5 * LANES)
    samples = rng.random(40)
    for rows in rng.integers(-1, 3, (2, 4, 3)) / 3:
        interleaved_product(Matrix(rows), samples, starts, out)
        expected = rows @ samples[1 + starts[:, None] + np.arange(LANES)]
        assert out == pytest.approx([*expected.T.ravel(), *samples[:3], *[0] * (LANES - 3)])


@pytest.mark.parametrize("view", [np.s_[1:4, 2:6], np.s_[::2], np.s_[::-1], np.s_[:, ::2], np.s_[:1], np.s_[..., :1]])
def test_rows_are_found_in_any_view(view):
    image = np.arange(5 * 8 * 3, dtype=np.uint16).reshape(5, 8, 3)[view]
    flat, pitch = flat_rows(image)
    assert np.array_equal([flat[y * pitch :][: row.size] for y, row in enumerate(image)], image.reshape(len(image), -1))


def test_a_large_array_starts_on_a_huge_page():
    array = empty((3, 1001, 1001))
    assert (array.shape, array.dtype, array.ctypes.data % HUGE_PAGE) == ((3, 1001, 1001), np.float32, 0)


def test_a_cached_kernel_notices_a_change_to_a_step_in_another_file(tmp_path):
    header = "from fuselet.runtime.kernel import inlined, kernel\n"
    (tmp_path / "caller.py").write_text(f"{header}from callee import step\n@kernel\ndef run(): return step()\n")
    for answer in (1, 22):
        (tmp_path / "callee.py").write_text(f"{header}@inlined\ndef step(): return {answer}\n")
        printed = subprocess.check_output([sys.executable, "-c", "import caller; print(caller.run())"], cwd=tmp_path)
        assert int(printed) == answer
