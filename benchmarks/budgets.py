"""Whether --memory holds, and what it costs."""

import re
import subprocess

import cv2
import numpy as np
import tifffile
from bench import FUSELET, LARGE, check, noisy, processes, program, save
from pictures import focus_stack, texture

MEDIUM, SMALL = (3000, 4000), (600, 800)


def folder_of(bench, name, frames, suffix, **tiff):
    folder = bench.scratch / name
    if not folder.exists():
        folder.mkdir()
        for index, frame in enumerate(frames()):
            path = folder / f"{index:03d}.{suffix}"
            tifffile.imwrite(path, frame, **tiff) if tiff else save(path, frame)
    return folder


def cases(bench):
    """Each as its name and its arguments, the last of which is the output's ending."""

    def bracket():
        scene = texture(MEDIUM)
        return (np.roll(cv2.convertScaleAbs(scene, alpha=1.25 ** (k - 3)), 3 * k, axis=1) for k in range(7))

    def deep(count, shape):
        return lambda: (frame.astype(np.uint16) * 257 for frame in focus_stack(shape, count, shake=count > 2))

    def bands():
        return texture(LARGE, 1).astype(np.uint16), texture((1000, 1500), 4).astype(np.uint16)

    exposures = folder_of(bench, "bracket", bracket, "jpg")
    yield "seven aligned exposures", ["fuse", exposures, "--preset", "exposure", "--align", "jpg"]
    yield (
        "enhance with six backgrounds",
        ["enhance", exposures / "000.jpg", "--background", exposures / "00[1-6].jpg", "png"],
    )
    pair = folder_of(bench, "pair", lambda: map(noisy, focus_stack(LARGE, 2), (0, 8), (0, 0)), "jpg")
    yield "a pair", ["fuse", pair, "tif"]
    yield "a pair, to WebP", ["fuse", exposures / "00[12].jpg", "webp"]
    yield "a pair, with maps", ["fuse", pair, "--rule", "bp", "--maps", bench.scratch / "maps", "tif"]
    yield "thermal", ["fuse", pair, "--preset", "thermal", "--depth", "16", "png"]
    yield "a hungry rule", ["fuse", exposures / "00[12].jpg", "--rule", "flom", "tif"]
    turned = folder_of(bench, "turned", deep(2, LARGE), "tif", compression="zlib", extratags=[(274, 3, 1, 6)])
    yield "medical, turned deflate TIFFs", ["fuse", turned, "--preset", "medical", "tif"]
    many = folder_of(bench, "many", lambda: focus_stack(SMALL, 300, shake=True), "jpg")
    yield "fuse 300", ["fuse", many, "tif"]
    yield "fuse 40 by bp", ["fuse", many / "0[0-3]*.jpg", "--rule", "bp", "tif"]
    yield "stack 300", ["stack", many, "jpg"]
    stack = folder_of(bench, "stack", lambda: focus_stack(LARGE, 10, shake=True), "jpg")
    yield "stack ten", ["stack", stack, "--depth-map", bench.scratch / "depth.tif", "jpg"]
    yield "stack four by max", ["stack", stack / "00[0-3].jpg", "--rule", "max", "tif"]
    yield "stack five 16-bit TIFFs", ["stack", folder_of(bench, "tiffs", deep(5, LARGE), "tif", metadata=None), "tif"]
    scene = folder_of(bench, "scene", bands, "tif", photometric="minisblack", compression="zlib", planarconfig="contig")
    clip = bench.scratch / "clip.mp4"
    pattern = ["-v", "error", "-f", "lavfi", "-i", "testsrc2=s=3840x2160:d=3", "-preset", "veryfast"]
    subprocess.run([program("ffmpeg"), *pattern, clip], check=True)
    yield "4K video", ["fuse", clip, clip, "mp4"]
    yield "pansharpen", ["pansharpen", scene / "000.tif", scene / "001.tif", "tif"]


@check
def budgets(bench):
    """Each job with no budget, with the least that it accepts, and with twice that"""
    for name, (*arguments, suffix) in cases(bench):
        command = [FUSELET, *arguments, "-o", bench.scratch / f"out.{suffix}", "--overwrite"]
        refusal = subprocess.run([*command, "--memory", "1M"], capture_output=True, text=True).stderr
        least = int(re.search(r"needs about (\d+) MB", refusal)[1])
        runs = processes(command, *([*command, "--memory", f"{size}M"] for size in (least, 2 * least)), rounds=1)
        found = [f"{peak / 1.024:.0f} MB, {time:.1f} s" for time, peak in runs]
        yield f"{name}: {found[0]}; within {least} MB, {found[1]}; within {2 * least} MB, {found[2]}"
