"""Damage is refused, and nothing else is called damaged. No library prints."""

import errno
import os
import sys

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from raw_files import dng
from scenes import psnr, texture

from fuselet import InputError, files
from fuselet.formats.common import decoding
from fuselet.formats.reading import open_images

PICTURE = texture((160, 240))


@pytest.fixture(autouse=True)
def silence(capfd):
    yield
    assert capfd.readouterr().err == ""


def decoded(path):
    (image,) = open_images(path)
    pixels = image.pixels.decode().pixels
    assert (pixels.shape, pixels.dtype) == (image.pixels.shape, image.dtype)
    return pixels


def jpeg(*options):
    return cv2.imencode(".jpg", PICTURE[..., ::-1], options)[1].tobytes()


def scan(path, syntax):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(PICTURE, "RGB", 8)
    dataset.file_meta.TransferSyntaxUID = syntax
    if syntax.is_compressed:
        dataset.PixelData, dataset.PhotometricInterpretation = pydicom.encaps.encapsulate([jpeg()]), "YBR_FULL_422"
    dataset.save_as(path, enforce_file_format=True)


WRITERS = {
    "baseline.jpg": lambda path: path.write_bytes(jpeg()),
    "progressive.jpg": lambda path: path.write_bytes(jpeg(cv2.IMWRITE_JPEG_PROGRESSIVE, 1)),
    "restarts.jpg": lambda path: path.write_bytes(jpeg(cv2.IMWRITE_JPEG_RST_INTERVAL, 4)),
    "a.png": lambda path: Image.fromarray(PICTURE).save(path),
    "jpeg.tif": lambda path: tifffile.imwrite(path, PICTURE, compression="jpeg"),
    "tables.tif": lambda path: Image.fromarray(PICTURE).save(path, compression="jpeg", quality=95),
    "tiles.ome.tif": lambda path: tifffile.imwrite(path, PICTURE, compression="jpeg", tile=(128, 128)),
    "deflate.tif": lambda path: tifffile.imwrite(path, PICTURE, compression="zlib"),
    "packbits.tif": lambda path: tifffile.imwrite(path, PICTURE, compression="packbits"),
    "jpeg.dcm": lambda path: scan(path, pydicom.uid.JPEGBaseline8Bit),
    "deflated.dcm": lambda path: scan(path, pydicom.uid.DeflatedExplicitVRLittleEndian),
}


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize(
    ("name", "fault"),
    [(name, fault) for name in WRITERS for fault in ("zeroed", "cut") if (name, fault) != ("deflated.dcm", "zeroed")],
)
def test_damage_is_refused(tmp_path, name, fault):
    WRITERS[name](path := tmp_path / name)
    assert psnr(decoded(path), PICTURE) > 28
    data, middle = path.read_bytes(), path.stat().st_size // 2
    path.write_bytes(data[:middle] + (bytes(512) + data[middle + 512 :] if fault == "zeroed" else b""))
    with pytest.raises(InputError, match=f"{name} is truncated or damaged"):
        decoded(path)


def test_a_cut_off_raw_file_is_refused(tmp_path):
    path = dng(tmp_path / "a.dng", PICTURE[..., 0].astype(np.uint16), (50, 100, 80))
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(InputError, match="truncated or damaged"):
        decoded(path)


QUIRKS = {
    "padding before scans": lambda data: data.replace(b"\xff\xda", b"\0\0\xff\xda"),
    "padding before tables": lambda data: data.replace(b"\xff\xdb", b"junk\xff\xff\xdb"),
    "zeros before the end": lambda data: data[:-2] + bytes(300) + data[-2:],
    "a trailer": lambda data: data + b"\0\xff\xd8\xff\xda video",
    "an unknown version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "a blank range of coefficients": lambda data: data.replace(b"\x03\x11\0\x3f\0", b"\x03\x11\0\0\0"),
    "broken EXIF": lambda data: data[:2] + b"\xff\xe1\0\x10Exif\0\0II*\0\xff\0\0\0" + data[2:],
}


@pytest.mark.parametrize("progressive", [0, 1])
@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_jpeg_with_a_quirk_is_the_same_picture(tmp_path, quirk, progressive):
    clean = jpeg(cv2.IMWRITE_JPEG_PROGRESSIVE, progressive)
    (tmp_path / "a.jpg").write_bytes(QUIRKS[quirk](clean))
    expected = cv2.imdecode(np.frombuffer(clean, np.uint8), cv2.IMREAD_COLOR_RGB)
    np.testing.assert_array_equal(decoded(tmp_path / "a.jpg"), expected)


@pytest.mark.parametrize(("bits", "lossless"), [(12, False), (8, True), (16, True)])
def test_deep_and_lossless_jpegs_are_read(tmp_path, bits, lossless):
    stored = (PICTURE.astype(np.uint16) * 257 >> 16 - bits).astype(np.uint8 if bits == 8 else np.uint16)
    data = imagecodecs.jpeg8_encode(stored, None if lossless else 95, lossless=lossless, bitspersample=bits)
    (path := tmp_path / "a.jpg").write_bytes(data)
    assert np.abs(decoded(path) / (1 if bits == 8 else 257) - PICTURE).mean() < (0.01 if lossless else 5)
    path.write_bytes(data[:-500])
    with pytest.raises(InputError, match="truncated or damaged"):
        decoded(path)


def test_an_unknown_codec_or_camera_is_named_as_such(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", PICTURE)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(34661)
    with pytest.raises(InputError, match=r"compression \(JBIG\) that is not supported"):
        decoded(path)
    (path := tmp_path / "a.cr3").write_bytes(b"a camera from next year" * 9999)
    with pytest.raises(InputError, match="supported camera"):
        decoded(path)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.EMFILE, os.strerror(errno.EMFILE)), "cannot read .*Too many open files"),
        (OSError(errno.EIO, os.strerror(errno.EIO)), "cannot read"),
        (RuntimeError(f"open failed: {os.strerror(errno.EACCES)}"), "cannot read .*Permission denied"),
        (RuntimeError("std::bad_alloc"), "out of memory"),
        (ValueError("Security limit exceeded"), "too large"),
        (NotImplementedError("chroma subsampling"), r"not supported \(chroma subsampling\)"),
        (ValueError("unsupported.tif: bad code"), "truncated or damaged"),
    ],
)
def test_a_decoders_error_keeps_its_cause(tmp_path, error, message):
    (path := tmp_path / "unsupported.tif").touch()
    with pytest.raises((InputError, MemoryError), match=message), decoding(path):
        raise error


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize(
    ("source", "output"),
    [("png", "png"), ("jpg", "jpg"), ("tif", "tif"), ("webp", "webp"), ("bmp", "bmp"), ("avif", "tif"), ("dng", "png")],
)
def test_names_need_not_be_utf_8(tmp_path, source, output):
    (folder := tmp_path / os.fsdecode(b"\xe9t\xe9")).mkdir()
    path = tmp_path / f"a.{source}"
    dng(path, PICTURE[..., 0] * np.uint16(9), (99, 99, 99)) if source == "dng" else Image.fromarray(PICTURE).save(path)
    expected, path = decoded(path), path.rename(folder / os.fsdecode(b"caf\xe9" + path.suffix.encode()))
    result = decoded(files.fuse([path, path], folder / f"{path.stem}2.{output}"))
    assert np.abs(result - expected.astype(int)).mean() < 5
