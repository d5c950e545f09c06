"""ImageJ and OME stacks, and stacks in many files. tifffile writes the inputs and reads the results."""

import pickle
import subprocess
import sys
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
import tifffile
from PIL import ImageCms
from scenes import focus_pair, save, texture

import fuselet
from fuselet import InputError, files
from fuselet.files.listing import open_sources
from fuselet.formats import ome
from fuselet.image import Window

COLOUR = texture((48, 64))
GREY = COLOUR[..., 0].astype(np.uint16) * 16
RAMP = np.outer([0, 1, 0], np.arange(256)).astype(np.uint8)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set").mkdir()


def imagej(name="in.tif", pixels=GREY, axes="YX", options=None, **header):
    """Two equal slices, which stack to the same again."""
    tifffile.imwrite(
        name, np.array([pixels] * 2), imagej=True, metadata={"axes": "Z" + axes, **header}, **options or {}
    )
    return name


def stacked(source="in.tif", **options):
    with tifffile.TiffFile(files.stack(source, "out.tif", align=False, overwrite=True, **options)) as file:
        header = fromstring(file.ome_metadata).find(".//{*}Pixels") if file.is_ome else file.imagej_metadata
        return file.asarray(), header, file.series[0].axes


def marks(source):
    """Each frame's position, time point and the value of each channel."""
    return [
        (own.geometry.position, own.geometry.time, own.pixels.decode().pixels[0, 0].tolist())
        for own in open_sources(source)
    ]


def flat(value, shape=(8, 8)):
    return np.full(shape, value, np.uint16)


@pytest.mark.parametrize(
    ("header", "size", "step"),
    [
        ({"unit": "\\u00C5", "spacing": 5000}, (5e-5, 2.5e-5), 0.5),
        ({"unit": "\\u212B"}, (5e-5, 2.5e-5), None),
        ({"unit": "\\u00B5m", "spacing": -2}, (0.5, 0.25), 2),
        ({"unit": "Microns", "yunit": "mm", "zunit": "nanometres", "spacing": 300}, (0.5, 250), 0.3),
        ({"unit": "nm", "zunit": "\\u03BCm"}, (5e-4, 2.5e-4), 1),
        ({"unit": "inches", "spacing": "NaN"}, (12700, 6350), None),
        ({"unit": "pixel", "spacing": 3}, (0.5, 0.25), None),
        ({"unit": "pixel", "zunit": "um", "spacing": 3}, (0.5, 0.25), 3),
    ],
)
def test_imagejs_units_are_understood_and_kept(header, size, step):
    stacked(imagej(options={"resolution": (2, 4)}, **header))
    for name in ("in.tif", "out.tif"):
        found = open_sources(name)[0].geometry
        assert (found.pixel_size, found.z_step) == (pytest.approx(size, rel=1e-5), pytest.approx(step))
        assert found.size_unit == ("pixel" if header["unit"] == "pixel" else "")


@pytest.mark.parametrize("compression", ["none", "deflate"])
def test_a_time_lapse_keeps_its_timing_and_order(compression):
    pixels = np.array([[GREY, GREY // 2], [GREY // 3, GREY // 4], [GREY // 5, GREY // 6]])
    header = {"axes": "TZCYX", "finterval": 2.5, "tunit": "min", "fps": 7}
    tifffile.imwrite("in.tif", np.stack([pixels] * 2, 1), imagej=True, metadata=header)
    result, header, axes = stacked(compression=compression, depth_map="depth.tif")
    np.testing.assert_array_equal(result, pixels)
    assert (axes, header["finterval"], header["tunit"], header["fps"]) == ("TCYX", 2.5, "min", 7)
    assert open_sources("depth.tif")[0].pixels.shape == (48, 64, 1)


def test_time_points_of_one_slice_are_frames_unless_other_files_add_slices():
    for z in range(2):
        pixels = np.array([flat(z), flat(10 + z)])
        tifffile.imwrite(f"set/{z}.tif", pixels, imagej=True, metadata={"axes": "TYX", "finterval": 3})
    assert marks("set/0.tif") == [(0, 0, [0]), (0, 0, [10])]
    assert "finterval" not in stacked("set/0.tif")[1]
    assert sorted(marks("set")) == [(0, 0, [0]), (0, 0, [1]), (0, 1, [10]), (0, 1, [11])]


def test_the_origin_follows_a_crop():
    assert open_sources(imagej(xorigin=10, yorigin=20))[0].geometry.resampled(
        np.array([[1, 0, 3], [0, 1, 4], [0, 0, 1.0]])
    ).origin == pytest.approx((7, 16))
    assert stacked()[1]["xorigin"] == 10


@pytest.mark.parametrize("depth", [None, 8, 32])
def test_calibrated_values_and_their_display_range_stay_the_same(depth):
    imagej(pixels=GREY * 16, cf=0, c0=-32768, c1=0.5, vunit="\\u00B0C\\u000Ax", min=1000, max=60000)
    result, header, _ = stacked(depth=depth)
    values = header["c0"] + header["c1"] * np.array([*result.ravel(), header["min"], header["max"]], float)
    truth = -32768 + 0.5 * np.array([*(GREY * 16).ravel(), 1000, 60000])
    np.testing.assert_allclose(values, truth, atol=65 if depth == 8 else 0.01)
    assert (header["cf"], header["vunit"]) == (0, "\\u00B0C\\u000Ax")
    assert depth != 32 or (header["c0"], header["c1"]) == (0, 1)


def test_a_calibration_curve_is_kept_only_in_its_own_depth():
    assert stacked(imagej(cf=4, c0=2, c1=0.001, vunit="OD"))[1]["c1"] == 0.001
    with pytest.raises(InputError, match=r"in\.tif is calibrated by a curve"):
        stacked(depth=8)


@pytest.mark.parametrize(
    ("one", "other"), [({}, {"cf": 0, "c0": 5, "c1": 1}), ({"cf": 4, "c0": 1, "c1": 2}, {"cf": 4, "c0": 2, "c1": 1})]
)
@pytest.mark.parametrize("job", [files.fuse, files.stack])
def test_different_calibrations_are_not_mixed(job, one, other):
    with pytest.raises(InputError, match="different scales"):
        job([imagej("a.tif", **one), imagej("b.tif", **other)], "out.tif")


def test_a_preset_drops_the_calibration():
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(name, GREY, imagej=True, metadata={"cf": 0, "c0": 5, "c1": 2, "min": 0, "max": 9})
    with tifffile.TiffFile(files.fuse(["a.tif", "b.tif"], "out.tif", preset="medical")) as file:
        assert not {"cf", "max"} & set(file.imagej_metadata)


def test_tables_are_kept_and_ranges_follow_the_depth():
    imagej(
        pixels=[GREY * 16] * 2, axes="CYX", mode="composite", LUTs=[RAMP, RAMP[[1, 0, 2]]], Ranges=(0, 514, 257, 2570)
    )
    _, header, _ = stacked(depth=8)
    assert (header["mode"], header["Ranges"]) == ("composite", pytest.approx((0, 2, 1, 10)))
    assert "cf" not in header
    np.testing.assert_array_equal(header["LUTs"], [RAMP, RAMP[[1, 0, 2]]])


@pytest.mark.parametrize("depth", [8, 16, 32])
def test_a_lone_channel_keeps_its_table(depth):
    stacked(imagej(pixels=COLOUR[..., 0], options={"colormap": RAMP.astype(np.uint16) * 256}), depth=depth)
    with tifffile.TiffFile("out.tif") as file:
        np.testing.assert_array_equal(file.pages[0].colormap >> 8, RAMP)


def test_indexed_colour_is_stacked_as_colour():
    table = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16)
    result, _, _ = stacked(imagej(pixels=COLOUR[..., 0], options={"colormap": table * 256}))
    np.testing.assert_array_equal(result, table.T[COLOUR[..., 0]])


@pytest.mark.parametrize(("depth", "gain"), [(16, 257), (32, 1 / 255)])
def test_colour_that_imagej_cannot_hold_is_written_as_ome(depth, gain):
    imagej(pixels=COLOUR, axes="YXS", options={"resolution": (4, 4)}, unit="um", finterval=3, tunit="msec")
    result, header, axes = stacked(depth=depth)
    np.testing.assert_allclose(result, COLOUR * float(gain), rtol=1e-4)
    assert (axes, header.get("PhysicalSizeX"), header.get("TimeIncrementUnit")) == ("YXS", "0.25", "ms")


def test_ome_keeps_its_measures_and_channels():
    channels = {"Name": ["007", 'Cy5 µ "<&>{0}'], "Color": [-1, 65535], "EmissionWavelength": [461.0, 670.0]}
    sizes = {"PhysicalSizeX": 2500, "PhysicalSizeXUnit": "Å", "PhysicalSizeY": 0.5, "PhysicalSizeZ": 0.002}
    header = {"PhysicalSizeZUnit": "mm", "TimeIncrement": 5, "TimeIncrementUnit": "min", "SignificantBits": 12}
    metadata = {"axes": "TCZYX", "Channel": channels, **sizes, **header}
    tifffile.imwrite("in.tif", np.broadcast_to(GREY, (2, 2, 2, 48, 64)), ome=True, metadata=metadata)
    _, found, axes = stacked()
    assert [float(found.get(f"PhysicalSize{axis}")) for axis in "XYZ"] == pytest.approx([0.25, 0.5, 2])
    assert [found.get(key) for key in list(header)[1:]] == ["5.0", "min", "12"]
    for key, values in channels.items():
        assert [own.get(key) for own in found.findall("{*}Channel")] == list(map(str, values))
    assert axes == "TCYX"
    assert stacked(depth=8)[1].get("SignificantBits") is None


@pytest.mark.parametrize("axes", ["TZC", "TCZ", "ZTC", "ZCT", "CTZ", "CZT"])
def test_ome_in_any_dimension_order(axes):
    values = np.arange(12, dtype=np.uint16).reshape(2, 3, 2)
    pixels = values.transpose(["TZC".index(axis) for axis in axes])[..., None, None] + flat(0)
    tifffile.imwrite("in.tif", pixels, ome=True, photometric="minisblack", metadata={"axes": axes + "YX"})
    assert marks("in.tif") == [(0, t, values[t, z].tolist()) for t, z in product(range(2), range(3))]


def test_slices_that_tifffile_stored_as_colours_are_slices():
    pixels = np.array([flat(z) for z in range(4)])
    tifffile.imwrite("in.tif", pixels, photometric="rgb", planarconfig="separate", metadata={"axes": "ZYX"})
    assert marks("in.tif") == [(0, 0, [z]) for z in range(4)]


def test_tiles_folded_into_another_axis_are_positions():
    pixels = np.arange(4, dtype=np.uint16).reshape(2, 2, 1, 1) + flat(0)
    tifffile.imwrite("in.tif", pixels, ome=True, metadata={"axes": "RZYX"})
    assert marks("in.tif") == [(0, 0, [0]), (0, 0, [1]), (1, 0, [2]), (1, 0, [3])]


@pytest.mark.parametrize("colours", [1, 3])
def test_ome_alpha_is_a_mask(colours):
    pixels = np.array([np.dstack([COLOUR[..., :colours], np.full((48, 64), 255, np.uint8)])] * 2)
    pixels[0, :20], pixels[1, :8] = 0, 0
    options = {"photometric": "rgb" if colours == 3 else "minisblack", "extrasamples": [2], "planarconfig": "contig"}
    tifffile.imwrite("in.tif", pixels, ome=True, metadata={"axes": "ZYXS", "Channel": {"Name": "BF"}}, **options)
    result, header, _ = stacked()
    np.testing.assert_array_equal(result[8:], pixels[1, 8:])
    assert not result[:8, :, -1].any()
    assert header.find("{*}Channel").get("Name") == "BF"


@pytest.mark.parametrize(
    ("axes", "pixels", "options"),
    [
        ("YXS", COLOUR, {"compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)}),
        ("SYX", np.moveaxis(COLOUR, 2, 0), {"planarconfig": "separate"}),
        ("CYXS", np.array([COLOUR, COLOUR[::-1]]), {}),
    ],
)
def test_ome_colour_stays_colour(axes, pixels, options):
    metadata = {"axes": "Z" + axes}
    tifffile.imwrite("in.tif", np.array([pixels] * 2), ome=True, photometric="rgb", metadata=metadata, **options)
    result, _, found = stacked()
    assert found == axes.replace("SYX", "YXS")
    assert np.abs(result - (COLOUR if axes == "SYX" else pixels).astype(int)).mean() < 1


def test_positions_of_any_size_are_told_from_pyramids_and_thumbnails():
    with tifffile.TiffWriter("in.tif", ome=True) as file:
        file.write(flat(9, (4, 4)), metadata={"Name": "label"})
        file.write(flat(1, (2, 16, 16)), subifds=1, metadata={"axes": "ZYX", "PhysicalSizeX": 1})
        file.write(flat(9, (2, 8, 8)), subfiletype=1)
        file.write(flat(9, (2, 8, 8)), metadata={"axes": "ZYX", "PhysicalSizeX": 2})
        file.write(flat(2, (2, 8, 8)), metadata={"axes": "ZYX", "PhysicalSizeX": 1})
    assert marks("in.tif") == [(0, 0, [1])] * 2 + [(1, 0, [2])] * 2


def ome_set(slices=3, companion=False):
    """A file for each slice of two channels."""
    planes = list(product(range(slices), range(2)))
    data = "".join(
        f'<TiffData FirstZ="{z}" FirstC="{c}" PlaneCount="1"><UUID FileName="{z}-{c}.tif">urn:{z}-{c}</UUID></TiffData>'
        for z, c in planes
    )
    start = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:{}">'
    body = (
        f'<Image><Pixels DimensionOrder="XYZCT" SizeX="8" SizeY="8" SizeZ="{slices}" SizeC="2" SizeT="1">{data}'
        "</Pixels></Image></OME>"
    )
    if companion:
        Path("set/all.companion.ome").write_text(start.format("all") + body)
        body = '<BinaryOnly MetadataFile="all.companion.ome" UUID="urn:all"/></OME>'
    for z, c in planes:
        tifffile.imwrite(
            f"set/{z}-{c}.tif", flat(10 * z + c), metadata=None, description=start.format(f"{z}-{c}") + body
        )


@pytest.mark.parametrize("companion", [False, True])
def test_an_ome_set_is_read_once_whichever_files_are_named(tmp_path, companion):
    ome_set(companion=companion)
    for source in ("set", "set/1-1.tif", ["set/2-0.tif", tmp_path / "set/0-1.tif"]):
        assert marks(source) == [(0, 0, [10 * z, 10 * z + 1]) for z in range(3)]
    (tmp_path / "set" / (name := "all.companion.ome" if companion else "2-1.tif")).unlink()
    with pytest.raises(InputError, match=f"{name} is missing"):
        marks("set")


def test_an_ome_set_is_parsed_once_and_each_file_opened_once(monkeypatch):
    ome_set(20)
    calls = []
    for module, name in ((ome, "fromstring"), (tifffile, "TiffFile")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real: calls.append(real) or real(*given))
    assert len(open_sources("set")) == 20
    assert len(calls) == 41


def test_a_renamed_ome_file_is_still_read(tmp_path):
    ome_set(1)
    (tmp_path / "set/0-1.tif").rename("set/new.tif")
    assert marks("set/new.tif") == [(0, 0, [0, 1])]


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "byteorder": ">", "truncate": True},
        {"imagej": True, "compression": "zlib", "rowsperstrip": 7},
        {"ome": True},
        {"ome": True, "tile": (16, 16), "compression": "zlib"},
    ],
)
def test_windows_match_the_whole(options):
    pixels = np.array([[GREY, GREY + 1], [GREY + 2, GREY + 3]])
    tifffile.imwrite("in.tif", pixels, metadata={"axes": "ZCYX"}, **options)
    stored, truth = pickle.loads(pickle.dumps(open_sources("in.tif")[1].pixels)), np.moveaxis(pixels[1], 0, 2)
    np.testing.assert_array_equal(stored.decode().pixels, truth)
    np.testing.assert_array_equal(stored.decode_window(Window(5, 40, 9, 33)).pixels, truth[5:40, 9:33])


@pytest.mark.parametrize(
    "pattern",
    [
        "img_channel{c:03}_position{p:03}_time{t:09}_z{z:03}.tif",
        "img_{t:09}_{dye}_{z:03}.tif",
        "Series{p:03}_t{t}_z{z:02}_ch{c:02}.tif",
        "Snap-12_s{p}t{t}z{z}c{c}_ORG.tif",
        "cells_t{t:03}_z{z:03}_c{c:03}.png",
        "C{c}-cells{z:04}.tif",
        "r01c0{p}f01p{z:02}-ch{c}sk{t}fk1fl1.tiff",
        "plate_B0{p}_w{c}{dye}_z{z}.tif",
        "{dye}_z-{z}.tif",
        "{dye} {z}.tif",
        "{z}{c}0942_z{z}_c{c}.tif",
    ],
)
def test_files_named_for_their_planes_are_assembled(pattern):
    positions, times = (range(2 if f"{{{axis}" in pattern else 1) for axis in "pt")
    for p, t, z, c in product(positions, times, (2, 9, 10), range(2)):
        name = pattern.format(p=p + 1, t=t, z=z, c=c + 1, dye=("DAPI", "GFP")[c])
        save(Path(f"set/{name}"), flat(1000 * p + 100 * t + 2 * z + c))
    assert marks("set") == [
        (p, t, [1000 * p + 100 * t + 2 * z + c for c in range(2)]) for p, t, z in product(positions, times, (2, 9, 10))
    ]


def test_imagejs_split_channels_are_joined_with_their_tables():
    for c, table in enumerate((RAMP, RAMP[[1, 0, 2]]), 1):
        imagej(f"set/C{c}-a.tif", GREY // c, options={"colormap": table.astype(np.uint16) * 256}, min=0, max=c)
    result, header, _ = stacked("set")
    np.testing.assert_array_equal(result, [GREY, GREY // 2])
    np.testing.assert_array_equal(header["LUTs"], [RAMP, RAMP[[1, 0, 2]]])
    assert header["Ranges"] == (0, 1, 0, 2)


def test_named_time_points_and_channels_reach_the_result():
    for t, z, dye in product(range(2), range(2), ("DAPI", "GFP")):
        tifffile.imwrite(f"set/img_{t:09}_{dye}_{z:03}.tif", GREY, description="Notes")
    _, header, axes = stacked("set")
    assert (axes, header["Labels"]) == ("TCYX", ["DAPI", "GFP"] * 2)


@pytest.mark.parametrize(
    "names",
    [
        "a_c1.tif a_c2.tif",
        "a_z1_c1.tif a_z1_c2.tif",
        "DAPI.tif GFP.tif brightfield.tif",
        "IMG_0001.tif IMG_0002.tif IMG_0003.tif",
        "DSC_c1_001.jpg DSC_c1_002.jpg DSC_c2_001.jpg DSC_c2_002.jpg",
        "Z6_0001.tif Z6_0002.tif Z7_0001.tif Z7_0002.tif",
        "pos1_t1.tif pos2_t1.tif pos1_t2.tif pos2_t2.tif",
        "a_z2_t1200.tif a_z1_t1201.tif a_z3_t1202.tif",
        "3c4f-c12a.tif 77c1-90ab.tif c9e0-1c22.tif",
        "a_c1.tif a_c1.tif a_c2.tif",
    ],
)
def test_other_names_are_left_as_they_are(names):
    for name in names.split():
        save(Path(name), COLOUR if name.endswith("jpg") else GREY)
    found = open_sources(names.split())
    assert [(own.name, own.geometry.time, own.geometry.position) for own in found] == [(n, 0, 0) for n in names.split()]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("z1_c1 z1_c2 z2_c1 z3_c1 z3_c2", "z2_c1.tif lacks the channel"),
        ("z1_ch0 z1_ch1 z1 z2_ch0 z2_ch1 z2", "z1.tif does not have both slice and channel"),
        ("nuclei_z1 nuclei_z2 actin_z1 actin_z2", "may be two channels or two positions"),
    ],
)
def test_an_incomplete_or_ambiguous_set_is_refused(names, cause):
    for name in names.split():
        save(Path(f"set/{name}.tif"), GREY)
    with pytest.raises(InputError, match=cause):
        open_sources("set")


def test_a_folder_of_photos_does_not_load_tifffile():
    for name in ("a", "b"):
        save(Path(f"set/{name}.jpg"), COLOUR)
    code = "import sys, fuselet.files.listing as l; l.open_sources('set'); sys.exit('tifffile' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_colour_stack_keeps_its_profile():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tifffile.imwrite("in.tif", np.array([COLOUR] * 2), ome=True, iccprofile=profile, metadata={"axes": "ZYXS"})
    np.testing.assert_array_equal(stacked()[0], COLOUR)
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].iccprofile == profile


def test_each_stage_position_gets_a_file_of_its_own_and_they_are_never_mixed(tmp_path):
    stacks = [np.array(focus_pair(shape, 1, seed)[:2]) for seed, shape in enumerate([(64, 80), (48, 80)])]
    with tifffile.TiffWriter(path := tmp_path / "wells.ome.tif") as file:
        for frames in stacks:
            file.write(frames, metadata={"axes": "ZYX"})
    for job in (files.stack, files.fuse):
        with pytest.raises(InputError, match=r"wells\.ome\.tif has 2 stage positions"):
            job(path, tmp_path / "out.tif")
    files.stack(path, tmp_path / "out", each=True, align=False)
    for number, frames in enumerate(stacks, 1):
        found = tifffile.imread(tmp_path / f"out/wells_position{number}.tif")
        np.testing.assert_array_equal(found, fuselet.stack(frames, align=False))


def test_no_channels_file_is_ever_overwritten(tmp_path):
    for z, c in np.ndindex(2, 2):
        tifffile.imwrite(tmp_path / f"a_z{z}_c{c}.tif", texture((32, 32), 1, c))
    with pytest.raises(InputError, match="never overwritten"):
        files.stack(tmp_path, tmp_path / "a_z1_c1.tif", align=False, overwrite=True)
