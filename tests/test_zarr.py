import json

import numpy as np
import pytest
import tifffile
import zarr
from scenes import slanted, texture

import fuselet
from fuselet import InputError, files

PLANES = np.moveaxis(np.uint16(slanted(texture((120, 160)))), 3, 0)[:2] * 16  # channels, slices, rows, columns


def ome_store(path, values, version):
    axes = [{"name": "c", "type": "channel"}, *({"name": own, "type": "space", "unit": "nanometer"} for own in "zyx")]
    level = {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [1, 2000, 250, 125]}]}
    level["coordinateTransformations"].append({"type": "translation", "translation": [0, 0, 5000, -7000]})
    channels = [{"label": "DAPI", "color": "0000FF"}, {"label": "<actin>", "color": "FF8000"}]
    ome = {"multiscales": [{"axes": axes, "datasets": [level]}], "omero": {"channels": channels}}
    group = zarr.create_group(path, zarr_format=version, attributes={"ome": ome} if version == 3 else ome)
    group.create_array("s0", data=values, chunks=(1, 1, 50, 64))
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_a_stack_keeps_its_scale_and_channels(tmp_path, version):
    source = ome_store(tmp_path / "in.ome.zarr", PLANES, version)
    files.stack(source, tmp_path / "out.zarr", align=False, depth_map=tmp_path / "depth.zarr")
    expected = fuselet.stack_in_full(np.moveaxis(PLANES, 0, 3), align=False)
    result = zarr.open(tmp_path / "out.zarr", mode="r")
    np.testing.assert_array_equal(result["0"], np.moveaxis(expected.image, 2, 0))
    np.testing.assert_allclose(zarr.open(tmp_path / "depth.zarr/0"), 2 * expected.depth)
    (described,) = result.attrs["multiscales"]
    assert described["datasets"][0]["coordinateTransformations"][0]["scale"] == pytest.approx([1, 0.25, 0.125])
    assert described["datasets"][0]["coordinateTransformations"][1]["translation"] == pytest.approx([0, 5, -7])
    assert [(own["label"], own["color"]) for own in result.attrs["omero"]["channels"]] == [
        ("DAPI", "0000FF"),
        ("<actin>", "FF8000"),
    ]
    with tifffile.TiffFile(files.stack(source, tmp_path / "out.tif", align=False)) as file:
        assert 'PhysicalSizeX="0.125"' in file.ome_metadata and 'Name="DAPI"' in file.ome_metadata


def test_a_pyramid_is_written_by_chunk_and_comes_back_as_it_went(tmp_path, monkeypatch):
    picture = texture((1301, 2500))
    zarr.create_array(source := tmp_path / "in.zarr", data=picture, chunks=(300, 300, 3))
    monkeypatch.setattr("fuselet.files.planning.footprint", lambda *given: 0 if given[4] else 2**60)
    result = zarr.open(files.fuse([source, source], tmp_path / "out.zarr"), mode="r")
    assert [result[level].shape[1:] for level in "012"] == [(1301, 2500), (650, 1250), (325, 625)]
    means = picture[:1300].reshape(325, 4, 625, 4, 3).mean(axis=(1, 3))
    assert np.abs(np.moveaxis(result["2"][:], 0, 2) - means).max() <= 1
    np.testing.assert_array_equal(
        tifffile.imread(files.fuse([tmp_path / "out.zarr"] * 2, tmp_path / "back.tif")), picture
    )


def test_an_unfinished_store_is_no_picture_and_costs_nothing_old(tmp_path, monkeypatch):
    source, output = ome_store(tmp_path / "in.zarr", PLANES, 2), tmp_path / "out.zarr"
    before = zarr.open(files.stack(source, output), mode="r")["0"][:]

    def fail(*_):
        (hidden,) = tmp_path.glob(".*")
        assert not (hidden / ".zattrs").exists() or "multiscales" not in json.loads((hidden / ".zattrs").read_text())
        raise KeyboardInterrupt

    monkeypatch.setattr("fuselet.formats.zarr_writing._store", fail)
    with pytest.raises(KeyboardInterrupt):
        files.stack(source, output, overwrite=True)
    np.testing.assert_array_equal(zarr.open(output, mode="r")["0"], before)
    assert not list(tmp_path.glob(".*"))


def test_what_is_no_picture_or_must_not_go_is_named(tmp_path):
    source = ome_store(tmp_path / "in.zarr", PLANES, 3)
    zarr.create_group(tmp_path / "plate.zarr")
    (tmp_path / "mine.zarr").mkdir()
    for given, name, message in [
        (tmp_path / "plate.zarr", "out.zarr", "without a picture"),
        (source, "in.zarr", "one of the sources"),
        (source, "mine.zarr", "of another kind"),
    ]:
        with pytest.raises(InputError, match=message):
            files.stack(given, tmp_path / name, overwrite=True)
    (source / "s0/c/1/3/1/1").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"in\.zarr is truncated or damaged"):
        files.stack(source, tmp_path / "out.zarr")
