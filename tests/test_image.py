"""Cropping, resizing and warping keep pixels, mask, meaning and geometry in step."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import AffineTransformer, GCPTransformer, RPCTransformer
from scenes import geotiff, save, texture

from fuselet import files
from fuselet.image import Geometry, Image, Place, Window
from fuselet.image.arrays import as_image
from fuselet.image.image import Statistics
from fuselet.image.lazy import filtered
from fuselet.image.slight_warps import is_slight, slightly_warped

SHAPE = (60, 80)
TRANSFORM = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
TURN = np.array([[1.02, 0.03, -4], [-0.03, 1.02, 2.5], [0, 0, 1]])
OPERATIONS = {
    "crop": lambda image: image.cropped(Window(7, 50, 11, 70)),
    "enlarge": lambda image: image.resized((150, 240)),
    "shrink": lambda image: image.resized((30, 40)),
    "lazily": lambda image: (
        replace(image, pixels=filtered(np.copy, image.pixels), statistics=Statistics(image.range, False))
        .resized((120, 160))
        .cropped(Window(5, 110, 9, 150))
    ),
    "warp": lambda image: image.warped(TURN, Geometry(), Window(3, 55, 6, 77)),
}


def linear_rpcs():
    def term(index, sign=1):
        return [sign * float(k == index) for k in range(20)]

    return RPC(0, 1, 45, 0.01, term(0), term(2, -1), 30, 30, 10, 0.01, term(0), term(1), 40, 40)


PLACES = {
    "transform": (Place(transform=TRANSFORM), lambda place: AffineTransformer(place.transform)),
    "gcps": (
        Place(gcps=[GroundControlPoint(row, col, *TRANSFORM @ (col, row)) for row in (0, 60) for col in (0, 80)]),
        lambda place: GCPTransformer(place.gcps),
    ),
    "rpcs": (Place(rpcs=linear_rpcs()), lambda place: RPCTransformer(place.rpcs, RPC_PIXEL_ERROR_THRESHOLD=1e-4)),
}


@pytest.mark.parametrize("kind", PLACES)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_pixel_stays_where_gdal_says_it_was(operation, kind):
    place, locator = PLACES[kind]
    result = OPERATIONS[operation](Image(np.dstack(np.indices(SHAPE, np.float32)), geometry=Geometry(place)))
    if (operation, kind) == ("warp", "rpcs"):
        assert result.geometry.place.rpcs is None
        return
    old_row, old_column = result.read(Window(20, 21, 25, 26)).pixels[0, 0].tolist()
    with locator(place) as before, locator(result.geometry.place) as after:
        pixel = np.hypot(*np.subtract(before.xy(0, 0), before.xy(0, 1)))
        assert np.hypot(*np.subtract(after.xy(20, 25), before.xy(old_row, old_column))) < 0.1 * pixel


@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_mask_follows_and_what_it_hides_does_not_leak(operation):
    pixels = np.full((*SHAPE, 1), 5, np.float32)
    pixels[20:30, 30:44] = np.nan
    result = OPERATIONS[operation](as_image(pixels, "source").with_meaning(profile=b"kept"))
    found = result.read(Window.whole(result.shape))
    assert 0.02 < np.mean(found.mask == 0) < 0.15 and result.meaning.profile == b"kept"
    np.testing.assert_allclose(found.pixels[found.mask > 0], 5, atol=0.01)


def test_pixel_sizes_follow_a_resize():
    geometry = Image(np.zeros((*SHAPE, 1)), geometry=Geometry(None, (100, 100), (2, 2), 5)).resized((120, 320)).geometry
    assert (geometry.dpi, geometry.pixel_size, geometry.z_step) == ((400, 200), (0.5, 1), 5)


def test_an_enlarged_infrared_geotiff_covers_the_same_ground(tmp_path):
    sources = [geotiff(tmp_path / "ir.tif", texture((30, 40), 1)), save(tmp_path / "photo.png", texture((120, 160)))]
    output = files.fuse(sources, tmp_path / "out.tif", preset="thermal")
    with rasterio.open(sources[0]) as source, rasterio.open(output) as result:
        assert result.shape == (120, 160) and tuple(result.bounds) == pytest.approx(tuple(source.bounds))


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint16", 1), ("float32", 4)])
@pytest.mark.parametrize("seed", range(6))
def test_slight_warps_are_opencvs(dtype, channels, seed):
    rng = np.random.default_rng(seed)
    pixels = np.atleast_3d(texture((150, 260), channels, seed)).astype(dtype)
    warp = np.eye(3) + rng.uniform(-1, 1, (3, 3)) * [(0.03, 0.03, 20), (0.03, 0.03, 20), (1e-5, 1e-5, 0)] * (seed > 0)
    assert is_slight(pixels, warp, (140, 250))
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(pixels, warp, (250, 140), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    errors = np.abs(slightly_warped(pixels, warp, (140, 250)) - np.atleast_3d(expected).astype(float))
    assert errors.max() <= 2 and errors.mean() < 0.15
