import os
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
    monkeypatch.setattr("fuselet.files.route.plan_memory", None)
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


@posix
@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions(sources, tmp_path, suffix, mode):
    (output := tmp_path / f"out.{suffix}").write_text("old")
    output.chmod(mode)
    os.utime(output, (0, 0))
    status = files.fuse(sources, output, overwrite=True).stat()
    assert status.st_mode & 0o777 == mode and status.st_mtime > 0 and status.st_size > 3


def test_replaced_maps_leave_no_stale_ones_and_nothing_else_goes(sources, tmp_path):
    files.fuse([*sources, sources[0]], tmp_path / "out.png", maps=tmp_path / "maps", levels=4)
    (tmp_path / "maps/notes.png").write_text("mine")
    for folder in ("maps", "fresh"):
        files.fuse(sources, tmp_path / "out.png", maps=tmp_path / folder, levels=2, overwrite=True)
    assert contents(tmp_path / "maps") == contents(tmp_path / "fresh") | {"notes.png": b"mine"}


def test_raw_files_are_preferred_to_their_twins(tmp_path, caplog):
    for name in ("1.CR3", "1.JPG", "2.cr3", "2.heic", "3.jpg"):
        (tmp_path / name).touch()
    for given in (tmp_path, tmp_path / "*", sorted(tmp_path.iterdir())):
        assert [path.name for path in expand(given)] == ["1.CR3", "2.cr3", "3.jpg"]
    assert "2 RAW files" in caplog.text and len(expand([tmp_path / "1.CR3", tmp_path / "1.JPG"])) == 2


@posix
@pytest.mark.parametrize("command", ["fuse a b --maps maps", "stack a b --no-align --depth-map depth.tif"])
@pytest.mark.parametrize("writes", [2, 3, 4])
def test_a_killed_batch_is_finished_by_running_it_again(cli, tmp_path, command, writes):
    for name, image in zip("ab", focus_pair((32, 32)), strict=False):
        save(tmp_path / name / "x.png", image), save(tmp_path / name / "y.png", image[::-1])
    arguments = [*command.split(), "--each", "--workers", "1", "-o"]
    die = f"import os, fuselet.cli; n = iter(range(1, 99)); os.fsync = lambda _: next(n) == {writes} and os._exit(9)"
    killed = subprocess.run([sys.executable, "-c", f"{die}; fuselet.cli.main()", *arguments, "out"], cwd=tmp_path)
    assert killed.returncode == 9 and list(tmp_path.rglob(".partial*"))
    assert cli(*arguments, "out").returncode == 0 and not list(tmp_path.rglob(".partial*"))
    assert len(list(tmp_path.glob("out/[!.]*"))) == (2 if "fuse" in command else 4)


def test_a_batch_does_not_resume_over_a_file_that_is_not_its_own(tmp_path):
    for name, image in zip("ab", focus_pair(), strict=False):
        save(tmp_path / name / "x.png", image)
    run = partial(files.fuse, [tmp_path / "[ab]"], tmp_path / "out", each=True)
    edited = save(run() / "x.png", focus_pair()[2]).read_bytes()
    with pytest.raises(InputError, match="1 of 1 jobs failed"):
        run()
    assert (tmp_path / "out/x.png").read_bytes() == edited
