"""Colour descriptions are kept or converted, as Pillow's colour management confirms."""

import io
import struct
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from raw_files import dng
from scenes import difference, geotiff, texture

import fuselet
from fuselet import InputError, files
from fuselet.formats.reading import open_images, open_together
from fuselet.image import Window

PICTURE = texture((64, 96))
ADOBE, SRGB = imagecodecs.cms_profile("adobergb"), ImageCms.createProfile("sRGB")
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])


def shown(path):
    """In sRGB, by its profile."""
    image = Image.open(path)
    profile = image.info.get("icc_profile")
    return np.array(ImageCms.profileToProfile(image, io.BytesIO(profile), SRGB, outputMode="RGB") if profile else image)


def encoded(light):
    light = np.clip(light, 0, 1)
    return 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def linear(picture):
    return np.where(picture < 10.3, picture / 3294.6, ((picture / 255 + 0.055) / 1.055) ** 2.4)


def png(path, pixels=PICTURE, **chunks):
    info = PngImagePlugin.PngInfo()
    for kind, body in chunks.items():
        info.add(kind.encode(), body)
    Image.fromarray(pixels).save(path, pnginfo=info)
    return path


def twice(path, output, **options):
    return files.fuse([path, path], path.with_name(output), **options)


P3_POINTS = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
LABELS = {
    "linear": ({"gAMA": (100000).to_bytes(4)}, encoded(PICTURE / 255)),
    "about sRGB": ({"gAMA": (45455).to_bytes(4)}, PICTURE.astype(float)),
    "P3 by points": ({"cHRM": P3_POINTS}, encoded(linear(PICTURE) @ P3_TO_SRGB.T)),
    "P3 by number": ({"cICP": bytes([12, 13, 0, 1])}, encoded(linear(PICTURE) @ P3_TO_SRGB.T)),
}


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp", "bmp"])
@pytest.mark.parametrize("label", LABELS)
def test_a_png_looks_the_same_in_every_format(tmp_path, label, suffix):
    chunks, expected = LABELS[label]
    output = twice(png(tmp_path / "a.png", **chunks), f"out.{suffix}")
    assert np.abs(shown(output) - expected).mean() < (4 if suffix in ("jpg", "webp") else 0.6)
    assert not {"icc_profile", "srgb"} <= set(Image.open(output).info)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "bmp"])
def test_linear_grey_looks_the_same_in_every_format(tmp_path, suffix):
    output = twice(png(tmp_path / "a.png", PICTURE[..., 0], **LABELS["linear"][0]), f"out.{suffix}")
    assert np.abs(np.atleast_3d(shown(output)) - encoded(PICTURE[..., :1] / 255)).mean() < 2


@pytest.mark.parametrize("suffix", ["exr", "pfm"])
def test_light_itself_is_labelled_linear(tmp_path, suffix):
    import OpenImageIO as oiio

    oiio.ImageBuf(linear(PICTURE).astype(np.float32)).write(str(path := tmp_path / f"a.{suffix}"))
    assert difference(shown(twice(path, "out.png", depth=8)), PICTURE).mean() < 1.5


@pytest.mark.parametrize("transfer", [16, 18])
@pytest.mark.parametrize("bits", [10, 12])
def test_hdr_keeps_its_depth_and_numbers_and_is_not_mixed(tmp_path, transfer, bits):
    stored = PICTURE.astype(np.uint16) * 257 >> 16 - bits
    data = imagecodecs.avif_encode(stored, speed=10, bitspersample=bits, primaries=9, transfer=transfer)
    (path := tmp_path / "a.avif").write_bytes(data)
    output = twice(twice(path, "between.tif"), "out.png")
    assert b"cICP" + bytes([9, transfer, 0, 1]) in output.read_bytes()
    assert np.abs(cv2.imread(output, cv2.IMREAD_UNCHANGED)[..., ::-1] / 257 - PICTURE).max() < 1
    with pytest.raises(InputError, match="HDR"):
        files.fuse([path, png(tmp_path / "b.png")], tmp_path / "mixed.png")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_avif_keeps_its_profile_alpha_and_orientation(tmp_path, orientation):
    exif, picture = Image.Exif(), Image.fromarray(np.dstack([PICTURE, PICTURE[..., 0]]))
    exif[274] = orientation
    picture.save(path := tmp_path / "a.avif", exif=exif, icc_profile=ADOBE, speed=10)
    result = Image.open(twice(path, "out.png"))
    assert result.info["icc_profile"] == ADOBE
    assert difference(np.array(result), np.array(ImageOps.exif_transpose(Image.open(path)))).mean() < 0.5


def test_an_animated_avif_gives_its_first_frame(tmp_path):
    Image.fromarray(PICTURE).save(path := tmp_path / "a.avif", append_images=[Image.fromarray(~PICTURE)], speed=10)
    assert difference(shown(twice(path, "out.png")), np.array(Image.open(path))).mean() < 0.5


def test_a_heic_keeps_its_primaries(tmp_path):
    heif = pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(PICTURE))
    heif.save(path := tmp_path / "a.heic", quality=-1, chroma=444, color_primaries=12, transfer_characteristics=13)
    assert np.abs(shown(twice(path, "out.tif")) - LABELS["P3 by number"][1]).mean() < 1


def test_a_cameras_adobe_rgb_gets_a_profile(tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    Image.fromarray(PICTURE).save(path := tmp_path / "a.jpg", exif=exif)
    assert Image.open(twice(path, "out.png")).info["icc_profile"][128:] == ADOBE[128:]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_sources_meet_in_the_profile_that_holds_both(tmp_path, order, dtype):
    Image.fromarray(PICTURE).save(tmp_path / "wide.png", icc_profile=ADOBE)
    narrow = shown(tmp_path / "wide.png")
    tifffile.imwrite(tmp_path / "plain.tif", narrow * dtype(np.iinfo(dtype).max // 255))
    paths = [tmp_path / "plain.tif", tmp_path / "wide.png"][::order]
    output = files.fuse(paths, tmp_path / "out.tif")
    assert Image.open(output).info["icc_profile"] == ADOBE and tifffile.imread(output).dtype == dtype
    assert difference(shown(output), narrow).mean() < 1
    plain = open_together(paths)[::order][0].pixels
    np.testing.assert_array_equal(plain.decode_window(Window(9, 40, 5, 70)).pixels, plain.decode().pixels[9:40, 5:70])


def test_grey_and_spellings_of_srgb_are_not_converted(tmp_path):
    grey = np.dstack([PICTURE[..., 0]] * 3)
    Image.fromarray(PICTURE).save(tmp_path / "wide.png", icc_profile=ADOBE)
    Image.fromarray(PICTURE).save(tmp_path / "srgb.png", icc_profile=ImageCms.ImageCmsProfile(SRGB).tobytes())
    for pixels, other in ((grey, "wide.png"), (PICTURE, "srgb.png")):
        first, second = open_together([png(tmp_path / "a.png", pixels), tmp_path / other])
        np.testing.assert_array_equal(first.pixels.decode().pixels, pixels)
        np.testing.assert_array_equal(second.pixels.decode().pixels, PICTURE)


def press_profile():
    """Inks that are not pure, as a table of their 16 corners in Lab."""
    corners = np.stack(np.meshgrid(*[[0, 1]] * 4, indexing="ij"), -1).reshape(-1, 4)
    lab = np.clip([255, 128, 128] + corners @ [[-70, -30, -40], [-80, 60, -5], [-20, -5, 70], [-200, 0, 0]], 0, 255)
    ramp, identity = bytes(range(256)), (np.eye(3) * 65536).astype(">i4").tobytes()
    table = b"mft1\0\0\0\0\4\3\2\0" + identity + ramp * 4 + lab.astype(np.uint8).tobytes() + ramp * 3
    header = (144 + len(table)).to_bytes(4) + b"\0\0\0\0\2\0\0\0prtrCMYKLab " + bytes(12) + b"acsp"
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("profile", [None, press_profile()], ids=["bare", "profile"])
@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_is_converted_by_its_profile(tmp_path, suffix, profile):
    inks = Image.frombytes("CMYK", (96, 64), np.dstack([PICTURE, PICTURE[..., 0] // 4]).tobytes())
    inks.save(path := tmp_path / f"a.{suffix}", icc_profile=profile)
    expected = shown(path) if profile else np.array(Image.open(path).convert("RGB"))
    assert difference(shown(twice(path, "out.png")), expected).max() <= 2


def test_a_raw_file_by_itself_is_developed_as_in_a_job(tmp_path):
    path = dng(tmp_path / "a.dng", PICTURE[..., 0] * np.uint16(9), (50, 100, 80))
    alone, together = open_images(path)[0], open_together([path, path])[0]
    np.testing.assert_array_equal(alone.pixels.decode().pixels, together.pixels.decode().pixels)


@pytest.mark.parametrize(("bits", "channels"), [(10, 1), (12, 1), (14, 1), (12, 3)])
def test_counts_made_into_eight_bits_use_them(bits, channels):
    counts = PICTURE[..., :channels].astype(np.uint16) << bits - 8
    assert difference(fuselet.fuse([counts, counts], depth=8), PICTURE[..., :channels]).max() <= 1


def test_counts_in_a_narrow_range_are_not_flattened():
    with pytest.raises(InputError, match="too narrow a range"):
        fuselet.fuse([PICTURE[..., 0] + np.uint16(7800)] * 2, depth=8)


@pytest.mark.parametrize(("gain", "profile"), [(40, None), (10, ADOBE)], ids=["dark", "darker"])
def test_a_dark_photograph_stays_dark(tmp_path, gain, profile):
    tifffile.imwrite(path := tmp_path / "a.tif", PICTURE * np.uint16(gain), iccprofile=profile)
    assert np.abs(tifffile.imread(twice(path, "out.tif", depth=8)) - PICTURE * (gain / 257)).max() < 0.51


def test_a_geotiffs_scale_follows_its_counts(tmp_path):
    path = Path(geotiff(tmp_path / "a.tif", counts := PICTURE[..., 0] * np.uint16(16)))
    with rasterio.open(path, "r+") as dataset:
        dataset.scales = [0.01]
    with rasterio.open(twice(path, "out.tif", depth=8)) as result:
        assert result.read(1).max() > 128 and np.abs(result.read(1) * result.scales[0] - counts * 0.01).max() < 0.1
