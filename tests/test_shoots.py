"""Stacks as they come off a camera's card."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import difference, load, psnr, save, slanted, texture

import fuselet
from fuselet import InputError, files

TRUTH = texture((120, 160)) // 2 + 40
FRAMES = list(slanted(TRUTH))


def card(folder, frames, seconds):
    folder.mkdir()
    for k, (frame, time) in enumerate(zip(frames, seconds, strict=True), 1):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2026:05:01 10:{time // 60:02}:{time % 60:02}"
        Image.fromarray(frame).save(folder / f"{k}.jpg", exif=exif, quality=98, subsampling=0)
    return folder


@pytest.mark.parametrize("second", [TRUTH, texture((120, 160), seed=3)], ids=["a retake", "another subject"])
def test_a_card_is_split_where_time_and_the_picture_both_jump(tmp_path, caplog, second):
    seconds = [0, 1, 3, 4, 200, 202, 203, *range(300, 307), 900]
    files.stack(card(tmp_path / "card", [*FRAMES, *slanted(second), TRUTH[::-1]], seconds), tmp_path / "out", each=True)
    assert sorted(path.name for path in (tmp_path / "out").glob("*.png")) == ["card_1.png", "card_8.png"]
    assert psnr(load(tmp_path / "out/card_1.png"), TRUTH) > 33 and psnr(load(tmp_path / "out/card_8.png"), second) > 30
    assert "15.jpg was shot by itself" in caplog.text


@pytest.mark.parametrize(("text", "numbers"), [("2:4", [1, 2, 3]), ("5:", [4, 5, 6]), (":6:2", [0, 2, 4])])
def test_frames_are_picked_from_1_with_both_ends(tmp_path, cli, text, numbers):
    for k, frame in enumerate(FRAMES):
        save(tmp_path / f"in/{k}.png", frame)
    assert cli("stack", "in", "--frames", text, "-o", "out.png").returncode == 0
    np.testing.assert_array_equal(load(tmp_path / "out.png"), fuselet.stack([FRAMES[k] for k in numbers]))


def test_frames_that_are_not_there_are_refused(tmp_path, cli):
    tifffile.imwrite(tmp_path / "in.tif", np.array(FRAMES))
    for frames in (slice(3, 8), slice(4, 2)):
        with pytest.raises(InputError, match="not among the 7"):
            files.stack(tmp_path / "in.tif", tmp_path / "out.tif", frames=frames)
    assert "FIRST:LAST" in cli("stack", "in.tif", "--frames", "0:3", "-o", "out.png").stderr


def test_every_second_slice_is_twice_as_far_apart(tmp_path):
    described = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(tmp_path / "in.tif", np.array(FRAMES)[..., 0], imagej=True, metadata=described)
    files.stack(tmp_path / "in.tif", tmp_path / "out.tif", frames=slice(0, 7, 2), depth_map=tmp_path / "depth.tif")
    assert tifffile.imread(tmp_path / "depth.tif")[:, -8:].mean() == pytest.approx(12, abs=1)


@pytest.mark.parametrize(("place", "gain", "fault"), [(0, 0.02, "darker"), (3, 0.4, "darker"), (5, 2, "brighter")])
@pytest.mark.parametrize("align", [False, True])
def test_a_misfired_frame_is_named_and_leaves_no_mark(caplog, place, gain, fault, align):
    bad = np.clip(FRAMES[place] * float(gain), 0, 255).astype(np.uint8)
    result = fuselet.stack([*FRAMES[:place], bad, *FRAMES[place:]], align)
    assert f"frame {place + 1} is far {fault}" in caplog.text and difference(result, fuselet.stack(FRAMES)).mean() < 0.5


def test_flicker_is_evened_out_in_photographs_and_not_in_measurements():
    gains = [1.1, 0.92, 1.06, 1, 0.9, 1.08, 0.95]
    frames = [np.rint(frame * float(gain)).astype(np.uint8) for frame, gain in zip(FRAMES, gains, strict=True)]
    assert psnr(fuselet.stack(frames, align=False), TRUTH) > psnr(fuselet.stack(FRAMES, align=False), TRUTH) - 1
    counts = np.array(FRAMES, np.uint16)[..., 1] * np.uint16([16, 16, 16, 14, 16, 16, 16])[:, None, None]
    result = fuselet.stack(counts)
    assert (counts.min(axis=0) <= result).all()
    assert result[:, :10].mean() == pytest.approx(counts[0, :, :10].mean(), 0.04)
