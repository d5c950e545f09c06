"""Awkward files, and the formats' own test files, that are not ours to ship."""

import json
import re

import numpy as np
import OpenImageIO as oiio
import pydicom
import pytest
import rasterio
import scenes
import tifffile
from scenes import SHARED

from fuselet import InputError, files

LISTING = SHARED / "files/cases/cases.json"
CASES = json.loads(LISTING.read_text(encoding="utf-8"))["cases"] if LISTING.exists() else {}
PUBLIC = [path for path in sorted(SHARED.glob("files/public/*/*")) if not path.name.startswith("LICENSE")]

JOBS = {"fuse": files.fuse, "stack": files.stack}


def run(job, name, output):
    return JOBS[job]([LISTING.parent / name / file for file in CASES[name]["inputs"]], output)


def pixels_of(path):
    with tifffile.TiffFile(path) as file:
        pixels = file.asarray()
        return np.moveaxis(pixels, 0, 2) if file.series[0].axes.startswith("C") else np.atleast_3d(pixels)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("name", CASES)
def test_each_case_has_its_outcome(name, job, tmp_path):
    case, output = CASES[name], tmp_path / "out.tif"
    if case["expect"] == "refuse":
        with pytest.raises(InputError) as refusal:
            run(job, name, output)
        assert all(re.search(words, str(refusal.value), re.IGNORECASE) for words in case["message_names"])
        assert not list(tmp_path.iterdir())
        return
    found, keep = pixels_of(run(job, name, output)), case["keep"]
    assert found.dtype == keep["dtype"] and found.shape[2] == keep.get("bands", found.shape[2])
    valid = np.isfinite(found).all(axis=2) & (found != keep.get("nodata")).all(axis=2)
    _, bottom, _, right = keep.get("nan_only_in") or keep.get("nodata_only_in") or (0, 0, 0, 0)
    assert valid[bottom:].all() and valid[:, right:].all() and not valid[:bottom, :right].any()
    if "alpha" in keep:
        found, valid = found[..., :-1], found[..., -1] > 0
    check_metadata(output, keep, LISTING.parent / name / case["inputs"][0])
    if twin := case.get("clean"):
        clean = (
            pixels_of(run(job, twin, tmp_path / "clean.tif"))
            if twin in CASES
            else np.atleast_3d(scenes.load(LISTING.parent / name / twin))
        )
        units = case.get("units") or {"gain": np.iinfo(found.dtype).max, "offset": 0}
        error = np.abs(
            (found[..., :3].astype(float) - units["offset"]) / units["gain"] - clean / np.iinfo(clean.dtype).max
        )
        assert error[valid].mean() <= case["tolerance"]


def check_metadata(output, keep, source):
    spec = oiio.ImageBuf(str(output)).spec()
    assert spec.get("Orientation", 1) == 1
    if "icc" in keep:
        np.testing.assert_array_equal(spec["ICCProfile"], oiio.ImageBuf(str(source)).spec()["ICCProfile"])
        assert {name: spec.get(name) or spec.get(f"Exif:{name}") for name in keep["exif"]} == keep["exif"]
        assert keep["xmp"].encode() in output.read_bytes() and spec["XResolution"] == keep["dpi"]
    if "pixel_size_um" in keep:
        with tifffile.TiffFile(output) as file:
            assert file.pages.first.resolution[0] == (1e4 if file.is_ome else 1) / keep["pixel_size_um"]
    if "geo" in keep:
        with rasterio.open(output) as dataset:
            assert {"crs": str(dataset.crs), "transform": list(dataset.transform[:6])} == keep["geo"]
            assert dataset.nodata == keep.get("nodata")


@pytest.mark.parametrize("path", PUBLIC, ids=lambda path: path.name)
def test_a_public_file_fused_with_itself_is_unchanged(path, tmp_path):
    found = pixels_of(files.fuse([path, path], tmp_path / "out.tif"))
    if path.suffix == ".dcm":
        dataset = pydicom.dcmread(path)
        expected = dataset.pixel_array * dataset.get("RescaleSlope", 1) + dataset.get("RescaleIntercept", 0)
    elif "10bps" in path.name:
        expected = np.moveaxis(tifffile.imread(path), 0, 2)
        found = found >> 6
    elif "zstd" in path.name:
        expected = tifffile.imread(path)
    else:
        hints = oiio.ImageSpec()
        hints["oiio:UnassociatedAlpha"] = 1
        expected = oiio.ImageInput.open(str(path), hints).read_image("unknown")
    if path.name == "minisblack-2c-8b-alpha.tiff":  # premultiplied, and we write straight alpha
        found[..., 0] = np.rint(found[..., 0] * (found[..., 1] / 255))
    np.testing.assert_array_equal(found, np.atleast_3d(expected))
