"""Pixel formats, codecs and containers, made by the ffmpeg program and compared with what it makes of them."""

import io
import json
import re
import shutil
import struct
import subprocess
from pathlib import Path

import av
import imagecodecs
import numpy as np
import PIL.Image
import pytest
from PIL import ImageCms
from scenes import blur, save, texture

from fuselet import InputError, files
from fuselet.formats import video
from fuselet.formats.video import open_images

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")

SCENE = "-loop 1 -r 10 -t 0.3 -i scene.png"
FADE = "-f lavfi -i color=white:s=64x48:r=25:d=0.8,fade=in:0:20"
HLG = "-pix_fmt yuv420p10le -color_primaries bt2020 -color_trc arib-std-b67 -colorspace bt2020nc"
BT709 = "-pix_fmt yuv420p -color_primaries bt709 -color_trc bt709 -colorspace bt709"
B_FRAMES = "-c:v libx264 -bf 5 -b_strategy 0"


@pytest.fixture(autouse=True)
def silently_in_a_folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "scene.png", blur(texture((48, 64)), 2))
    yield
    assert not capfd.readouterr().err


def ffmpeg(line):
    done = subprocess.run(["ffmpeg", "-v", "error", "-y", *line.split()], capture_output=True)
    if b"Unknown encoder" in done.stderr:
        pytest.skip(done.stderr.decode())
    assert done.returncode == 0, done.stderr
    return done.stdout


def make(name, line):
    ffmpeg(f"{line} {name}")
    return Path(name)


def played(path, pixels="rgb24"):
    flags = "-sws_flags bicubic+accurate_rnd+full_chroma_int"
    return np.frombuffer(ffmpeg(f"-i {path} -an -vsync 0 {flags} -f rawvideo -pix_fmt {pixels} -"), np.uint8) * 1.0


def streams(path):
    return json.loads(subprocess.check_output(f"ffprobe -v quiet -show_streams -of json {path}".split()))["streams"]


def decoded(path):
    """In three channels from 0 to 255, with the times."""
    clip = video.open_clip(Path(path))
    times, frames = zip(*video.timed_frames(clip), strict=True)
    pixels = np.array([np.broadcast_to(clip.image(frame).pixels, (*clip.form.shape, 3)) for frame in frames])
    return np.array(times, float), pixels * {"uint8": 1.0, "uint16": 1 / 257, "float32": 255}[pixels.dtype.name]


def twice(path, output, **options):
    return files.fuse([path, path], output, **options)


def error(ours, theirs):
    assert ours.size == theirs.size
    return np.abs(ours.ravel() - theirs).mean()


@pytest.mark.parametrize(
    "pixels",
    "yuv410p yuv411p yuv420p yuv440p yuyv422 nv12 nv21 yuv420p9le yuv420p10le yuv420p10be yuv420p12le yuv420p16le "
    "yuv422p10le yuv444p12be yuva420p yuva420p10le gray gray10le gray16be ya8 monob pal8 rgb565le bgr24 argb 0bgr "
    "gbrp10le gbrap12le rgb48be rgba64be".split(),
)
def test_pixel_formats_decode_as_in_ffmpeg(pixels):
    path = make("a.nut", f"{SCENE} -s 62x46 -c:v rawvideo -pix_fmt {pixels}")
    assert error(decoded(path)[1], played(path)) < 1.5


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.mkv", "-s 63x47 -c:v ffv1 -pix_fmt yuv420p10le"),
        ("a.mkv", "-c:v ffv1 -pix_fmt yuv420p10le -color_range pc -colorspace bt709"),
        ("a.mkv", "-c:v ffv1 -pix_fmt yuv420p12le -vf hue=s=0"),
        ("a.mov", "-c:v prores_ks -pix_fmt yuva444p10le"),
        ("a.mov", "-c:v qtrle"),
        ("a.mov", "-c:v exr -pix_fmt gbrpf32le"),
        ("a.avi", "-c:v mjpeg -pix_fmt yuvj422p"),
        ("a.avi", "-c:v rawvideo -pix_fmt bgr24"),
        ("a.mp4", HLG),
        ("a.mp4", "-pix_fmt yuv420p -flags +ildct -vf setfield=tff"),
        ("a.webm", "-pix_fmt yuv420p"),
    ],
)
def test_codecs_decode_as_in_ffmpeg(name, line):
    path = make(name, f"{SCENE} {line}")
    assert error(decoded(path)[1], played(path)) < 1.5


@pytest.mark.parametrize(("pixels", "dtype"), [("bayer_rggb8", "u1"), ("bayer_rggb16be", ">u2")])
def test_a_bayer_mosaic_is_developed(pixels, dtype):
    mosaic = np.tile([[200, 100], [100, 50]], (24, 32)) * (1 if dtype == "u1" else 257)
    Path("a.raw").write_bytes(mosaic.astype(dtype).tobytes())
    path = make("a.nut", f"-f rawvideo -s 64x48 -pix_fmt {pixels} -i a.raw -c copy")
    assert decoded(path)[1][0, 20, 20] == pytest.approx([200, 100, 50], abs=1)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        *((f"a.{ending}", B_FRAMES) for ending in "avi h264 ts m2ts flv mkv mp4 asf".split()),
        *((f"a.{ending}", "-c:v mpeg2video -bf 2") for ending in "mpg m2v mxf avi".split()),
        *((f"a.{ending}", "") for ending in "wmv ogv y4m flv ivf".split()),
        ("a.avi", "-c:v mpeg4 -bf 2"),
        ("a.hevc", "-x265-params log-level=none"),
        ("a.mp4", "-movflags frag_keyframe+empty_moov -g 5"),
    ],
)
def test_every_container_gives_its_frames_in_order_and_in_time(name, line):
    path = make(name, f"{FADE} {line}")
    times, frames = decoded(path)
    assert error(frames, played(path)) < 1.5 and times == pytest.approx(np.arange(20) / 25, abs=0.002)
    assert len(open_images(path)) == 20 and re.match(video.SIGNATURE, path.read_bytes()[:256], re.DOTALL)


def test_times_copied_from_an_avi_and_a_bare_streams_rate_are_understood():
    make("a.avi", f"{FADE} {B_FRAMES}")
    assert decoded(make("a.mp4", "-i a.avi -c copy"))[0] == pytest.approx(np.arange(20) / 25, abs=0.002)
    assert decoded(make("a.h264", SCENE))[0] == pytest.approx([0, 0.1, 0.2])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_variable_frame_rate_is_kept(name):
    path = make(name, f"{FADE} -vf select=lt(n\\,6)+not(mod(n\\,6)) -vsync vfr")
    assert decoded(twice(path, "out.mp4"))[0] * 25 == pytest.approx([0, 1, 2, 3, 4, 5, 6, 12, 18], abs=0.05)


def test_recordings_joined_end_to_end_or_started_midway_are_not_damaged():
    parts = [make(f"{size}.ts", f"{FADE} -f lavfi -i sine=d=0.8 -s {size} -g 5") for size in ("64x48", "128x96")]
    Path("a.ts").write_bytes(b"".join(map(Path.read_bytes, parts)))
    for output in ("out.mkv", "out.mp4"):
        times, frames = decoded(twice("a.ts", output))
        assert frames.shape[1:3] == (48, 64) and times[-1] == pytest.approx(39 / 25, abs=0.05)
    whole = make("b.ts", "-f lavfi -i testsrc2=s=64x48:d=2 -c:v libx264 -g 10").read_bytes()
    Path("b.ts").write_bytes(whole[len(whole) // 376 * 188 :])
    assert len(decoded("b.ts")[0]) in (20, 30) and len(open_images(Path("b.ts"))) in (20, 30)


@pytest.mark.parametrize("name", ["a.avi", "a.flv", "a.webm", "a.mxf"])
def test_a_cut_off_file_is_refused(name):
    whole = make(name, "-f lavfi -i testsrc2=s=128x96:d=1").read_bytes()
    Path(name).write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(InputError, match="truncated or damaged at 0"):
        decoded(name)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "ffv1 -level 3"), ("a.ts", "libx264"), ("a.mp4", "libx264")])
def test_a_bad_sector_is_refused(name, codec):
    data = bytearray(make(name, f"-f lavfi -i testsrc2=s=128x96:d=1 -c:v {codec}").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 512] = bytes(512)
    Path(name).write_bytes(data)
    with pytest.raises(InputError, match="truncated or damaged"):
        decoded(name)


def test_a_last_frame_that_lasts_long_is_not_damage():
    data = make("a.mkv", SCENE).read_bytes().replace(b"00:00:00.3", b"00:00:09.3")
    Path("a.mkv").write_bytes(data.replace(struct.pack(">d", 300), struct.pack(">d", 9300)))
    assert video.open_clip(Path("a.mkv")).duration == 9.3 and len(decoded("a.mkv")[0]) == 3


def test_what_is_whole_but_unusable_is_not_called_damaged():
    Path("a.avi").write_bytes(make("a.avi", f"{SCENE} -c:v huffyuv").read_bytes().replace(b"HFYU", b"QQQQ"))
    make("b.mkv", f"{SCENE} -c:v ffv1 -pix_fmt yuv444p -colorspace ycgco")
    make("c.m4a", "-f lavfi -i sine=d=0.3 -i scene.png -c:v png -disposition:v attached_pic")
    for name, cause in (("a.avi", "unknown .* codec"), ("b.mkv", "colour matrix"), ("c.m4a", "only sound")):
        with pytest.raises(InputError, match=f"{name} .*{cause}"):
            twice(name, "out.mkv")


def test_a_title_that_is_not_utf_8_does_no_harm():
    path = make("a.mkv", f"{SCENE} -f lavfi -i sine=d=0.3 -c:a flac -metadata title=caf\udce9 -metadata:s title=\udce9")
    assert len(decoded(twice(path, "out.mkv"))[0]) == 3


@pytest.mark.parametrize("matrix", [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0), (0, 1, -1, 0)])
def test_display_matrices_turn_and_mirror(matrix):
    data = bytearray(make("a.mp4", f"{SCENE} -pix_fmt yuv420p").read_bytes())
    struct.pack_into(">2i4x2i", data, data.index(b"tkhd") + 44, *(65536 * value for value in matrix))
    Path("a.mp4").write_bytes(data)
    assert error(decoded("a.mp4")[1], played("a.mp4")) < 1.5


@pytest.mark.parametrize("output", ["out.mp4", "out.webm", "out.mkv"])
def test_pixel_shape_and_hdr_survive_even_after_a_dark_start(output):
    path = make("a.mp4", f"{SCENE} -vf fade=in:0:2,setsar=3/2 {HLG}")
    grey = make("ir.mp4", f"{SCENE} -vf hue=s=0,fade=in:0:2 {BT709}")
    for sources in ([path, path], [grey, path], [path, grey]):
        (found,) = streams(files.fuse(sources, output, overwrite=True))
        assert (found["color_primaries"], found["color_transfer"]) == ("bt2020", "arib-std-b67")
        assert found["pix_fmt"] == {"out.mkv": "gbrp16le", "out.mp4": "yuv420p10le"}.get(output, "yuv420p")
    (found,) = streams(twice(path, output, overwrite=True))
    assert found["sample_aspect_ratio"] == "3:2" and error(played(output), played(path)) < 3


def test_ordinary_ten_bit_video_plays_in_browsers_and_fields_stay_marked():
    path = make("a.mp4", f"{SCENE} -vf fade=in:0:2,setfield=bff -flags +ildct -pix_fmt yuv420p10le")
    assert streams(twice(path, "out.mp4"))[0]["pix_fmt"] == "yuv420p" and error(played("out.mp4"), played(path)) < 3
    for output in ("out.mp4", twice(path, "out.mkv")):
        line = f"ffprobe -v quiet -show_entries frame=interlaced_frame,top_field_first -of csv=p=0 {output}"
        assert subprocess.check_output(line.split()).startswith(b"1,0")


def test_a_fade_in_ten_bits_is_not_taken_for_counts():
    path = make("a.mp4", f"{FADE} -pix_fmt yuv420p10le")
    assert error(played(twice(path, "out", depth=8) / "%06d.png"), played(path)) < 1


def test_colour_descriptions_that_differ_are_refused_unless_one_is_missing():
    hdr, plain, untagged = make("a.mp4", f"{SCENE} {HLG}"), make("b.mp4", f"{SCENE} {BT709}"), make("c.mp4", SCENE)
    assert streams(files.fuse([hdr, untagged], "out.mkv"))[0]["color_transfer"] == "arib-std-b67"
    assert streams(files.fuse([plain, untagged], "out.mp4"))[0]["color_transfer"] == "bt709"
    assert open_images(hdr)[0].meaning.cicp == (9, 18) and open_images(plain)[0].meaning.cicp is None
    with pytest.raises(InputError, match=r"b\.mp4 and a\.mp4 have different colour"):
        files.fuse([hdr, plain], "other.mkv")


def test_still_pictures_get_square_pixels():
    path, square = make("a.mp4", f"{SCENE} -vf setsar=3/2"), make("b.mp4", f"{SCENE} -s 96x48 -aspect 2")
    twice(path, "out"), files.stack(path, "out.png"), files.fuse([path, square], "mixed")
    for name in ("out/000001.png", "out.png", "mixed/000001.png"):
        with PIL.Image.open(name) as picture:
            assert picture.size == (96, 48)


def test_a_sequences_profile_is_kept_in_a_folder_and_converted_for_a_video():
    Path("in").mkdir()
    profile = imagecodecs.cms_profile("adobergb")
    for name in ("in/1.png", "in/2.png"):
        PIL.Image.new("RGB", (64, 48), (90, 160, 70)).save(name, icc_profile=profile)
    with PIL.Image.open(twice("in", "out", sequence=True) / "2.png") as frame:
        assert frame.info["icc_profile"] == profile and frame.getpixel((9, 9)) == (90, 160, 70)
        shown = ImageCms.profileToProfile(frame, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    assert played(twice("in", "out.mkv", sequence=True))[:3] == pytest.approx(shown.getpixel((0, 0)), abs=2)


def test_transparency_is_kept_or_refused():
    path = make("a.mov", f"{SCENE} -vf format=rgba,pad=80:48:0:0:black@0 -c:v png")
    assert error(played(twice(path, "out.mkv"), "rgba"), played(path, "rgba")) < 0.1
    assert error(played(twice(path, "out") / "%06d.png", "rgba"), played(path, "rgba")) < 0.1
    with pytest.raises(InputError, match="transparency"):
        twice(path, "out.mp4")


@pytest.mark.parametrize(
    ("name", "sound"),
    [
        ("a.avi", "pcm_mulaw -ar 8000"),
        ("a.avi", "adpcm_ima_wav -ar 11025 -ac 2"),
        ("a.avi", "libmp3lame -ar 8000"),
        ("a.avi", "libmp3lame"),
        ("a.avi", "pcm_s16le"),
        ("a.ts", "aac -ac 2"),
        ("a.ts", "ac3 -ac 6"),
        ("a.mov", "pcm_s24be -ar 96000 -ac 8"),
        ("a.mov", "alac"),
        ("a.mkv", "flac -ac 3"),
        ("a.mkv", "libvorbis -ac 4"),
        ("a.mkv", "libopus"),
        ("a.mkv", "pcm_s16le -ac 16"),
        ("a.avi", "wmav2"),
    ],
)
def test_any_sound_goes_into_any_output(name, sound):
    path = make(name, f"{FADE} -f lavfi -i sine=d=0.8 -r 10 -t 0.8 -c:v libx264 -bf 0 -c:a {sound}")
    for ending in ("mp4", "m4v", "mov", "webm", "mkv"):
        with av.open(str(twice(path, f"out.{ending}"))) as file:
            mono = av.AudioResampler("flt", "mono", 8000)
            tone = np.hstack([own.to_ndarray()[0] for frame in file.decode(audio=0) for own in mono.resample(frame)])
        assert len(tone) / 8000 == pytest.approx(0.8, abs=0.3)
        assert np.abs(np.fft.rfft(tone, 8000)).argmax() == pytest.approx(440, abs=2)


def test_every_sound_track_is_kept():
    path = make("a.mkv", f"{SCENE} -f lavfi -i sine=d=0.3 -map 0 -map 1 -map 1 -c:a:0 aac -c:a:1 flac")
    assert [own["codec_type"] for own in streams(twice(path, "out.mp4"))] == ["video", "audio", "audio"]
