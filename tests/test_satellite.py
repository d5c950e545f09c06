"""Scenes as archives deliver them."""

import numpy as np
import pytest
import rasterio
import rasterio.warp
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from scenes import blur, geotiff, psnr, texture

import fuselet
from fuselet import InputError, files

PAN = 8 * texture((256, 256), 1).astype(np.float32) + 400
TRUTH = np.dstack([PAN, 0.5 * PAN + 300, 3000 - 0.8 * PAN])
BANDS = np.rint(TRUTH.reshape(64, 4, 64, 4, 3).mean(axis=(1, 3))).astype(np.uint16)


def raster(path, pixels, metres, driver, **options):
    pixels, transform = (
        np.moveaxis(np.atleast_3d(pixels), 2, 0),
        rasterio.Affine(metres, 0, 500_000, 0, -metres, 4_100_000),
    )
    with rasterio.open(path, "w", driver, *pixels.shape[::-1], "EPSG:32633", transform, "uint16", **options) as file:
        file.write(pixels.astype(np.uint16))
    return path


@pytest.fixture
def expected(tmp_path):
    pan, bands = raster(tmp_path / "p.tif", PAN, 10, "GTiff"), raster(tmp_path / "b.tif", BANDS, 40, "GTiff")
    return tifffile.imread(files.pansharpen(pan, bands, tmp_path / "expected.tif"))


@pytest.mark.parametrize(("sigma", "shift"), [(1, 0), (2, 3), (3, -9)])
def test_blur_and_shift_are_measured(sigma, shift):
    seen = np.roll(np.dstack([blur(TRUTH[..., k], sigma) for k in range(3)]), (shift, -shift), (0, 1))
    sharp = fuselet.pansharpen(PAN, seen.reshape(64, 4, 64, 4, 3).mean(axis=(1, 3)))
    inner = np.s_[24:-24, 24:-24]
    assert psnr(sharp[inner], TRUTH[inner]) > psnr(blur(TRUTH, 2)[inner], TRUTH[inner]) + 12


def test_a_pan_band_of_other_ground_neither_moves_nor_marks_the_bands():
    bands = np.dstack([blur(own, 1) for own in np.moveaxis(BANDS.astype(np.float32), 2, 0)])
    sharp = fuselet.pansharpen(texture((256, 256), 1, 5), bands)
    assert (
        np.abs(sharp.reshape(64, 4, 64, 4, 3).mean(axis=(1, 3)) - bands).mean() < 0.05 * bands.std(axis=(0, 1)).mean()
    )


@pytest.mark.parametrize(
    ("ending", "driver", "options"),
    [
        ("jp2", "JP2OpenJPEG", {"QUALITY": 100, "REVERSIBLE": "YES", "NBITS": 12, "GMLJP2": "NO"}),
        ("jp2", "JP2OpenJPEG", {"QUALITY": 100, "REVERSIBLE": "YES", "NBITS": 12, "GeoJP2": "NO"}),
        ("png", "PNG", {}),
        ("tif", "GTiff", {"PROFILE": "BASELINE", "TFW": "YES"}),
    ],
)
def test_a_file_for_each_band_in_any_format(tmp_path, expected, ending, driver, options):
    pan = raster(tmp_path / f"B8.{ending}", PAN, 10, driver, **options)
    for k in range(3):
        raster(tmp_path / f"B{k + 2}.{ending}", BANDS[..., k], 40, driver, **options)
    with rasterio.open(files.pansharpen(pan, tmp_path / f"B*.{ending}", tmp_path / "out.tif")) as result:
        assert result.descriptions == ("B2", "B3", "B4") and result.crs == "EPSG:32633" and result.res == (10, 10)
        assert np.abs(np.moveaxis(result.read(), 0, 2).astype(int) - expected).max() <= 1


def test_a_vrt_is_read_and_its_sources_are_guarded(tmp_path, expected):
    sources = "".join(
        f'<VRTRasterBand dataType="{kind}" band="{k}"><SimpleSource><SourceFilename relativeToVRT="1">b.tif'
        f"</SourceFilename><SourceBand>{k}</SourceBand></SimpleSource></VRTRasterBand>"
        for k, kind in enumerate(("UInt16", "Float32", "UInt16"), 1)
    )
    place = "<SRS>EPSG:32633</SRS><GeoTransform>500000,40,0,4100000,0,-40</GeoTransform>"
    (vrt := tmp_path / "b.vrt").write_text(
        f'<VRTDataset rasterXSize="64" rasterYSize="64">{place}{sources}</VRTDataset>'
    )
    assert (
        np.abs(tifffile.imread(files.pansharpen(tmp_path / "p.tif", vrt, tmp_path / "out.tif")) - expected).max() <= 1
    )
    with pytest.raises(InputError, match="one of the sources"):
        files.pansharpen(tmp_path / "p.tif", vrt, tmp_path / "b.tif", overwrite=True)
    (tmp_path / "b.tif").unlink()
    with pytest.raises(InputError, match=r"b\.tif"):
        files.pansharpen(tmp_path / "p.tif", vrt, tmp_path / "other.tif")


def test_a_cog_has_overviews_and_the_same_pixels(tmp_path):
    pan, bands = np.tile(PAN, (5, 5)), np.tile(BANDS, (5, 5, 1))
    paths = raster(tmp_path / "p.tif", pan, 10, "GTiff"), raster(tmp_path / "b.tif", bands, 40, "GTiff")
    with rasterio.open(files.pansharpen(*paths, tmp_path / "cog.tif", cog=True)) as result:
        structure = result.tags(ns="IMAGE_STRUCTURE")
        assert (structure["LAYOUT"], structure["COMPRESSION"], result.overviews(1)) == ("COG", "ZSTD", [2, 4])
        plain = tifffile.imread(files.pansharpen(*paths, tmp_path / "plain.tif"))
        np.testing.assert_array_equal(np.moveaxis(result.read(), 0, 2), plain)
    assert not list(tmp_path.glob(".*"))


def test_zstd_serves_plain_tiffs_too(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", BANDS, photometric="rgb")
    with tifffile.TiffFile(files.fuse([path, path], tmp_path / "out.tif", compression="zstd")) as file:
        assert file.pages[0].compression.name == "ZSTD" and np.array_equal(file.asarray(), BANDS)


def test_rpcs_follow_the_crop_to_the_overlap(tmp_path):
    one = [1.0] + [0.0] * 19
    rpcs = RPC(0, 1, 45, 1, one, [0, 0, -1.0] + [0] * 17, 128, 128, 15, 1, one, [0, 1.0] + [0] * 18, 128, 128)
    first, second = geotiff(tmp_path / "a.tif", PAN, rpcs=rpcs), geotiff(tmp_path / "b.tif", PAN, 500_300, 4_099_800)
    with rasterio.open(files.fuse([first, second], tmp_path / "out.tif")) as result:
        assert (result.rpcs.samp_off, result.rpcs.line_off) == pytest.approx((98, 108))


def test_side_files_are_written_and_replaced_with_their_picture(tmp_path):
    odd, output = geotiff(tmp_path / "odd.tif", PAN, crs="+proj=eqearth +datum=WGS84 +lon_0=11"), tmp_path / "out.tif"
    with rasterio.open(files.fuse([odd, odd], output)) as result, rasterio.open(odd) as source:
        assert result.crs == source.crs
    for name in ("out.tif.ovr", "out.tfw", "out.wld", "out.png"):
        (tmp_path / name).write_text("old")
    plain = geotiff(tmp_path / "plain.tif", PAN)
    files.fuse([plain, plain], output, overwrite=True)
    assert sorted(path.name for path in tmp_path.glob("[o.][!d]*")) == ["out.png", "out.tif", "out.wld"]


@pytest.mark.parametrize("left", [179.9, -180.1])
def test_scenes_across_the_180th_meridian_meet_whole(tmp_path, left):
    first = geotiff(tmp_path / "a.tif", PAN, 179.9, -17, 0.001, "EPSG:4326")
    second = geotiff(tmp_path / "b.tif", PAN[:, 20:], left + 0.02, -17, 0.001, "EPSG:4326")
    assert np.abs(tifffile.imread(files.fuse([first, second], tmp_path / "out.tif")) - PAN[:, 20:]).max() < 1
    for size in (80, 150):  # either may give the grid
        metres = geotiff(tmp_path / "c.tif", PAN, 812_000, 8_115_000, size, "EPSG:32760")
        with rasterio.open(files.fuse([second, metres], tmp_path / f"{size}.tif")) as result:
            assert result.width > 200 and np.isfinite(result.read()).mean() > 0.99


def test_files_of_bands_in_another_crs_stay_apart_and_keep_their_gaps_and_tags(tmp_path):
    (left,), (top,) = rasterio.warp.transform("EPSG:32633", "EPSG:32632", [500_000], [4_100_000])
    pan, bands = geotiff(tmp_path / "pan.tif", PAN, left, top, 10, "EPSG:32632"), BANDS.copy()
    bands[20:30, 20:30, 0] = 65535
    paths = [geotiff(tmp_path / f"{k}.tif", bands[..., k], size=40, nodata=0 if k else 65535) for k in range(3)]
    with rasterio.open(paths[2], "r+") as file:
        file.update_tags(1, wavelength="865")
    with rasterio.open(files.pansharpen(pan, paths, tmp_path / "out.tif")) as result:
        found = result.read(masked=True)
        assert result.tags(3)["wavelength"] == "865"
    np.testing.assert_allclose(found.mean(axis=(1, 2)), BANDS.mean(axis=(0, 1)), rtol=0.05)
    assert found.mask[0].sum() > found.mask[1].sum() + 1000


def test_a_sources_world_file_is_not_taken_for_the_outputs(tmp_path):
    source = raster(tmp_path / "a.tiff", PAN, 10, "GTiff", PROFILE="BASELINE", TFW="YES")
    (tmp_path / "a.tif").write_text("old")
    files.fuse([source, source], tmp_path / "a.tif", overwrite=True)
    assert (tmp_path / "a.tfw").exists()


def test_control_points_far_apart_are_refused(tmp_path):
    for name, left in (("a", 0), ("b", 90_000)):
        points = [GroundControlPoint(y, x, left + 10 * x, -10 * y) for y in (0, 256) for x in (0, 256)]
        with rasterio.open(
            tmp_path / f"{name}.tif", "w", "GTiff", 256, 256, 1, "EPSG:32633", dtype="float32", gcps=points
        ) as file:
            file.write(PAN, 1)
    with pytest.raises(InputError, match="control points"):
        files.fuse(tmp_path / "*.tif", tmp_path / "out.tiff")
