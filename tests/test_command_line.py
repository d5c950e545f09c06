import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import focus_pair, load, save

import fuselet
from fuselet.rules import BeliefPropagation


@pytest.fixture
def pair(tmp_path):
    left, right, _ = focus_pair()
    save(tmp_path / "a.png", left)
    save(tmp_path / "b.png", right)
    return left, right


def test_fuse_writes_what_the_library_returns(cli, pair, tmp_path):
    done = cli("fuse", "a.png", "b.png", "-o", "out.png", "--rule", "bp", "--set", "sigma=.5", "--levels", 3, "-q")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    np.testing.assert_array_equal(
        load(tmp_path / "out.png"), fuselet.fuse(pair, BeliefPropagation(sigma=0.5), levels=3)
    )


def test_enhance_writes_its_maps(cli, pair, tmp_path):
    assert cli("enhance", "a.png", "--background", "b.png", "-o", "out.tif", "--maps", "maps").returncode == 0
    np.testing.assert_array_equal(load(tmp_path / "out.tif"), fuselet.enhance(*pair))
    names = {path.name for path in (tmp_path / "maps").iterdir()}
    assert {"importance.png", "decision_level1.png", "weight_source2_level3.png", "weight_source1_lowpass.png"} <= names
    assert load(tmp_path / "maps/weight_source1_level1.png").shape == (48, 64)


def test_score_prints_a_table_or_json(cli, pair):
    scores = json.loads(cli("score", "a.png", "b.png", "--fused", "a.png", "--truth", "a.png", "--json").stdout)
    assert scores["qabf"] == pytest.approx(fuselet.metrics.qabf(pair, pair[0]))
    assert scores["psnr"] is None
    table = cli("score", "a.png", "b.png", "--fused", "a.png", "--metrics", "qabf, piella_q").stdout
    assert table.split() == ["qabf", f"{scores['qabf']:.4f}", "piella_q", f"{scores['piella_q']:.4f}"]


@pytest.mark.parametrize(("fault", "cause"), [("missing", "No such file"), ("cut", "damaged"), ("smaller", "127×96")])
def test_a_bad_source_gives_one_line_and_no_output(cli, pair, tmp_path, fault, cause):
    if fault == "cut":
        (tmp_path / "c.png").write_bytes((tmp_path / "a.png").read_bytes()[:3000])
    elif fault == "smaller":
        save(tmp_path / "c.png", pair[0][:, 1:])
    before = set(tmp_path.iterdir())
    done = cli("fuse", "a.png", "c.png", "-o", "out.png")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "c.png" in line and cause in line
    assert set(tmp_path.iterdir()) == before


def test_nothing_is_overwritten_unasked(cli, pair, tmp_path):
    (tmp_path / "out.png").write_text("precious")
    done = cli("fuse", "a.png", "b.png", "-o", "out.png")
    assert done.returncode == 2 and "--overwrite" in done.stderr
    assert (tmp_path / "out.png").read_text() == "precious"
    assert cli("fuse", "a.png", "b.png", "-o", "out.png", "--overwrite").returncode == 0
    assert load(tmp_path / "out.png").shape == pair[0].shape


def test_help_does_not_import_numba():
    command = [sys.executable, "-X", "importtime", "-c", "import fuselet.cli as c; c.app(['fuse', '--help'])"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Example" in done.stdout and "numba" not in done.stderr and "numpy" not in done.stderr


def test_the_version_is_the_installed_one(cli):
    assert cli("--version").stdout.split() == ["fuselet", fuselet.__version__]
    assert f"version: {fuselet.__version__}\n" in (Path(__file__).parents[1] / "CITATION.cff").read_text()
