"""Whole commands beside other programs, and how well a second worker is used."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tifffile
from bench import FUSELET, LARGE, check, processes, program, save, seconds
from breadth import JOBS, pictures_of
from pictures import focus_stack, texture
from speed import beside_focusweave, stack_folder


def beside(ours, theirs, peer):
    return (
        f"{ours[0]:.2f} s, {ours[1]:.0f} MB; {peer} {theirs[0]:.2f} s, {theirs[1]:.0f} MB; {theirs[0] / ours[0]:.2f}×"
    )


def bracket(folder):
    light = texture(LARGE) / np.float32(128) * np.geomspace(0.1, 2, LARGE[1], dtype=np.float32)[:, None]
    for index, gain in enumerate((0.25, 1, 4)):
        frame = cv2.convertScaleAbs(cv2.pow(np.minimum(gain * light, 1), 1 / 2.2), alpha=255)
        yield save(folder / f"still/{index}.jpg", frame)
        warp = cv2.getRotationMatrix2D((3000, 2000), 0.2 * (index - 1), 1) + np.outer((7, -5), (0, 0, index))
        save(folder / f"shaken/{index}.jpg", cv2.warpAffine(frame, warp, LARGE[::-1], borderMode=cv2.BORDER_REFLECT))


@check
def exposure_speed(bench):
    """fuse --preset exposure, three 24 MP JPEGs, whole process; then hand-held with --align, which enfuse is spared"""
    paths, output = list(bracket(bench.scratch)), bench.scratch / "out.jpg"
    fuse = [FUSELET, "fuse", "--preset", "exposure", "-o", output, "--overwrite"]
    theirs, *ours = processes(
        [program("enfuse"), "-o", output, *paths], [*fuse, *paths], [*fuse, bench.scratch / "shaken", "--align"]
    )
    yield from (beside(own, theirs, "enfuse") for own in ours)


def clips(folder, shape, count):
    """A slow pan with fresh noise in each frame: grey, and then in colour."""
    for channels in (1, 3):
        ground = save(folder / "ground.png", texture((shape[0], shape[1] + 2 * count), channels, channels))
        pan = f"crop={shape[1]}:{shape[0]}:2*n:0,format=yuv420p,noise=c0s=3:c0f=t"
        path = folder / f"{shape[0]}_{channels}.mp4"
        arguments = "-v", "error", "-y", "-loop", 1, "-i", ground, "-vf", pan, "-frames:v", count, "-preset", "veryfast"
        subprocess.run(list(map(str, [program("ffmpeg"), *arguments, path])), check=True)
        yield path


@check
def video_speed(bench):
    """fuse --preset thermal, H.264 to H.264, beside ffmpeg's plain average with the same encoder settings"""
    for shape, count in (((360, 640), 750), ((1080, 1920), 150)):
        (heat, visible), output = clips(bench.scratch, shape, count), bench.scratch / "out.mp4"
        blend = "-filter_complex blend=all_mode=average -c:v libx264 -preset veryfast -crf 18 -y".split()
        ours, theirs = processes(
            [FUSELET, "fuse", heat, visible, "--preset", "thermal", "-o", output, "--overwrite"],
            ["ffmpeg", "-i", heat, "-i", visible, *blend, output],
        )
        yield f"{shape[0]}p, {count} frames: {beside(ours, theirs, 'ffmpeg')}"


@check
def deep_stack(bench):
    """stack, five 24 MP 16-bit deflate TIFFs, whole process"""
    (folder := bench.scratch / "deep").mkdir()
    for index, frame in enumerate(focus_stack(LARGE, 5, shake=True)):
        deep = frame * np.uint16(256) + np.random.default_rng(index).integers(0, 256, frame.shape, np.uint8)
        tifffile.imwrite(
            folder / f"{index}.tif", deep, compression="zlib", compressionargs={"level": 1}, predictor=True
        )
    yield beside_focusweave(bench, folder, "tif")


@check
def second_worker(_bench):
    """Every job at 12 MP with OpenCV on one thread: one worker's time, two workers' gain, and the serial share"""
    a, b = pictures_of((2999, 4001), 3, "uint8")
    small, threads = (a[..., 0].copy(), b[::4, ::4].copy()), cv2.getNumThreads()
    cv2.setNumThreads(1)
    for name, (function, _) in JOBS.items():
        one, two = seconds(*(partial(function, a, b, small, workers=count) for count in (1, 2)), rounds=3, calls=2)
        yield f"{name}: {1000 * one:.0f} ms, {one / two:.2f}×, {max(2 * two / one - 1, 0):.0%} by Amdahl's law"
    cv2.setNumThreads(threads)


@check
def outputs(bench):
    """fuse, a 24 MP colour pair of TIFFs, to each format; then Q_CB and Q_CV at 100 MP"""
    folder = stack_folder(bench, 2, "tif", False)
    for ending in (
        "tif",
        "tif --compression deflate",
        "tif --compression lzw",
        "tif --compression zstd",
        "png",
        "jpg",
        "zarr",
    ):
        name, *options = ending.split()
        ((time, peak),) = processes(
            [FUSELET, "fuse", folder, "-o", bench.scratch / f"out.{name}", "--overwrite", *options]
        )
        yield f"{ending}: {time:.2f} s, {peak:.0f} MB"
    a, b = (
        save(bench.scratch / f"large{k}.tif", own) for k, own in enumerate(pictures_of((8191, 12_289), 1, "uint16"))
    )
    for metric in ("qcb", "qcv"):
        ((time, peak),) = processes([FUSELET, "score", a, b, "--fused", b, "--metrics", metric], rounds=1)
        yield f"{metric}: {time:.1f} s, {peak:.0f} MB"


@check
def raw_stack(bench):
    """stack, five 24 MP DNGs, whole process"""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from raw_files import dng

    (folder := bench.scratch / "raw").mkdir()
    for index, frame in enumerate(focus_stack(LARGE, 5, 1, shake=True)):
        dng(folder / f"{index}.dng", frame * np.uint16(12), (100, 100, 100))
    ((time, peak),) = processes([FUSELET, "stack", folder, "-o", bench.scratch / "out.tif", "--overwrite"], rounds=1)
    yield f"{time:.1f} s, {peak:.0f} MB"
