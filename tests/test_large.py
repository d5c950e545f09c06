"""Files read by window, Dask arrays, and a real cluster."""

import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from PIL import Image
from scenes import difference, focus_pair, geotiff, load, noisy, save, shifted, texture

import fuselet
from fuselet import InputError, files
from fuselet.files import planning
from fuselet.formats import blocks, stills
from fuselet.formats.reading import open_images
from fuselet.fusion import job as fusion
from fuselet.image import warping
from fuselet.image.lazy import Lazy
from fuselet.image.windows import Window
from fuselet.runtime import cluster as clusters

SHAPE = (700, 1300)
LEFT, RIGHT, TRUTH = focus_pair(SHAPE)


def forbid_whole_reads(monkeypatch):
    monkeypatch.setattr(stills, "_decode", lambda *_: pytest.fail("a file was read whole"))


@pytest.fixture
def by_window(monkeypatch):
    """From the call on, act as if nothing fitted and every result were large."""

    def switch(only_tiffs=True):
        monkeypatch.setattr(planning, "footprint", lambda *given: 0 if given[4] else 2**60)
        monkeypatch.setattr(blocks, "LARGE", 0)
        if only_tiffs:
            forbid_whole_reads(monkeypatch)

    return switch


def tiff(path, pixels, **options):
    tifffile.imwrite(path, pixels, **{"tile": (128, 128), **options})
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"tile": None},
        {"tile": None, "byteorder": ">"},
        {"compression": "zstd"},
        {"tile": None, "compression": "zlib", "rowsperstrip": 50},
        {"planarconfig": "separate"},
        {"tile": None, "planarconfig": "separate"},
    ],
)
def test_a_window_holds_what_the_whole_file_does(tmp_path, options):
    pixels = TRUTH.astype(np.uint16) * 251
    (frame,) = open_images(
        tiff(
            tmp_path / "a.tif",
            pixels.transpose(2, 0, 1) if "planarconfig" in options else pixels,
            photometric="rgb",
            **options,
        )
    )
    for window in (Window(0, 1, 0, 1), Window(99, 700, 1000, 1300)):
        np.testing.assert_array_equal(frame.pixels.decode_window(window).pixels, pixels[window.slices])


@pytest.mark.parametrize("mode", ["RGB", "YCbCr"])
def test_a_tiff_with_shared_jpeg_tables_is_read_by_window(tmp_path, mode):
    Image.fromarray(TRUTH).convert(mode).save(path := tmp_path / "a.tif", compression="jpeg")
    (frame,) = open_images(path)
    assert difference(frame.pixels.decode_window(Window.whole(SHAPE)).pixels, frame.pixels.decode().pixels).max() <= 1


def gapped(image, place):
    image = image.astype(np.float32)
    image[place] = np.nan
    return image


JOBS = {
    "joint": (files.fuse, [LEFT, RIGHT], {}),
    "bp": (files.fuse, [LEFT, RIGHT[..., 1]], {"rule": "bp"}),
    "gaps": (files.fuse, [gapped(LEFT, np.s_[300:600, :700]), gapped(RIGHT, np.s_[500:, 600:])], {}),
    "align": (files.fuse, [LEFT, shifted(RIGHT)], {"align": True}),
    "thermal": (files.fuse, [texture((350, 650), 1, 3).astype(np.uint16) + 7800, TRUTH], {"preset": "thermal"}),
    "medical": (files.fuse, [LEFT[..., 0] * np.int16(9), RIGHT], {"preset": "medical"}),
    "exposure": (files.fuse, [TRUTH // 3, TRUTH], {"preset": "exposure"}),
    "stack": (files.stack, [shifted(LEFT), RIGHT], {}),
    "enhance": (lambda paths, output: files.enhance(paths[0], paths[1:], output), [LEFT // 4, RIGHT, TRUTH, LEFT], {}),
    "pansharpen": (lambda paths, output: files.pansharpen(*paths, output), [TRUTH[..., 1], TRUTH[::2, ::2]], {}),
}


@pytest.mark.parametrize("job", JOBS)
def test_reading_by_window_leaves_no_seams(tmp_path, by_window, job):
    run, sources, options = JOBS[job]
    paths = [
        tiff(tmp_path / f"{k}.tif", source, photometric="rgb" if source.ndim == 3 else None)
        for k, source in enumerate(sources)
    ]
    whole = tifffile.imread(run(paths, tmp_path / "whole.tif", **options))
    by_window()
    with tifffile.TiffFile(run(paths, tmp_path / "tiled.tif", **options)) as file:
        assert file.pages.first.is_tiled
        np.testing.assert_allclose(file.asarray(), whole, rtol=0, atol=257 if whole.dtype == np.uint16 else 1)


def test_a_big_endian_file_gives_the_same_result_whole_and_by_window(tmp_path, by_window):
    pair = [picture.astype(np.uint16) * 257 for picture in focus_pair()]
    paths = [tiff(tmp_path / f"{k}.tif", picture, tile=None, byteorder=">") for k, picture in enumerate(pair)]
    whole = files.fuse(paths, tmp_path / "whole.tif")
    by_window()
    for path in (whole, files.fuse(paths, tmp_path / "windows.tif")):
        assert np.array_equal(tifffile.imread(path), fuselet.fuse(pair))


def test_geotiffs_are_resampled_by_window(tmp_path, by_window):
    coarse = RIGHT[::2, ::2].copy()
    coarse[100:130, 200:300] = 0
    paths = [
        geotiff(tmp_path / "a.tif", LEFT, tiled=True),
        geotiff(tmp_path / "b.tif", coarse, 500_135, size=20, nodata=0),
    ]
    whole = tifffile.imread(files.fuse(paths, tmp_path / "whole.tif"))
    by_window()
    assert difference(tifffile.imread(files.fuse(paths, tmp_path / "tiled.tif")), whole).max() <= 1


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("preset", [None, "medical", "thermal", "exposure"])
def test_a_budget_without_room_for_copies_makes_none(tmp_path, monkeypatch, by_window, preset, suffix):
    pair = [picture[..., 1].astype(np.uint16) * 257 for picture in (LEFT, np.roll(RIGHT, 3, axis=1))]
    paths = [save(tmp_path / f"{name}.{suffix}", picture) for name, picture in zip("ab", pair, strict=True)]
    whole = tifffile.imread(files.fuse(paths, tmp_path / "whole.tif", preset=preset, align=True))
    by_window(only_tiffs=False)
    sources, blend = [], fusion.Blend
    monkeypatch.setattr(fusion, "Blend", lambda own, *rest: sources.extend(own) or blend(own, *rest))
    tight = tifffile.imread(files.fuse(paths, tmp_path / "tight.tif", preset=preset, align=True))
    assert [type(source.pixels) for source in sources] == [Lazy, Lazy]
    assert difference(tight, whole).max() <= 257


def least_budget(run, *arguments, **options):
    with pytest.raises(InputError, match=r"needs about \d+ MB of memory, and 1 MB is available") as refusal:
        run(*arguments, memory="1M", **options)
    return int(re.search(r"about (\d+) MB", str(refusal.value))[1])


def test_a_stack_by_another_rule_counts_every_frame(tmp_path):
    paths = [save(tmp_path / f"{k}.png", frame) for k, frame in enumerate([LEFT, RIGHT] * 3)]
    budget = least_budget(files.stack, paths, tmp_path / "focus.tif")
    files.stack(paths, tmp_path / "focus.tif", memory=f"{budget}M")
    with pytest.raises(InputError, match=f"{budget} MB is available"):
        files.stack(paths, tmp_path / "max.tif", rule="max", memory=f"{budget}M")


def test_the_budget_that_a_refusal_names_is_enough_and_chooses_windows(tmp_path, monkeypatch):
    paths = [tiff(tmp_path / "a.tif", large := np.tile(LEFT, (3, 2, 1)))] * 2
    budget = least_budget(files.fuse, paths, tmp_path / "out.tif")
    with pytest.raises(InputError, match="needs about"):
        files.fuse(paths, tmp_path / "out.tif", memory=f"{budget - 1}M")
    forbid_whole_reads(monkeypatch)
    np.testing.assert_array_equal(tifffile.imread(files.fuse(paths, tmp_path / "out.tif", memory=f"{budget}M")), large)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tif", "out.tif"]


def test_by_window_each_source_is_decoded_and_each_tile_warped_once(tmp_path, monkeypatch, by_window):
    paths = [save(tmp_path / f"{k}.png", shifted(TRUTH // (k + 1), 4 * k, 3 * k)) for k in range(3)]
    by_window(only_tiffs=False)
    decoded, decode, windows, warp = [], stills._decode, [], warping.warped
    monkeypatch.setattr(stills, "_decode", lambda path, *rest: decoded.append(path) or decode(path, *rest))
    monkeypatch.setattr(warping, "warped", lambda *given, **more: windows.append(given[2]) or warp(*given, **more))
    files.fuse(paths, tmp_path / "out.tif", preset="exposure", align=True)
    assert sorted(decoded) == paths and sum(np.prod(window.shape) for window in windows) == 2 * np.prod(SHAPE)


@pytest.mark.parametrize("layout", [{}, {"tile": None}, {"tile": None, "compression": "zlib", "rowsperstrip": 9}])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_tiff_is_read_by_window(tmp_path, orientation, layout):
    (image,) = open_images(tiff(tmp_path / "a.tif", TRUTH[:150, :200], extratags=[(274, 3, 1, orientation)], **layout))
    window = Window(10, 140, 33, 149)
    np.testing.assert_array_equal(
        image.pixels.decode_window(window).pixels, image.pixels.decode().pixels[window.slices]
    )


@pytest.mark.parametrize("rule", ["joint", "bp"])
def test_maps_are_the_same_by_window(tmp_path, by_window, rule):
    paths = [tiff(tmp_path / f"{k}.tif", picture) for k, picture in enumerate([LEFT, RIGHT])]
    files.fuse(paths, tmp_path / "whole.tif", rule=rule, maps=tmp_path / "whole")
    by_window()
    files.fuse(paths, tmp_path / "tiled.tif", rule=rule, maps=tmp_path / "tiled", memory="1G")
    for path in (tmp_path / "whole").iterdir():
        assert np.mean(difference(load(path), load(tmp_path / "tiled" / path.name)) > 1) < 1e-4


def test_hot_pixels_are_removed_by_window_too(tmp_path, by_window):
    frames = [shifted(picture, 5 * k - 5, 4 * k - 4) // 2 for k, picture in enumerate([LEFT, TRUTH, RIGHT])]
    clean = fuselet.stack(frames)
    for frame in frames:
        frame[31::64, 31::64, 0] = 255
    paths = [tiff(tmp_path / f"{k}.tif", frame) for k, frame in enumerate(frames)]
    by_window()
    assert (tifffile.imread(files.stack(paths, tmp_path / "out.tif")).astype(int) - clean).max() < 20


def test_a_larger_infrared_picture_is_averaged_by_window_too(tmp_path, by_window):
    paths = [tiff(tmp_path / "ir.tif", noisy(LEFT[..., 0], 20)), tiff(tmp_path / "b.tif", TRUTH[:280, :520])]
    whole = tifffile.imread(files.fuse(paths, tmp_path / "whole.tif", preset="thermal"))
    by_window()
    assert difference(tifffile.imread(files.fuse(paths, tmp_path / "tiled.tif", preset="thermal")), whole).max() <= 2


@pytest.mark.skipif(sys.platform == "win32", reason="uses resource limits")
@pytest.mark.parametrize("write", [tiff, geotiff])
def test_more_files_than_can_be_open_are_read_by_window(tmp_path, by_window, write):
    import resource

    paths = [write(tmp_path / f"{k}.tif", TRUTH[:64, :64]) for k in range(120)]
    by_window()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 60, limits[1]))
    try:
        output = files.stack(paths, tmp_path / "out.tif", align=False, workers=2)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(tifffile.imread(output), TRUTH[:64, :64])


ARRAY_JOBS = {
    "fuse": lambda a, b: fuselet.fuse([a, b]),
    "grey": lambda a, b: fuselet.fuse([a[..., 0], b[..., 0]], "bp"),
    "thermal": lambda a, b: fuselet.fuse([a[::2, ::2, 0].astype(np.uint16), b], preset="thermal"),
    "enhance": lambda a, b: fuselet.enhance(a // 4, b),
    "stack": lambda a, b: fuselet.stack([a, b], crop=False),
    "pansharpen": lambda a, b: fuselet.pansharpen(a[..., 0], b[::4, ::4]),
}


@pytest.mark.parametrize("job", ARRAY_JOBS)
def test_dask_arrays_give_lazy_ones(job):
    reads = []
    lazy = [
        da.from_array(image, (400, 700, 3)).map_blocks(lambda block: (reads.append(1), block)[1], meta=image)
        for image in (LEFT, RIGHT)
    ]
    result, expected = ARRAY_JOBS[job](*lazy), ARRAY_JOBS[job](LEFT, RIGHT)
    assert (
        isinstance(result, da.Array) and not reads and (result.shape, result.dtype) == (expected.shape, expected.dtype)
    )
    assert difference(result.compute(), expected).max() <= 1


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two workers on loopback, in a folder of their own."""
    dask, port, home = [sys.executable, "-m", "dask"], free_port(), tmp_path_factory.mktemp("cluster")
    address, quiet = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen([*dask, *command, *quiet], cwd=home, stderr=subprocess.DEVNULL) for command in commands
    ]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_result_even_if_a_worker_dies(cluster, cli, tmp_path, monkeypatch):
    address, workers = cluster
    monkeypatch.chdir(tmp_path)
    for name in ("one", "two"):
        (tmp_path / "set" / name).mkdir(parents=True)
        tiff(Path(f"set/{name}/a.tif"), LEFT), tiff(Path(f"set/{name}/b.tif"), RIGHT)
    local = {job: tifffile.imread(job("set/one", f"{job.__name__}.tif")) for job in (files.fuse, files.stack)}

    assert cli("stack", "set", "--each", "-o", "batch", "--scheduler", address).returncode == 0
    np.testing.assert_array_equal(tifffile.imread("batch/two.tif"), local[files.stack])
    scores = [
        files.compare("set", f"report{k}", rules=["max"], metrics=["qabf"], scheduler=own).trials[1].scores
        for k, own in enumerate((None, address))
    ]
    assert scores[0] == scores[1]

    forbid_whole_reads(monkeypatch)  # the workers read their own windows
    np.testing.assert_array_equal(
        tifffile.imread(files.stack("set/one", "far.tif", scheduler=address)), local[files.stack]
    )
    submit, calls = distributed.Client.submit, iter(range(10**6))

    def submit_and_kill(*arguments, **options):
        if next(calls) == 20:
            workers[0].kill()
        return submit(*arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", submit_and_kill)
    np.testing.assert_array_equal(
        tifffile.imread(files.fuse("set/one", "far.tif", scheduler=address, overwrite=True)), local[files.fuse]
    )
    assert workers[0].wait(timeout=10) != 0


@pytest.mark.parametrize("victim", [0, 1])  # one of them leads the job
def test_workers_write_their_own_chunks_even_if_one_dies(cluster, tmp_path, monkeypatch, victim):
    (address, workers), output = cluster, tmp_path / "out.zarr"
    pair = [np.tile(own, (3, 3, 1)) for own in (LEFT, RIGHT)]
    paths, expected = [tmp_path / f"{k}.zarr" for k in range(2)], fuselet.fuse(pair)
    for path, own in zip(paths, pair, strict=True):
        zarr.create_array(path, data=own, chunks=(512, 512, 3))
    monkeypatch.setattr("fuselet.formats.zarr_writing.write", None)  # only the client's
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(files.fuse, paths, output, scheduler=address)
        while not job.done() and not any(tmp_path.glob(".*/0/0/0/0")):
            time.sleep(0.005)
        workers[victim].kill()
        assert not job.done() and not output.exists()
        found = zarr.open(job.result(), mode="r")
    assert difference(np.moveaxis(found["0"][:], 0, 2), expected).max() <= 1
    assert found["1"][:].all(axis=0).mean() > 0.9 and not list(tmp_path.glob(".*"))


def test_a_cluster_shares_the_first_pass_over_dask_arrays(cluster):
    with distributed.Client(cluster[0]) as client, distributed.get_task_stream(client) as tasks:
        result = fuselet.fuse([da.from_array(own, (400, 700, 3)) for own in (LEFT, RIGHT)]).compute()
    assert difference(result, fuselet.fuse([LEFT, RIGHT])).max() <= 1
    assert sum("call" in str(task["key"]) for task in tasks.data) > 4


def test_a_cluster_that_loses_its_last_worker_says_so(cluster, tmp_path, monkeypatch):
    (address, workers), submit = cluster, distributed.Client.submit
    monkeypatch.setattr(clusters, "DESERTED", 2)
    monkeypatch.setattr(
        distributed.Client,
        "submit",
        lambda *given, **more: ([own.kill() for own in workers], submit(*given, **more))[1],
    )
    with pytest.raises(ConnectionError, match="has had no worker"):
        files.fuse([tiff(tmp_path / "a.tif", LEFT)] * 2, tmp_path / "out.tif", scheduler=address)


def test_an_unreachable_scheduler_is_a_clear_error(cli, tmp_path):
    tiff(tmp_path / "a.tif", LEFT)
    done = cli("fuse", "a.tif", "a.tif", "-o", "out.tif", "--scheduler", f"tcp://127.0.0.1:{free_port()}", timeout=60)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "cannot reach a Dask scheduler" in line
