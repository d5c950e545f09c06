"""Kernels run as plain Python under NUMBA_DISABLE_JIT=1, to the same effect."""

import os
import subprocess
import sys

import numpy as np

PROGRAM = """
import sys, numpy as np, fuselet
a, b, c = np.random.default_rng(0).integers(0, 256, (3, 8, 12, 3), np.uint8)
tiny = [a[:2, :2, 0], b[:2, :2, 0]]
np.savez(
    sys.argv[1],
    joint=fuselet.fuse([a, b, c]),
    bp=fuselet.fuse([a, b], "bp", levels=2),
    cauchy=fuselet.fuse(tiny, fuselet.rules.Cauchy(steps=3), levels=1),
    stable=fuselet.fuse(tiny, fuselet.rules.Stable(window=3, alpha=1.5), levels=1),
    prior=fuselet.fuse(tiny, fuselet.rules.CauchyPrior(window=3), levels=1),
    enhance=fuselet.enhance(a // 4, b),
    stack=fuselet.stack([a, b, c]),
    qabf=1e6 * fuselet.metrics.qabf([a, b], c),
)
"""


def test_kernels_give_the_same_pictures_when_interpreted(tmp_path):
    for off in "01":
        command = [sys.executable, "-W", "error::RuntimeWarning", "-c", PROGRAM, tmp_path / off]
        subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": off}, check=True)
    compiled, interpreted = (np.load(tmp_path / f"{off}.npz") for off in "01")
    for name, expected in compiled.items():
        np.testing.assert_allclose(interpreted[name].astype(float), expected, rtol=0, atol=1, err_msg=name)
