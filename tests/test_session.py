"""The library's side of the viewer, which needs no window."""

import shlex
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import slanted, texture

import fuselet
from fuselet import Alignment, InputError, files

FRAMES = [np.roll(frame, (k, -2 * k), (0, 1)) for k, frame in enumerate(slanted(texture((400, 600))))]


def arguments(command):
    return [word.strip('"') for word in shlex.split(command, posix=sys.platform != "win32")[1:]]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my frames").mkdir()
    for k, frame in enumerate(FRAMES):
        tifffile.imwrite(tmp_path / f"my frames/{k}.tif", frame.astype(np.uint16) * 257, resolution=(300, 300))
    return tmp_path / "my frames"


def test_saved_strokes_give_the_command_the_same_picture(cli, folder, tmp_path):
    session = files.Session("stack", [folder]).run()
    for number, place in ((7, np.s_[100:300, 20:280]), (2, np.s_[200:, 250:]), (0, np.s_[240:270, 100:400])):
        session.strokes[place] = number
        session.update()
    session.save(tmp_path / "out.tif")
    assert not session.has_unsaved_strokes
    saved = tifffile.imread(tmp_path / "out.tif")
    done = cli(*arguments(session.command(tmp_path / "out.tif")), "--overwrite")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), saved)
    assert saved.dtype == np.uint16 and np.abs(saved.astype(int) - session.source(6))[130:170, 50:220].max() <= 8
    again = files.Session("stack", [folder]).run()
    again.open_strokes(tmp_path / "out.strokes.png")
    again.update()
    np.testing.assert_array_equal(again.image.pixels, saved)
    with pytest.raises(InputError, match="does not hold strokes"):
        files.stack(folder, tmp_path / "other.tif", crop=False, retouch=tmp_path / "out.strokes.png")


def test_a_stroke_remakes_only_its_tiles_has_a_soft_edge_and_can_be_erased():
    session = files.Session(
        "stack", [np.full((600, 600), level, np.uint16) for level in (1000, 3000)], align=False
    ).run()
    before = session.image.pixels.copy()
    session.strokes[60:160, 60:160] = 2
    assert len(session.update()) == 1 and session.update() == []
    assert 0 < np.diff(session.image.pixels[110, :110, 0].astype(int)).max() < 0.15 * (3000 - before[110, 110, 0])
    session.strokes[:] = 9 * (session.strokes > 0)
    session.update()
    assert not session.strokes.any() and np.array_equal(session.image.pixels, before)


def test_the_sharpest_frame_is_found():
    session = files.Session("stack", FRAMES).run()
    assert [session.sharpest(200, column) for column in (-50, 290, 570)] == [0, 3, 6]


def test_saving_replaces_nothing_unasked_and_fits_the_format(folder, tmp_path):
    session = files.Session("stack", [folder]).run()
    session.save(tmp_path / "out.jpg")
    with Image.open(tmp_path / "out.jpg") as saved:
        assert np.abs(np.asarray(saved) - session.image.pixels / 257).mean() < 2 and saved.info["dpi"] == (300, 300)
    for path, overwrite in ((tmp_path / "out.jpg", False), (folder / "0.tif", True)):
        with pytest.raises(InputError, match=r"already exists|one of the sources"):
            session.save(path, overwrite)


@pytest.mark.parametrize("job", ["fuse", "thermal", "medical", "exposure", "enhance", "pansharpen"])
def test_every_job_gives_what_its_command_does(cli, tmp_path, job):
    pictures = FRAMES[2][..., 1], FRAMES[2][::2, ::2] if job == "pansharpen" else FRAMES[3]
    for name, picture in zip("ab", pictures, strict=True):
        Image.fromarray(picture).save(tmp_path / f"{name}.png")
    parameters = {"thermal": {"tint": False}, "enhance": {"muted": True}}.get(job)
    session = files.Session(
        job, [tmp_path / "a.png", tmp_path / "b.png"], align=job != "pansharpen", parameters=parameters
    ).run()
    assert cli(*arguments(session.command("out.tif"))).returncode == 0
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), session.image.pixels)
    assert session.source(1).shape == session.image.pixels.shape


def test_progress_can_end_the_job():
    def stop(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt(f"{stage} {total}")

    with pytest.raises(KeyboardInterrupt, match="measuring 7"):
        files.Session("stack", FRAMES).run(stop)


def test_points_give_an_alignment_and_wrong_ones_are_refused():
    fixed, matrix = (
        np.array([(10, 10), (500, 30), (480, 350), (40, 380), (250, 200)]),
        np.array([(0.3, 0.02), (-0.01, 0.25)]),
    )
    moving, shapes = fixed @ matrix.T + (4, 9), [(400, 600), (120, 160)]
    found = Alignment.from_points(shapes, [fixed, moving])
    np.testing.assert_allclose(found.map(1, [(100, 300)]), [matrix @ (100, 300) + (4, 9)])
    assert fuselet.fuse([FRAMES[0], np.zeros(shapes[1], np.uint8)], align=found).shape == FRAMES[0].shape
    for points in (moving[[1, 0, 2, 3, 4]], moving[:4], 0 * moving):
        with pytest.raises(InputError, match="mark"):
            Alignment.from_points(shapes, [fixed, points])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have one")
def test_without_a_display_view_says_so(cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, False)
    done = cli("view")
    assert done.returncode == 2 and "no display" in done.stderr
