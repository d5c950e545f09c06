"""A generated file for each kind of trap in reading and writing."""

import struct
import sys
import zlib

import cv2
import numpy as np
import pydicom
import pytest
import rasterio
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps
from raw_files import dng
from scenes import difference, focus_pair, geotiff, load, psnr, save, texture

import fuselet
from fuselet import InputError, files
from fuselet.formats.reading import open_images, open_together

Tag = ExifTags.Base
COLOUR, GREY = texture((48, 64)), texture((48, 64), 1)
DEEP = GREY.astype(np.uint16) * 251


def decoded(path):
    (frame,) = open_images(path)
    pixels = frame.pixels.decode().pixels
    assert pixels.shape == (*frame.shape, frame.channels)
    return pixels.squeeze()


def refused(message, *paths, output="out.tif", **options):
    with pytest.raises(InputError, match=message):
        files.fuse(paths, paths[0].with_name(output), **options)
    assert not paths[0].with_name(output).exists()


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "ppm", "jp2", "gif", "jpg", "webp", "avif"])
def test_each_format_is_read_whatever_its_name(tmp_path, suffix):
    Image.fromarray(COLOUR).save(tmp_path / f"a.{suffix}", quality=95) if suffix != "tif" else save(
        tmp_path / "a.tif", COLOUR
    )
    assert psnr(decoded((tmp_path / f"a.{suffix}").rename(tmp_path / "焦点 é.JPG")), COLOUR) > 32


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(tmp_path, suffix, orientation):
    image = Image.fromarray(COLOUR)
    image.getexif()[Tag.Orientation] = orientation
    image.save(tmp_path / f"a.{suffix}", exif=image.getexif())
    assert psnr(decoded(tmp_path / f"a.{suffix}"), np.array(ImageOps.exif_transpose(image))) > 28


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (~DEEP, {"photometric": "miniswhite"}, DEEP),
        (~GREY, {"photometric": "miniswhite"}, GREY),
        (~GREY, {"photometric": "miniswhite", "compression": "zstd"}, GREY),
        (COLOUR.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
        (DEEP, {"tile": (16, 16), "bigtiff": True, "byteorder": ">", "compression": "lzw"}, DEEP),
        (GREY > 128, {"photometric": "minisblack"}, (GREY > 128) * 255),
        (GREY - np.int32(70000), {}, GREY - np.int32(70000)),
    ],
)
def test_tiff_variants(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    np.testing.assert_array_equal(decoded(tmp_path / "a.tif"), expected)


def test_a_thumbnail_is_not_a_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(GREY[::4, ::4], subfiletype=1), file.write(GREY)
    np.testing.assert_array_equal(decoded(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp", "bmp", "jp2", "avif", "gif"])
def test_a_cut_off_file_is_named(tmp_path, suffix):
    Image.fromarray(COLOUR).save(whole := tmp_path / f"a.{suffix}")
    (cut := tmp_path / f"b.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    refused(rf"b\.{suffix} is truncated or damaged", whole, cut)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}])
def test_a_cut_off_stack_does_not_pass_for_a_shorter_one(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", np.array([GREY] * 6), compression="zlib", **options)
    with tifffile.TiffFile(path) as file:
        end = file.pages[4].offset
    path.write_bytes(path.read_bytes()[:end])
    refused("truncated or damaged", path)


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"<!doctype html>", "not an image")])
def test_what_is_no_picture_is_named(tmp_path, content, cause):
    (tmp_path / "b.jpg").write_bytes(content)
    refused(rf"b\.jpg is {cause}", save(tmp_path / "a.png", GREY), tmp_path / "b.jpg")


def test_alpha_is_a_mask_and_the_result_has_the_union(tmp_path):
    left, right, _ = focus_pair()
    alphas = np.full((2, 96, 128), 255, np.uint8)
    alphas[0, :30], alphas[1, :, :20], alphas[:, 80:] = 0, 0, 128
    save(tmp_path / "a.png", np.dstack([left * (alphas[0, ..., None] > 0), alphas[0]]))
    premultiplied = np.dstack([np.rint(right * (alphas[1, ..., None] / 255)).astype(np.uint8), alphas[1]])
    tifffile.imwrite(tmp_path / "b.tif", premultiplied, extrasamples=["assocalpha"])
    result = load(files.fuse([tmp_path / "a.png", tmp_path / "b.tif"], tmp_path / "out.png"))
    np.testing.assert_array_equal(result[..., 3], alphas.max(axis=0))
    assert difference(result[..., :3], fuselet.fuse([left, right]))[30:, 20:].mean() < 1
    assert difference(result[:25, 20:, :3], right[:25, 20:]).mean() < 1
    refused("JPEG cannot hold the transparency", tmp_path / "a.png", tmp_path / "b.tif", output="out.jpg")


@pytest.mark.parametrize("target", ["jpg", "tif", "png", "webp"])
@pytest.mark.parametrize("source", ["jpg", "tif", "png"])
def test_profile_exif_xmp_and_resolution_are_kept(tmp_path, source, target):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">a &lt; b</x:xmpmeta>'
    details = {Tag.ISOSpeedRatings: 400, Tag.LensModel: "Macro", Tag.SubjectLocation: (3, 4), Tag.FNumber: 5.5}
    groups = {ExifTags.IFD.Exif: details, ExifTags.IFD.GPSInfo: {1: "N"}}
    exif = Image.Exif()
    exif.update({Tag.Make: "Z", Tag.Artist: "Zoë".encode(), Tag.Orientation: 6, **groups})
    options = {"xmp": xmp} if source == "jpg" else {}
    path = tmp_path / f"a.{source}"
    Image.fromarray(COLOUR).save(path, exif=exif.tobytes(), icc_profile=profile, dpi=(300, 300), **options)
    with Image.open(files.fuse([path, path], tmp_path / f"out.{target}")) as result:
        found = result.getexif()
        assert result.size == (48, 64) and found.get(Tag.Orientation, 1) == 1
        assert result.info["icc_profile"] == profile and found[Tag.XResolution] == pytest.approx(300, abs=0.01)
        assert (found[Tag.Make], found[Tag.Artist].encode("latin-1").decode()) == (
            "Z",
            "Zo??" if source == "tif" else "Zoë",
        )  # as Pillow wrote it
        assert {group: found.get_ifd(group) for group in groups} == groups
        assert not options or result.info["xmp"] == xmp


@pytest.mark.parametrize(
    ("pixels", "output", "outcome"),
    [
        (DEEP, "out.jpg", np.uint8),
        (GREY / np.float32(255), "out.png", np.uint16),
        (GREY / 7.0, "out.tif", np.float64),
        (np.dstack([DEEP + band for band in range(5)]), "out.tif", np.uint16),
        (np.dstack([GREY + band for band in range(4)]), "out.tif", np.uint8),
        (np.dstack([DEEP + band for band in range(5)]), "out.png", "5 bands; write a TIFF"),
        (GREY * np.float32(3), "out.jpg", "float32 values from 75 to 690; write a TIFF"),
        (GREY + np.uint16(7800), "out.jpg", "uint16 values.*write a TIFF"),
        (GREY - np.int16(1000), "out.png", "int16 values.*write a TIFF"),
        (GREY, "out.xyz", "end its name with"),
    ],
)
def test_a_result_is_converted_only_where_the_meaning_is_plain(tmp_path, pixels, output, outcome):
    tifffile.imwrite(
        path := tmp_path / "a.tif",
        pixels,
        photometric="minisblack",
        planarconfig="contig" if pixels.ndim == 3 else None,
    )
    if isinstance(outcome, str):
        return refused(outcome, path, path, output=output)
    result = decoded(files.fuse([path, path], tmp_path / output))
    assert result.dtype == outcome and result.shape == pixels.shape
    assert np.corrcoef(result.ravel(), pixels.ravel())[0, 1] > 0.995
    return None


def test_quality_compression_and_depth_can_be_set(tmp_path):
    sources = [save(tmp_path / f"{name}.png", image) for name, image in zip("ab", focus_pair(), strict=False)]
    small, large = (
        files.fuse(sources, tmp_path / f"{quality}.jpg", quality=quality).stat().st_size for quality in (30, 95)
    )
    assert small < large / 2
    with tifffile.TiffFile(files.fuse(sources, tmp_path / "out.tif", compression="lzw", depth=16)) as file:
        assert file.pages.first.compression.name == "LZW" and np.any(file.asarray() % 257)
    refused("quality", *sources, output="bad.jpg", quality=0)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_microscopy_stack_keeps_its_channels_and_pixel_size(tmp_path, kind):
    slices = [image[..., :2].astype(np.uint16) * 16 for image in focus_pair()[:2]]
    scale = (
        {"unit": "um"}
        if kind == "imagej"
        else {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "Channel": {"Name": ["<DAPI>", "GFP"]}}
    )
    tifffile.imwrite(
        path := tmp_path / "z.tif",
        np.moveaxis(slices, 3, 1),
        resolution=(4, 4),
        metadata={"axes": "ZCYX", **scale},
        **{kind: True},
    )
    output = files.fuse(path, tmp_path / "out.tif")
    np.testing.assert_array_equal(np.moveaxis(tifffile.imread(output), 0, 2), fuselet.fuse(slices))
    result, source = open_images(output)[0], open_images(path)[0]
    assert (result.meaning, result.geometry, result.tags.stack_format) == (source.meaning, source.geometry, kind)
    assert open_images(output)[0].geometry.pixel_size == (0.25, 0.25)


def test_a_preset_does_not_pass_on_a_geotiffs_calibration(tmp_path):
    sources = [geotiff(tmp_path / f"{k}.tif", texture(channels=1, seed=k).astype(np.uint16) * 9) for k in range(2)]
    for path in sources:
        with rasterio.open(path, "r+") as dataset:
            dataset.scales, dataset.offsets = [0.01], [-273.15]
    with rasterio.open(files.fuse(sources, tmp_path / "out.tif", preset="thermal")) as result:
        assert (result.scales, result.offsets, result.crs) == ((1,), (0,), "EPSG:32633")


def test_a_geotiff_keeps_its_place_nodata_and_band_names(tmp_path):
    left, right = (np.dstack([image, image[..., :1] // 2]).astype(np.int16) for image in focus_pair()[:2])
    clean = fuselet.fuse([left, right])
    left[:10], right[:, :10] = -9999, -9999
    sources = [geotiff(tmp_path / f"{name}.tif", image, nodata=-9999) for name, image in (("a", left), ("b", right))]
    with rasterio.open(files.fuse(sources, tmp_path / "out.tif")) as result, rasterio.open(sources[0]) as source:
        assert all(
            getattr(result, name) == getattr(source, name)
            for name in ("crs", "transform", "nodata", "descriptions", "dtypes")
        )
        pixels = np.moveaxis(result.read(), 0, 2)
    assert ((pixels == -9999) == ((left == -9999) & (right == -9999))).all()
    assert difference(pixels, clean)[10:, 10:].mean() < 0.5


def test_geotiffs_meet_on_the_finest_grid_over_their_overlap(tmp_path):
    world = cv2.GaussianBlur(texture((120, 160), 1).astype(np.float32), (0, 0), 3)
    coarse = geotiff(
        tmp_path / "coarse.tif",
        cv2.resize(world[20:, 30:], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        500_300,
        4_099_800,
        20,
    )
    fine = geotiff(tmp_path / "fine.tif", world[:100, :140])
    with rasterio.open(files.fuse([coarse, fine], tmp_path / "out.tif")) as result:
        assert tuple(result.transform[:6]) == (10, 0, 500_300, 0, -10, 4_099_800)
        assert difference(result.read(1), world[20:100, 30:140]).mean() < 0.1
    (tmp_path / "out.tif").unlink()
    refused(r"far\.tif does not overlap", fine, geotiff(tmp_path / "far.tif", world, 900_000))
    refused(r"zone\.tif does not overlap", fine, geotiff(tmp_path / "zone.tif", world, size=20, crs="EPSG:32610"))


def dicom(path, stored, **fields):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.set_pixel_data(stored, fields.pop("photometric", "MONOCHROME2"), 12)
    dataset.update(fields)
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(("slope", "dtype"), [(1, np.int16), (0.25, np.float32)])
def test_dicom_comes_in_the_modalitys_units(tmp_path, slope, dtype):
    path = dicom(tmp_path / "IM0001", DEEP >> 4, RescaleSlope=slope, RescaleIntercept=-1024, PatientName="Private")
    output = files.fuse([path, path], tmp_path / "out.tif")
    np.testing.assert_array_equal(
        tifffile.imread(output), ((DEEP >> 4) * float(slope) - 1024).astype(dtype), strict=True
    )
    assert b"Private" not in output.read_bytes()
    np.testing.assert_array_equal(
        decoded(dicom(tmp_path / "x.dcm", DEEP >> 4, photometric="MONOCHROME1")), 4095 - (DEEP >> 4)
    )


def test_raw_frames_are_developed_alike_to_16_bits(tmp_path):
    mosaic = texture((96, 128), 1).astype(np.uint16) * 4
    brighter = mosaic.copy()
    brighter[:20] = 3600
    paths = [dng(tmp_path / "a.dng", mosaic, (50, 100, 80)), dng(tmp_path / "b.dng", brighter, (90, 100, 40))]
    first, second = (frame.pixels.decode().pixels for frame in open_together(paths))
    np.testing.assert_array_equal(first[40:], second[40:])
    with tifffile.TiffFile(files.fuse(paths, tmp_path / "out.tif")) as result:
        assert (result.asarray().dtype, result.asarray().shape) == (np.uint16, (96, 128, 3))
        assert result.pages.first.tags["Make"].value == "Acme"


def test_heic(tmp_path):
    encoder = pytest.importorskip("pillow_heif")
    encoder.from_pillow(Image.fromarray(texture())).save(tmp_path / "a.heic", quality=95)
    assert psnr(decoded(tmp_path / "a.heic"), texture()) > 32


def test_a_missing_extra_gives_the_command_that_installs_it(tmp_path, monkeypatch):
    path = geotiff(tmp_path / "a.tif", GREY)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    refused(r'pip install "fuselet\[geo\]"', path, path)


def enormous_png(path, side):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 16, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))) + chunk(b"IEND", b""))
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's address-space limit")
@pytest.mark.parametrize("side", [20_000, 60_000, 900_000])
def test_a_small_file_that_claims_to_be_enormous_is_refused_under_a_memory_cap(cli, tmp_path, side):
    import resource

    enormous_png(tmp_path / "a.png", side)
    done = cli(
        "fuse",
        "a.png",
        "a.png",
        "-o",
        "out.tif",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "a.png" in line and ("too large" in line or "damaged" in line)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_tiles_of_doubles_are_read_exactly(tmp_path, compression):
    pixels = np.random.default_rng(0).uniform(0, 1e12, (40, 50))
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(16, 16), compression=compression, metadata=None)
    assert np.array_equal(open_images(tmp_path / "a.tif")[0].pixels.decode().pixels[..., 0], pixels)


@pytest.mark.parametrize(
    ("shape", "dtype", "cause"), [((5, 32, 32), "u1", "a volume"), ((32, 32), "i8", "64-bit integers")]
)
def test_a_tiff_that_cannot_be_read_rightly_is_refused(tmp_path, shape, dtype, cause):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, dtype), volumetric=len(shape) > 2, metadata=None)
    with pytest.raises(InputError, match=rf"a\.tif holds {cause}"):
        open_images(tmp_path / "a.tif")
