import struct

import cv2
import numpy as np
import pytest
from PIL import Image as Pillow
from scenes import blur, difference, load, psnr, save, scenery, texture

import fuselet
from fuselet import InputError, files
from fuselet.files.settings import read_settings

PHOTO = texture((240, 320)) // 2 + 60
HEAT = blur(cv2.circle(0.3 * cv2.equalizeHist(PHOTO[..., 1]).astype(np.float32), (200, 90), 9, 250, -1), 1)
COUNTS = np.rint(12000 + 12 * HEAT + np.random.default_rng(0).normal(0, 5, HEAT.shape)).astype(np.uint16)
GPS = 0x8825


def thermal(*sources, **parameters):
    return fuselet.fuse(sources, fuselet.rules.Thermal(**parameters), "thermal")


def orange_spot(image):
    """Its centre, as x and y."""
    redness = blur(image[..., 0].astype(np.float32) - image[..., 2], 2)
    assert redness.max() > 100
    return np.argwhere(redness > 0.8 * redness.max()).mean(axis=0)[::-1]


def radiometric(path, records):
    index, body = b"", b""
    for kind, data in records.items():
        index += struct.pack(">H10x2I12x", kind, 64 + 32 * len(records) + len(body), len(data))
        body += data
    whole = struct.pack(">20s3I32x", b"FFF", 100, 64, len(records)) + index + body
    parts = [b"FLIR\0\1\0\0" + whole[start : start + 60000] for start in range(0, len(whole), 60000)]
    shown = cv2.imencode(".jpg", np.zeros((60, 80, 3), np.uint8))[1].tobytes()
    path.write_bytes(shown[:2] + b"".join(struct.pack(">2H", 0xFFE1, len(own) + 2) + own for own in parts) + shown[2:])
    return path


def record(pixels, suffix=None):
    data = cv2.imencode(suffix, pixels)[1].tobytes() if suffix else pixels.astype("<u2").tobytes()
    return struct.pack("<3H26x", 2, *pixels.shape[1::-1]) + data


NARROW = cv2.resize(COUNTS[32:192, 64:277], (80, 60), interpolation=cv2.INTER_AREA)
VIEW = {42: struct.pack("<f6h", 1.5, 10, -8, 0, 0, 0, 0)}
AS_YCBCR = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2YCrCb)[..., [1, 2, 0]]
FRAMED = np.pad(PHOTO[16:-16, 24:-24, ::-1], [(16, 16), (24, 24), (0, 0)])


@pytest.mark.parametrize(
    ("counts", "photo", "corner"),
    [
        (record(NARROW), record(PHOTO[..., ::-1], ".jpg"), (0, 0)),
        (record(NARROW.byteswap(), ".png"), record(AS_YCBCR, ".png"), (0, 0)),
        (record(NARROW, ".png"), record(FRAMED, ".jpg"), (24, 16)),
    ],
    ids=["raw", "swapped", "framed"],
)
def test_one_radiometric_jpeg_gives_both_pictures_aligned(tmp_path, counts, photo, corner):
    path = radiometric(tmp_path / "FLIR1.jpg", {1: counts, 14: photo, **VIEW})
    result = load(files.fuse(path, tmp_path / "out.png", preset="thermal"))
    assert result.shape[1::-1] == (320 - 2 * corner[0], 240 - 2 * corner[1])
    assert np.hypot(*orange_spot(result) + corner - (200, 90)) < 2.7  # one of the sensor's pixels
    assert psnr(result[150:180, 20:100], PHOTO[corner[1] :, corner[0] :][150:180, 20:100]) > 32


def test_with_nothing_to_align_by_the_cameras_own_figures_serve(tmp_path):
    counts = blur(cv2.circle(np.full((60, 80), 9000, np.uint16), (51, 22), 3, 9900, -1), 0.7)
    path = radiometric(tmp_path / "a.jpg", {1: record(counts), 14: record(np.full_like(PHOTO, 120), ".jpg"), **VIEW})
    assert np.hypot(*orange_spot(load(files.fuse(path, tmp_path / "out.png", preset="thermal"))) - (200, 91.5)) < 2


def test_one_without_a_photo_says_so_and_takes_another(tmp_path):
    path = radiometric(tmp_path / "a.jpg", {1: record(COUNTS)})
    with pytest.raises(InputError, match=r"a\.jpg holds a thermal picture but no photo"):
        files.fuse(path, tmp_path / "out.png", preset="thermal")
    result = files.fuse([save(tmp_path / "b.png", PHOTO), path], tmp_path / "out.png", preset="thermal")
    np.testing.assert_array_equal(load(result), thermal(COUNTS, PHOTO))


@pytest.mark.parametrize("cut", [0, 20, 500])
def test_a_damaged_record_is_refused(tmp_path, cut):
    path = radiometric(tmp_path / "a.jpg", {1: record(NARROW)[:cut], 14: record(PHOTO, ".jpg")})
    with pytest.raises(InputError, match=r"a\.jpg is truncated or damaged"):
        files.fuse(path, tmp_path / "out.png", preset="thermal")


@pytest.mark.parametrize(("name", "size"), [("ax8", (340, 508)), ("b60", (480, 480))])
def test_real_cameras_files(shared, tmp_path, name, size):
    assert load(files.fuse(shared / f"data/flir/{name}.jpg", tmp_path / "o.png", preset="thermal")).shape[:2] == size


def test_swapped_bytes_are_put_right():
    np.testing.assert_array_equal(thermal(COUNTS.byteswap(), PHOTO), thermal(COUNTS, PHOTO))


@pytest.mark.parametrize("palette", [cv2.COLORMAP_JET, cv2.COLORMAP_TURBO, cv2.COLORMAP_INFERNO, cv2.COLORMAP_HOT])
def test_false_colours_are_read_as_heat(tmp_path, palette):
    paths = (
        save(tmp_path / "b.png", PHOTO),
        save(tmp_path / "ir.jpg", cv2.applyColorMap(HEAT.astype("u1"), palette)[..., ::-1]),
    )
    result = load(files.fuse(paths, tmp_path / "out.png", preset="thermal"))
    assert np.hypot(*orange_spot(result) - (200, 90)) < 2.7 and psnr(result, thermal(HEAT, PHOTO)) > 30


def test_an_unknown_rainbow_is_refused():
    with pytest.raises(InputError, match="source 1 is in false colours of an unknown palette"):
        thermal(cv2.applyColorMap(scenery((240, 320)), cv2.COLORMAP_HSV)[..., [0, 2, 1]], PHOTO, infrared=0)


@pytest.mark.parametrize("rule", ["joint", "bp"])
def test_users_can_say_which_is_the_infrared_and_that_it_is_black_hot(cli, tmp_path, rule):
    grey, heat = PHOTO[..., 1], HEAT.astype(np.uint8)
    save(tmp_path / "a.png", 255 - heat), save(tmp_path / "ir.png", grey)
    done = cli(
        "fuse",
        "a.png",
        "ir.png",
        "--preset",
        "thermal",
        "--rule",
        rule,
        "--infrared",
        "1",
        "--black-hot",
        "-o",
        "o.png",
    )
    assert (
        done.returncode == 0
        and difference(load(tmp_path / "o.png"), fuselet.fuse([heat, grey], rule, "thermal")).max() <= 1
    )


def test_a_drones_folder_is_paired_and_keeps_its_places(tmp_path):
    (flight := tmp_path / "flight").mkdir()
    for number, (lens, late) in enumerate((("V", 0), ("W", 1)), 1):
        exif = Pillow.Exif()
        exif.get_ifd(GPS).update({1: "N", 2: (50.0, float(number), 0.0)})
        narrow = cv2.resize(HEAT[20:220, 35:285], (160, 128)).astype(np.uint8)
        Pillow.fromarray(narrow).save(flight / f"DJI_2024010112000{number}_000{number}_T.JPG", exif=exif, quality=95)
        Pillow.fromarray(PHOTO).save(flight / f"DJI_2024010112000{number + late}_000{number}_{lens}.JPG", exif=exif)
    save(flight / "DJI_20240101120002_0002_Z.JPG", PHOTO[::-1])
    files.fuse(flight, tmp_path / "out", preset="thermal", each=True)
    results = sorted((tmp_path / "out").glob("*.png"))
    assert [Pillow.open(path).getexif().get_ifd(GPS)[2][1] for path in results] == [1, 2]
    assert all(np.hypot(*orange_spot(load(path)) - (200, 90)) < 2 for path in results)
    save(flight / "DJI_20240101120009_0003_T.JPG", PHOTO)
    with pytest.raises(InputError, match=r"1 of 3 jobs failed: DJI_20240101120009_0003_T"):
        files.fuse(flight, tmp_path / "out", preset="thermal", each=True)


def test_settings_of_version_1_open_with_one_notice(tmp_path, caplog):
    old = "penalty = 0.5\nprominence = 0.25\ninfrared = 0\nthreshold = 0.85\ncontrast = 0.3\n"
    (path := tmp_path / "old.toml").write_text(f'version = 1\nrule = "thermal"\n\n[parameters]\n{old}')
    assert read_settings(path).parameters == {"penalty": 0.5, "prominence": 0.25, "contrast": 0.3}
    assert len(caplog.records) == 1 and "threshold" in caplog.text


@pytest.mark.parametrize("palette", [cv2.COLORMAP_HOT, cv2.COLORMAP_INFERNO])
def test_false_colours_tell_the_infrared_and_hot_is_not_jet_backwards(palette):
    heat = (60 + 0.7 * HEAT).astype(np.uint8)
    for photo in (PHOTO, PHOTO[..., 1]):
        assert psnr(thermal(photo, cv2.applyColorMap(heat, palette)[..., ::-1]), thermal(heat, photo)) > 30


def test_a_streams_blank_first_frame_decides_nothing():
    stream, frames = fuselet.Stream(preset="thermal"), [PHOTO, np.dstack([COUNTS.byteswap()] * 3)]
    stream(*map(np.zeros_like, frames))
    np.testing.assert_array_equal(stream(*frames), thermal(*frames))
