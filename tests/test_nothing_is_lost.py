import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from scenes import focus_pair, load, save

import fuselet
from fuselet import InputError, files
from fuselet.files.listing import expand

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses signals, links and resource limits")


@pytest.fixture
def sources(tmp_path):
    return [save(tmp_path / f"{name}.png", image) for name, image in zip("ab", focus_pair(), strict=False)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@posix
def test_a_source_is_never_overwritten_under_any_name(sources, tmp_path):
    (tmp_path / "soft.png").symlink_to("a.png")
    (tmp_path / "hard.png").hardlink_to(sources[0])
    before = contents(tmp_path)
    for name in ("a.png", "soft.png", "hard.png", f"../{tmp_path.name}/b.png", "new/../b.png"):
        with pytest.raises(InputError, match="never overwritten"):
            files.fuse(sources, tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
def test_an_earlier_output_is_not_taken_for_a_source(sources, tmp_path, caplog, suffix):
    files.fuse(tmp_path, tmp_path / f"first.{suffix}")
    for given in (tmp_path, tmp_path / "*"):
        result = files.fuse(given, tmp_path / "again.png", overwrite=True)
        np.testing.assert_array_equal(load(result), fuselet.fuse(focus_pair()[:2]))
    assert f"first.{suffix} is an earlier output of fuselet, and is left out" in caplog.text


def test_folders_are_read_in_natural_order_without_their_sidecars(tmp_path):
    for name in ("img10.JPG", "img2.jpg", "._img2.jpg", "img2.jpg.xmp", "Thumbs.db"):
        (tmp_path / name).touch()
    assert [path.name for path in expand(tmp_path)] == ["img2.jpg", "img10.JPG"]


def test_an_unwritable_destination_is_found_before_the_work(sources, tmp_path, monkeypatch):
    monkeypatch.setattr("fuselet.files.route.planned", None)
    with pytest.raises(InputError, match="cannot write"):
        files.fuse(sources, tmp_path / "a.png/out.png")


def test_a_failed_worker_leaves_the_old_file(sources, tmp_path):
    class Failing(fuselet.rules.Rule):
        reach = 0

        def weigh(self, level):
            raise RuntimeError("worker")

    (tmp_path / "out.png").write_text("old")
    before = contents(tmp_path)
    with pytest.raises(RuntimeError, match="worker"):
        files.fuse(sources, tmp_path / "out.png", rule=Failing(), overwrite=True)
    assert contents(tmp_path) == before


@posix
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp"])
@pytest.mark.parametrize("share", [0.3, 0.999])
def test_a_full_disk_leaves_the_old_file(cli, sources, tmp_path, suffix, share):
    import resource

    room = int(share * files.fuse(sources, tmp_path / f"out.{suffix}").stat().st_size)
    before = contents(tmp_path)
    done = cli(
        "fuse",
        "a.png",
        "b.png",
        "-o",
        f"out.{suffix}",
        "--overwrite",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and f"cannot write out.{suffix}" in line
    assert contents(tmp_path) == before


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_being_stopped_while_writing_leaves_the_old_file(sources, tmp_path, name):
    (tmp_path / "out.png").write_text("old")
    before = contents(tmp_path)
    stall = "import time, os, fuselet.cli; os.fsync = lambda _: (print(flush=True), time.sleep(60)); fuselet.cli.main()"
    command = [sys.executable, "-c", stall, "fuse", "a.png", "b.png", "-o", "out.png", "--overwrite"]
    # A shell starts its background jobs with SIGINT ignored, and their children inherit that.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    ) as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode != 0
    assert {name: data for name, data in contents(tmp_path).items() if not name.startswith(".")} == before
    assert name == "SIGKILL" or contents(tmp_path) == before
