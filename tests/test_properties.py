"""What holds for any input, and for any way of calling."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import difference, focus_pair, geotiff, psnr, texture

import fuselet
from fuselet.rules import RULES
from fuselet.runtime import limits

seeds = st.integers(0, 10_000)
shapes = st.tuples(st.integers(1, 70), st.integers(1, 70), st.sampled_from([(), (1,), (2,), (3,), (5,)])).map(
    lambda s: s[:2] + s[2]
)
rules = st.sampled_from(list(RULES))
dtypes = st.sampled_from([np.uint8, np.uint16, np.int16, np.int32, np.float32, np.float64])

JOBS = {
    "fuse": fuselet.fuse,
    "enhance": lambda sources, **options: fuselet.enhance(*sources, **options),
    **{
        name: lambda sources, name=name, **options: fuselet.fuse(sources, preset=name, **options)
        for name in ("thermal", "medical", "exposure")
    },
}


def random(seed, shape, dtype=np.float64):
    return np.random.default_rng(seed).uniform(0, 255, shape).astype(dtype)


@given(seeds, shapes, dtypes, rules, st.integers(1, 3))
def test_a_picture_fused_with_itself_comes_back(seed, shape, dtype, rule, count):
    image = random(seed, shape, dtype)
    np.testing.assert_allclose(
        fuselet.fuse([image] * count, rule), image, rtol=0, atol=0 if rule == "joint" else 1e-3, strict=True
    )


@given(seeds, st.sampled_from(["joint", "bp", "cauchy", "max", "burt"]), st.floats(1e-6, 1e6), st.floats(-100, 100))
def test_scaling_and_offsetting_the_sources_does_the_same_to_the_result(seed, rule, gain, offset):
    sources = [texture((48, 64), 3, seed + k).astype(float) for k in range(2)]
    moved = fuselet.fuse([gain * (source + 255 * offset) for source in sources], rule)
    assert psnr(moved / gain - 255 * offset, fuselet.fuse(sources, rule)) > 60


@pytest.mark.parametrize("job", JOBS)
@given(seeds, shapes, st.floats(0, 1))
def test_any_shape_works_and_is_finite_wherever_a_source_has_data(job, seed, shape, share):
    sources = random(seed, (2, *shape), np.float32)
    sources[random(seed + 1, sources.shape[:3]) < 255 * share] = np.nan
    fused = JOBS[job](list(sources))
    assert fused.shape == shape
    has_data = np.isfinite(sources).any(axis=0)
    if fused.dtype.kind == "f":
        np.testing.assert_array_equal(np.isfinite(fused), has_data)
    else:  # integers have no NaN, so the mask has to tell
        mask = fuselet.fuse_in_full(list(sources), preset=job).mask
        np.testing.assert_array_equal(
            has_data.reshape(*shape[:2], -1).any(axis=2), True if mask is None else mask.any(axis=2)
        )
        assert not fused[~has_data].any() and (has_data.sum() < 100 or fused[has_data].std() > 1000)


@pytest.mark.parametrize("job", JOBS)
def test_what_lies_under_a_mask_never_matters(job):
    sources = [image.astype(np.float32) for image in focus_pair((150, 200))[:2]]
    masks = [np.ones((150, 200), bool) for _ in sources]
    masks[0][20:60, 120:170] = masks[1][50:90, 10:60] = masks[0][:9] = masks[1][:5] = False

    def run(filler, **options):
        return JOBS[job](
            [np.where(mask[..., None], image, np.float32(filler)) for image, mask in zip(sources, masks, strict=True)],
            **options,
        )

    for filler in (0, -1e30, np.inf):
        np.testing.assert_array_equal(run(filler, masks=masks), run(np.nan))
    assert difference(run(np.nan), JOBS[job](sources))[9:].mean() < 0.01 * np.ptp(JOBS[job](sources))


def test_deep_in_a_gap_the_other_source_stands_alone():
    colour, grey = texture((200, 300)), texture((200, 300), 1, seed=1)
    left = np.broadcast_to(np.arange(300) < 150, grey.shape)
    fused = fuselet.fuse([np.ma.array(grey, mask=~left), colour])
    assert difference(fused, colour)[:, 220:].max() <= 1
    assert difference(fuselet.fuse([grey, colour], masks=[None, left]), grey[..., None])[:, 220:].max() <= 1


def test_one_bands_gap_does_not_cost_the_others():
    sources = [image.astype(np.float32) for image in focus_pair()[:2]]
    for source in sources:
        source[10:20, 10:20, 0] = np.nan
    assert (np.isnan(fuselet.fuse(sources)) == np.isnan(sources[0])).all()


@pytest.mark.parametrize("job", JOBS)
def test_any_memory_layout_works_and_is_left_unchanged(job):
    sources = [image.astype(np.uint16) * 257 for image in focus_pair()[:2]]
    expected = JOBS[job](sources)
    for change in (
        np.asfortranarray,
        lambda x: x.astype(">u2"),
        lambda x: x.repeat(2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
    ):
        awkward = list(map(change, sources))
        for image in awkward:
            image.flags.writeable = False
        np.testing.assert_array_equal(JOBS[job](awkward), expected)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_calls_are_safe_from_threads_and_after_a_fork():
    sources = focus_pair((700, 900))[:2]
    expected = fuselet.fuse(sources)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fuselet.fuse, [sources] * 4))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results += pool.map_async(fuselet.fuse, [sources] * 2).get(timeout=60)
    assert all(np.array_equal(result, expected) for result in results)


@pytest.mark.parametrize("writable", [True, False])
def test_several_first_runs_at_once_even_with_nowhere_to_cache(tmp_path, writable):
    if sys.platform != "linux" and not writable:
        pytest.skip("the user's cache is found in another way")
    package = shutil.copytree(
        Path(fuselet.__file__).parent, tmp_path / "fuselet", ignore=shutil.ignore_patterns("__pycache__")
    )
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    if not writable:  # files in place of the folders stop even root
        for folder in [path.parent for path in package.rglob("__init__.py")]:
            (folder / "__pycache__").touch()
        environment |= {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    code = "import numpy, fuselet.rules as r; print(r.winners(numpy.eye(2)).trace(), r.__file__)"
    runs = [
        subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    assert {run.communicate()[0].strip() for run in runs} == {f"2.0 {package / 'rules/__init__.py'}"}


def test_defaults_respect_a_containers_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert limits.usable_cores() >= 1 and limits.usable_memory() > 2**27
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text(f"{2**27}\n")
    assert limits.usable_cores() == 1 and limits.usable_memory() < 2**27


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage"),
    [
        ("0::/slurm/job/step", "slurm/job", "memory.max", "anon"),
        ("0::/user.slice/run.scope", "user.slice/run.scope", "memory.high", "anon"),
        ("5:cpu,cpuacct:/a\n4:memory:/slurm/job/step", "memory/slurm/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_limit_on_any_enclosing_control_group_counts(tmp_path, monkeypatch, membership, folder, limit, usage):
    monkeypatch.setattr(limits, "CGROUP", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "cgroup")
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / limit).write_text(f"{2**40 + 1000}\n")
    (tmp_path / folder / "memory.stat").write_text(f"file 999\n{usage} {2**40}\n")
    assert limits.usable_memory() == 1000


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:99], lambda data: data[:900] + bytes(512) + data[1412:]]
)
def test_a_damaged_kernel_cache_is_compiled_again(tmp_path, ending, damage):
    def run():
        code = "import fuselet.rules.arithmetic as r; print(r.winners(r.np.eye(2)).trace(), any(r._winners.stats[1]))"
        return subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        )

    run()
    for path in tmp_path.rglob(f"*.{ending}"):
        path.write_bytes(damage(path.read_bytes()))
    assert run().startswith(b"2.0") and run().split() == [b"2.0", b"True"]


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV", "LAB"]
)
def test_a_pillow_picture_is_taken_as_it_looks(mode):
    picture = Image.fromarray(texture()).convert("RGBA" if mode == "RGBa" else "RGB").convert(mode)
    looks = (picture.convert("RGBA") if mode == "RGBa" else picture).convert("L" if mode in ("1", "L", "LA") else "RGB")
    np.testing.assert_array_equal(fuselet.fuse([picture, picture]), np.asarray(looks), strict=True)
    assert fuselet.metrics.psnr(looks, picture) == np.inf


def test_a_pillow_pictures_transparency_is_a_mask():
    left, right, _ = focus_pair()
    alpha = np.broadcast_to(np.arange(128) < 90, (96, 128))
    picture = Image.fromarray(np.dstack([left * alpha[..., None], 255 * alpha]).astype(np.uint8))
    np.testing.assert_array_equal(fuselet.fuse([picture, right]), fuselet.fuse([left, right], masks=[alpha, None]))


@pytest.mark.parametrize("shape", [(3, 40, 50), (1, 9, 8), (13, 64, 64)])
def test_channels_first_are_refused_unless_the_caller_insists(shape):
    array = random(0, shape)
    for job in (fuselet.fuse, fuselet.stack, lambda pair: fuselet.metrics.qabf(pair, array)):
        with pytest.raises(fuselet.InputError, match="channels first"):
            job([array, array])
    assert fuselet.fuse([fuselet.Image(array)] * 2).shape == shape


def test_the_library_changes_no_setting_of_its_host(tmp_path):
    paths = [str(geotiff(tmp_path / f"{k}.tif", texture(seed=k))) for k in range(2)]
    code = f"""
import warnings, rasterio.env, fuselet.files, fuselet.evaluation.report, distributed
fuselet.files.fuse, fuselet.files.compare
before = rasterio.env.get_gdal_config("GDAL_CACHEMAX")
warnings.catch_warnings.__enter__ = lambda self, enter=warnings.catch_warnings.__enter__: (
    __import__("sys")._getframe(1).f_globals["__name__"].startswith("fuselet") and print("filtered"), enter(self)
)[1]
fuselet.files.fuse({paths}, {str(tmp_path / "out" / "a.tif")!r})
fuselet.files.compare({str(tmp_path)!r}, {str(tmp_path / "out")!r}, rules=["max", "bp"], metrics=["qabf"])
print(rasterio.env.get_gdal_config("GDAL_CACHEMAX") == before)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True"]
