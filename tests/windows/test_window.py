import shlex
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from scenes import slanted, texture

import fuselet

TRUTH = texture((500, 1600))
FRAMES = [np.roll(frame, (k, -k), (0, 1)) for k, frame in enumerate(slanted(TRUTH))]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "beetle").mkdir()
    for k, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(tmp_path / f"beetle/{k}.png", compress_level=0)
    return tmp_path / "beetle"


def paint(user):
    user.press("Brush")
    user.hover((250, 1570), user.panel.brush.layer)
    user.key("S")
    user.drag(user.panel.brush.layer, (250, 100), (250, 200), (250, 300))


def test_a_dropped_folder_is_stacked_and_every_view_shows(user, folder):
    user.drop(folder)
    np.testing.assert_array_equal(user.viewer.layers["result"].data[0], fuselet.stack(FRAMES))
    result = user.sees()
    user.key("T")
    first = user.sees()
    user.key("Period")
    assert "Source 2 of 7: 1.png" in user.panel.chosen.text()
    assert 0 < np.abs(user.sees() - first).mean() < 5 and np.abs(first - result).mean() > 0.2
    user.key("T")
    np.testing.assert_array_equal(user.sees()[50:-50], result[50:-50])
    for view in ("depth", "confidence", "3-D"):
        user.choose(user.panel.views, view)
        assert np.abs(user.sees() - result).mean() > 5 and not user.panel.message.text()
    assert user.viewer.dims.ndisplay == 3 and user.viewer.layers["surface"].texture.shape[2] == 3
    user.choose(user.panel.views, "result")
    assert user.viewer.dims.ndisplay == 2


def test_the_brush_paints_from_the_sharpest_frame_and_undoes(user, folder):
    user.drop(folder)
    session, shown = user.panel.scene.session, user.sees()
    before = session.image.pixels.copy()
    paint(user)
    assert set(session.strokes[250, 100:300]) == {7} and not session.strokes[:, 400:].any()
    painted = session.image.pixels.copy()
    assert np.abs(painted.astype(int) - session.source(6))[245:255, 130:270].max() <= 2
    user.hover((0, 1500), user.panel.brush.layer)
    assert np.abs(user.sees() - shown)[50:-50, : shown.shape[1] // 2].max() > 10
    user.key("Z", "Control")
    np.testing.assert_array_equal(session.image.pixels, before)
    user.key("Z", "Control", "Shift")
    np.testing.assert_array_equal(session.image.pixels, painted)
    for key, number in (("Comma", 6), ("Left", 5), ("Equal", 6)):
        user.key(key)
        assert user.panel.brush.layer.selected_label == number == user.panel.scene.frame + 1


def test_saving_asks_before_replacing_and_the_command_shown_gives_the_same(user, folder, tmp_path):
    user.drop(folder)
    paint(user)
    (output := tmp_path / "out.tif").write_text("mine")
    user.press("Save…", output, "No")
    assert output.read_text() == "mine" and user.asked == ["Replace out.tif?"]
    user.press("Save…", output, "Yes")
    saved = tifffile.imread(output)
    output.unlink()
    subprocess.run([sys.executable, "-m", *shlex.split(user.panel.command.toPlainText())], check=True)
    np.testing.assert_array_equal(tifffile.imread(output), saved)
    user.press("Run")
    assert not user.panel.scene.session.strokes.any()
    user.press("Open strokes…", tmp_path / "out.strokes.png")
    np.testing.assert_array_equal(user.viewer.layers["result"].data[0], saved)


def test_unsaved_strokes_are_asked_about(user, folder, tmp_path):
    user.drop(folder)
    paint(user)
    user.press("Run", "Cancel")
    user.will_answer("Cancel")
    assert not user.window.close() and user.window.isVisible() and user.panel.scene.session.strokes.any()
    user.press("Run", "Save", tmp_path / "kept.png")
    assert len(user.asked) == 3 and (tmp_path / "kept.strokes.png").exists()


def test_bad_input_is_a_message_and_a_job_can_be_cancelled(user, folder):
    user.press("Run")
    assert "nothing to work on" in user.panel.message.text()
    user.panel.open([str(folder)])
    QTest.mouseClick(user.panel.buttons["Cancel"], Qt.MouseButton.LeftButton)
    user.wait()
    assert user.panel.message.text() == "Cancelled." and not user.viewer.layers
    (folder / "3.png").write_bytes((folder / "3.png").read_bytes()[:5000])
    user.press("Run")
    assert "3.png is truncated" in user.panel.message.text()


def test_open_layers_keep_their_scale_and_units(user, tmp_path):
    channels = np.uint16(np.moveaxis(slanted(TRUTH[:200, :300]), 3, 1)[:, :2]) * 16
    user.viewer.add_image(
        channels,
        channel_axis=1,
        scale=(2, 0.25, 0.25),
        translate=(10, 5, 7),
        units="um",
        name=["DAPI", "actin"],
        colormap=["blue", "red"],
    )
    user.viewer.layers.select_all()
    user.press("Run")
    result = user.viewer.layers["result DAPI"]
    assert result.colormap.colors[-1].tolist() == [0, 0, 1, 1]
    assert (*result.scale, *result.translate, str(result.units[0])) == (0.25, 0.25, 5, 7, "micrometer")
    user.press("Brush")
    user.hover((100, 295), user.panel.brush.layer)
    user.key("S")
    assert user.viewer.dims.point[0] == 10 + 2 * 6
    user.press("Save…", tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert file.asarray().shape == (2, 200, 300) and 'PhysicalSizeX="0.25"' in file.ome_metadata


def test_a_turned_layers_result_lies_on_it_and_the_brush_needs_no_slider(user):
    source = user.viewer.add_image(np.array(slanted(TRUTH[:200, :300])), rotate=30, affine=np.diag([1, 0.1, 0.1, 1]))
    user.press("Run")
    np.testing.assert_allclose(
        user.viewer.layers["result"].data_to_world((70, 250)), source.data_to_world((0, 70, 250))[1:]
    )
    user.press("Brush")
    for layer in (source, "frames"):
        user.viewer.layers.remove(layer)
    user.hover((100, 295), user.panel.brush.layer)
    user.key("S")
    assert user.panel.brush.layer.selected_label == 7


def test_the_plugin_is_in_naparis_menu(user):
    assert type(user.viewer.window.add_plugin_dock_widget("fuselet")[1]).__name__ == "Panel"


def test_clicked_points_align_what_cannot_be_aligned(user, tmp_path):
    Image.fromarray(TRUTH[:300, :400]).save(tmp_path / "photo.png")
    Image.fromarray(texture((90, 120), 1, 7)).save(tmp_path / "heat.png")
    user.choose(user.panel.form.jobs, "Fuse infrared")
    user.drop(tmp_path / "photo.png", tmp_path / "heat.png")
    assert "align" in user.panel.message.text()
    user.press("Match points")
    for place in ((10, 10), (15, 110), (80, 100), (75, 15)):
        user.drag(user.viewer.layers["picture 1"], place)
        user.drag(user.viewer.layers["picture 2"], np.multiply(place, 3) + 12)
    assert "4 pairs agree" in user.panel.message.text()
    user.press("Save alignment…", tmp_path / "rig.json")
    np.testing.assert_allclose(fuselet.Alignment.load(tmp_path / "rig.json").map(0, [(162, 132)]), [(50, 40)], atol=0.5)
    assert "--alignment" in user.panel.command.toPlainText() and user.viewer.layers["result"].data.shape == (
        300,
        400,
        3,
    )
    for view in ("source", "weights"):
        user.choose(user.panel.views, view)
        first = user.sees()
        user.key("Period" if view == "source" else "Comma")
        assert np.abs(user.sees() - first).mean() > 2
