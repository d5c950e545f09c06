import cv2
import numpy as np
import pytest
import rasterio
import rasterio.warp
from scenes import blur, geotiff, psnr, texture

import fuselet
from fuselet import InputError, files

DETAIL = texture((240, 360), 1).astype(np.float32)
# Bands that follow the pan band at different strengths, one of them inversely, each with slow changes of its own.
TRUTH = np.dstack(
    [
        2000 + gain * DETAIL + 3 * blur(texture((240, 360), 1, k + 1).astype(np.float32), 9)
        for k, gain in enumerate((8, 5, 2, -3, 0))
    ]
)


def reduced(image, ratio):
    return cv2.resize(image, None, fx=1 / ratio, fy=1 / ratio, interpolation=cv2.INTER_AREA)


def bands_at(ratio):
    return np.dstack([reduced(TRUTH[..., band], ratio) for band in range(5)])


@pytest.mark.parametrize("ratio", [1.5, 2, 3, 4, 6])
def test_any_ratio_restores_the_detail_and_keeps_the_radiometry(ratio):
    bands = np.rint(bands_at(ratio)).astype(np.uint16)
    sharp = fuselet.pansharpen(DETAIL.astype(np.uint8), bands)
    enlarged = np.dstack([cv2.resize(bands[..., band], (360, 240), interpolation=cv2.INTER_CUBIC) for band in range(5)])
    assert sharp.dtype == np.uint16 and psnr(sharp, TRUTH) > psnr(enlarged, TRUTH) + 8
    np.testing.assert_allclose(sharp.mean(axis=(0, 1)), bands.mean(axis=(0, 1)), atol=0.5)


@pytest.mark.parametrize("shape", [(1, 1), (3, 17)])
def test_tiny_and_flat_pictures_work(shape):
    sharp = fuselet.pansharpen(np.zeros((2 * shape[0], 2 * shape[1])), np.full(shape, 7.0))
    np.testing.assert_array_equal(sharp, np.full((2 * shape[0], 2 * shape[1]), 7.0))


def test_swapped_or_unrelated_inputs_are_explained():
    for pan, bands, message in [
        (bands_at(2), DETAIL, "comes first"),
        (DETAIL[::2, ::2], TRUTH, "coarser"),
        (DETAIL[:100], bands_at(2), "same ground"),
    ]:
        with pytest.raises(InputError, match=message):
            fuselet.pansharpen(pan, bands)


def test_geotiffs_are_placed_by_their_transforms(cli, tmp_path):
    bands = bands_at(4)
    bands[20:24, 30:34] = -9999
    (
        geotiff(tmp_path / "pan.tif", DETAIL[3:, 5:], 500_050, 4_099_970),
        geotiff(tmp_path / "bands.tif", bands, size=40, nodata=-9999),
    )
    assert cli("pansharpen", "pan.tif", "bands.tif", "-o", "sharp.tif").returncode == 0
    with rasterio.open(tmp_path / "sharp.tif") as result:
        assert (
            tuple(result.transform[:6]) == (10, 0, 500_050, 0, -10, 4_099_970) and result.descriptions[4] == "band <5>"
        )
        pixels = np.moveaxis(result.read(), 0, 2)
    missing = (pixels == -9999).all(axis=2)
    assert missing[77:93, 115:131].all() and missing.sum() == 256
    assert np.abs(pixels - TRUTH[3:, 5:])[~missing].mean() < 8
    with pytest.raises(InputError, match="does not overlap"):
        files.pansharpen(geotiff(tmp_path / "far.tif", DETAIL, 900_000), tmp_path / "bands.tif", tmp_path / "out.tif")


def test_bands_in_another_crs_keep_their_own_gaps_by_window_too(tmp_path, monkeypatch):
    bands = np.rint(bands_at(2)).astype(np.int16)
    bands[40:60, 50:90, 1] = -9999
    pan = geotiff(tmp_path / "pan.tif", np.tile(DETAIL, (5, 4)).astype(np.uint8))
    (left,), (top,) = rasterio.warp.transform("EPSG:32633", "EPSG:32632", [500_000], [4_100_000])
    coarse = geotiff(tmp_path / "bands.tif", np.tile(bands, (5, 4, 1)), left, top, 20, "EPSG:32632", nodata=-9999)
    results = []
    for name in ("whole", "windows"):
        with rasterio.open(files.pansharpen(pan, coarse, tmp_path / f"{name}.tif")) as result:
            results.append(result.read(masked=True))
        monkeypatch.setattr("fuselet.files.planning.footprint", lambda *given: 0 if given[4] else 2**60)
    assert results[0].min() > 0 and results[0].mask[1].sum() > results[0].mask[0].sum()
    assert np.abs(results[0] - results[1]).max() <= 1


@pytest.mark.parametrize("depth", [8, 32])
def test_another_depth_stands_for_the_same_reflectance(tmp_path, depth):
    bands = np.rint(8 * bands_at(2)).astype(np.uint16)
    pan, coarse = geotiff(tmp_path / "pan.tif", DETAIL), geotiff(tmp_path / "bands.tif", bands, size=20)
    with rasterio.open(coarse, "r+") as dataset:
        dataset.scales = [2e-5] * 5
    with rasterio.open(files.pansharpen(pan, coarse, tmp_path / "out.tif", depth=depth)) as result:
        assert result.read().mean() * result.scales[0] == pytest.approx(2e-5 * bands.mean(), rel=0.005)
