import runpy
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from scenes import blur, difference, load, luminance, noisy, psnr, save, slanted, texture

import fuselet
from fuselet import InputError, Stream, files
from fuselet.engine import planes
from fuselet.fusion import job as fusion

SHAPE = (192, 256)
PLACE = np.s_[70:120, 100:124]
INFRARED, VISIBLE = texture(SHAPE, 1, seed=1), texture(SHAPE)
JOBS = {
    "fuse": {},
    "thermal": {"preset": "thermal"},
    "enhance": {"background": VISIBLE},
    "cauchy": {"background": VISIBLE, "rule": "cauchy"},
}


def footage(job, count, present=()):
    for time in range(count):
        first = INFRARED // 3 if "background" in JOBS[job] else INFRARED.copy()
        if time in present:
            first[PLACE] = 255
        yield [noisy(first, 2, time)] + ([] if "background" in JOBS[job] else [noisy(VISIBLE, 2, 1000 + time)])


def run(job, count, present=()):
    return np.array(list(map(Stream(**JOBS[job]), footage(job, count, present))), float)


@pytest.mark.parametrize("job", JOBS)
def test_a_still_scene_does_not_flicker(job):
    separately = np.array([Stream(**JOBS[job])(frames) for frames in footage(job, 24)])
    flicker, plain = (
        luminance(frames[8:].reshape(16, -1, 3)).std(axis=0, ddof=1).mean() for frames in (run(job, 24), separately)
    )
    assert flicker < 1.005 * plain
    assert flicker <= 2


def test_real_footage_is_steadied(shared):
    pair = [load(min((shared / "data/video/nato_camp" / name).iterdir())) for name in ("ir", "vis")]
    frames = [[noisy(image, 2, 2 * time + k) for k, image in enumerate(pair)] for time in range(24)]
    steady, plain = (np.std(list(map(fuse, frames))[4:], axis=0, ddof=1).mean() for fuse in (Stream(), fuselet.fuse))
    assert steady < min(2, plain - 0.03)


@pytest.mark.parametrize("job", JOBS)
def test_an_object_shows_at_once_and_leaves_no_trail(job):
    plain, visited = run(job, 18), run(job, 18, present=range(12, 17))
    assert difference(visited[12], plain[12])[PLACE].mean() > 20
    assert difference(visited[17], plain[17])[PLACE].mean() < 1


def test_a_cut_starts_afresh():
    stream, scene = Stream(preset="thermal"), [texture(SHAPE, 1, seed=7) // 4, texture(SHAPE, seed=8)]
    for frames in footage("thermal", 5):
        stream(*frames)
    np.testing.assert_array_equal(stream(*scene), fuselet.fuse(scene, preset="thermal"))


def test_a_fixed_background_is_transformed_once_to_the_same_effect(monkeypatch):
    night = noisy(VISIBLE // 6, 1)
    night[0, :2] = [[0], [255]]
    stream = Stream(background=VISIBLE)
    assert psnr(stream(night), fuselet.enhance(night, VISIBLE)) > 60
    counts, lowpass_of = set(), planes.lowpass_of
    monkeypatch.setattr(
        planes, "lowpass_of", lambda bank, own, *rest: (counts.add(len(own.values)), lowpass_of(bank, own, *rest))[1]
    )
    stream(night)
    assert counts == {1, 2}  # the foreground's luminance and chroma alone


def test_memory_does_not_grow():
    stream, frames, sizes = Stream(preset="thermal", workers=1), next(footage("thermal", 1)), []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(40):
            stream(frames)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 50_000


def test_frames_must_keep_their_shape():
    stream = Stream()
    stream(INFRARED, VISIBLE)
    with pytest.raises(InputError, match="keep their number, shapes and types"):
        stream(INFRARED[1:], VISIBLE[1:])


def test_the_camera_example_runs(capsys):
    runpy.run_path(Path(__file__).parents[1] / "examples/camera_loop.py")
    assert "(480, 640, 3)" in capsys.readouterr().out


def record(path, frames, rate=10, sound=None, rotation=0, full_range=False):
    with av.open(str(path), "w", options={"movflags": "+faststart"} if path.suffix == ".mp4" else {}) as file:
        given = "rgb24" if frames[0].ndim == 3 else "gray" if frames[0].itemsize == 1 else "gray16le"
        stream = file.add_stream("ffv1" if path.suffix == ".mkv" else "libx264", rate)
        context = stream.codec_context
        context.options = {} if path.suffix == ".mkv" else {"crf": "4"}
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = "yuv420p" if path.suffix != ".mkv" else "bgr0" if given == "rgb24" else given
        context.color_range = 2 if full_range or path.suffix == ".mkv" else 1
        if rotation:
            stream.set_display_rotation(rotation)
        audio = sound and file.add_stream(sound, 8000, layout="mono")
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), given)
            file.mux(
                stream.encode(
                    frame.reformat(format=context.pix_fmt, src_color_range=2, dst_color_range=context.color_range)
                )
            )
        file.mux(stream.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(
                np.sin(np.arange(8000 * len(frames) // rate, dtype=np.float32) / 3)[None], "flt", "mono"
            )
            tone.sample_rate, tone.pts = 8000, 0
            file.mux(audio.encode(tone) + audio.encode())
    return path


def play(path, pixels="rgb24"):
    with av.open(str(path)) as file:
        frames = list(file.decode(video=0))
        return [frame.time for frame in frames], [frame.to_ndarray(format=pixels) for frame in frames]


@pytest.mark.parametrize(
    ("suffix", "sound", "full_range"),
    [("mp4", "aac", False), ("mp4", "pcm_s16le", True), ("webm", "aac", False), ("mkv", "aac", False)],
)
def test_timing_rotation_range_and_sound_are_kept(tmp_path, suffix, sound, full_range):
    scene = blur(VISIBLE, 2)
    sideways = record(tmp_path / "a.mov", [np.rot90(scene, -1)] * 20, sound=sound, rotation=90, full_range=full_range)
    output = files.fuse([record(tmp_path / "b.mp4", [scene] * 20), sideways], tmp_path / f"out.{suffix}")
    times, frames = play(output)
    assert np.diff(times) == pytest.approx([0.1] * 19, abs=0.002) and psnr(frames[10], scene) > 37
    with av.open(str(output)) as file:
        video = file.streams.video[0].codec_context
        assert suffix == "mkv" or (video.format.name.endswith("420p") and (video.color_range == 2) == full_range)
        assert sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0)) == pytest.approx(2, abs=0.3)


def test_sources_are_paired_by_time_and_16_bits_survive(tmp_path, caplog):
    def clock(path, rate, seconds):
        return record(
            path, [np.full((33, 47), 7000 + round(600 * k / rate), np.uint16) for k in range(rate * seconds)], rate
        )

    times, frames = play(
        files.fuse([clock(tmp_path / "slow.mkv", 6, 2), clock(tmp_path / "fast.mkv", 15, 3)], tmp_path / "out.mkv"),
        "gray16le",
    )
    assert len(frames) == 30 and frames[0].shape == (33, 47) and "slow.mkv ends at 2.00 s" in caplog.text
    assert [frame.mean() for frame in frames[:-2]] == pytest.approx([7000 + 600 * time for time in times[:-2]], abs=50)
    _, frames = play(files.fuse([tmp_path / "slow.mkv"] * 2, tmp_path / "out.mp4"))
    assert frames[0].mean() == pytest.approx(7000 * 255 / 16383, abs=2)  # as 14-bit counts


def test_grey_footage_leaves_the_colour_and_odd_sizes_work(cli, tmp_path):
    record(tmp_path / "night.mp4", [INFRARED // 3] * 4), save(tmp_path / "day.png", VISIBLE)
    done = cli("enhance", "night.mp4", "--background", "day.png", "-o", "out.mp4")
    assert done.returncode == 0 and "frames" in done.stderr
    assert psnr(play(tmp_path / "out.mp4")[1][0], Stream(background=VISIBLE)(INFRARED // 3)) > 32
    odd = record(tmp_path / "odd.mkv", [VISIBLE[:99, :121]] * 3)
    assert psnr(play(files.fuse([odd, odd], tmp_path / "odd.mp4"))[1][1][:99, :121], VISIBLE[:99, :121]) > 32


def test_folders_of_frames_give_what_a_stream_gives(cli, tmp_path):
    pairs = list(footage("fuse", 11))
    for k, (infrared, visible) in enumerate(pairs):
        save(tmp_path / f"ir/{k}.png", infrared), save(tmp_path / f"vis/{k}.png", visible)
    assert cli("fuse", "ir", "vis", "--sequence", "-o", "out").returncode == 0
    for k, expected in enumerate(map(Stream(), pairs)):
        np.testing.assert_array_equal(load(tmp_path / f"out/{k}.png"), expected)
    times, _ = play(
        files.fuse([tmp_path / "ir", tmp_path / "vis"], tmp_path / "out.mp4", sequence=True, fps=Fraction(5))
    )
    assert times[-1] == pytest.approx(2)


def test_a_focus_sweep_is_stacked(tmp_path):
    truth = texture((240, 320))
    assert psnr(load(files.stack(record(tmp_path / "sweep.mkv", slanted(truth)), tmp_path / "out.png")), truth) > 43


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_a_cut_off_video_is_named_with_the_time_and_what_was_done_is_kept(tmp_path, suffix):
    whole = record(tmp_path / f"a.{suffix}", [noisy(VISIBLE, 5, k) for k in range(30)])
    (cut := tmp_path / f"b.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"b\.{suffix} is truncated or damaged at 1\.\d\d s"):
        files.fuse([whole, cut], tmp_path / "out.mp4")
    assert not (tmp_path / "out.mp4").exists() and len(play(tmp_path / "out.partial.mp4")[1]) >= 9


def test_ctrl_c_keeps_a_playable_part(tmp_path, monkeypatch):
    source, calls, render = record(tmp_path / "a.mp4", [VISIBLE] * 10), iter(range(6)), fusion.Blend

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return render(*arguments)

    monkeypatch.setattr(fusion, "Blend", interrupted)
    with pytest.raises(KeyboardInterrupt):
        files.fuse([source, source], tmp_path / "out.mp4")
    assert {path.name for path in tmp_path.iterdir()} == {"a.mp4", "out.partial.mp4"}
    assert len(play(tmp_path / "out.partial.mp4")[1]) == 6


@pytest.mark.parametrize("depth", [8, 32])
def test_overwriting_a_folder_deletes_its_old_frames_and_nothing_else(tmp_path, depth):
    out, scene = tmp_path / "out", VISIBLE[:48, :64]
    for name in "abcd":
        save(tmp_path / f"in/{name}.png", scene)
    ending = min(files.fuse([tmp_path / "in"] * 2, out, sequence=True, depth=depth).iterdir()).suffix
    files.fuse([tmp_path / "in/a.png"] * 2, out / "000009.png"), save(out / "000008.png", scene)
    (out / f"best{ending}").write_bytes((out / f"a{ending}").read_bytes())
    before, whole = {path.name for path in out.iterdir()}, record(tmp_path / "a.mkv", [scene] * 2)
    (cut := tmp_path / "b.mkv").write_bytes(whole.read_bytes()[:-500])
    with pytest.raises(InputError, match="damaged"):
        files.fuse([cut, cut], out, overwrite=True)
    assert before <= {path.name for path in out.iterdir()}
    files.fuse([whole, whole], out, overwrite=True)
    assert {path.name for path in out.iterdir()} == {f"best{ending}", *(f"00000{k}.png" for k in (1, 2, 8, 9))}
