"""Speed and memory, each beside its peer in the same run."""

import subprocess
import sys

import cv2
import numpy as np
import tifffile
from bench import FUSELET, HD, LARGE, check, processes, save, seconds
from pictures import focus_stack, texture

import fuselet
from fuselet import dtcwt

PEER_TRANSFORM = """
import dtcwt, numpy, time
image, transform = numpy.random.rand(2048, 2048).astype("f4"), dtcwt.Transform2d("antonini", "qshift_06")
times = []
for _ in range(3):
    start = time.perf_counter()
    pyramid, middle = transform.forward(image, 4), time.perf_counter()
    transform.inverse(pyramid)
    times.append((middle - start, time.perf_counter() - middle))
print(*numpy.median(times, axis=0))
"""


def beside(ours, theirs, peer):
    return f"{1000 * ours:.1f} ms; {peer} {1000 * theirs:.0f} ms; {theirs / ours:.1f}×"


def peer_transform(bench):
    return map(float, subprocess.check_output([bench.peer("dtcwt"), "-c", PEER_TRANSFORM]).split())


def beside_mertens(*functions):
    pair, mertens = list(focus_stack(HD, 2)), cv2.createMergeMertens()
    theirs, *ours = seconds(lambda: mertens.process(pair), *functions)
    return [beside(own, theirs, "MergeMertens") for own in ours]


def stack_folder(bench, count, suffix, shake):
    folder = bench.scratch / f"stack{count}"
    if not folder.exists():
        for index, frame in enumerate(focus_stack(LARGE, count, shake=shake)):
            save(folder / f"{index:03d}.{suffix}", frame)
    return folder


def beside_focusweave(bench, folder, suffix, *options):
    output = bench.scratch / f"out.{suffix}"
    ours, theirs = processes(
        [FUSELET, "stack", folder, "-o", output, "--overwrite", *options],
        [bench.peer("focusweave", "focusweave"), folder, "--output", output, *options],
    )
    ratio = theirs[0] / ours[0]
    return f"{ours[0]:.2f} s, {ours[1]:.0f} MB; focusweave {theirs[0]:.2f} s, {theirs[1]:.0f} MB; {ratio:.1f}×"


@check
def transform_speed(bench):
    """Forward and inverse transform, 2048², float32, 4 levels"""
    image = texture((2048, 2048), 1).astype(np.float32)
    yield beside(*seconds(lambda: dtcwt.inverse(dtcwt.forward(image))), sum(peer_transform(bench)), "dtcwt")


@check
def bp_speed(bench):
    """fuse with bp, 2048² grey pair, beside two forward transforms and an inverse"""
    pair, (forward, inverse) = list(focus_stack((2048, 2048), 2, 1)), peer_transform(bench)
    yield beside(*seconds(lambda: fuselet.fuse(pair, "bp")), 2 * forward + inverse, "dtcwt")


@check
def fuse_speed(bench):
    """fuse, 1080p colour pair"""
    pair = list(focus_stack(HD, 2))
    yield from beside_mertens(lambda: fuselet.fuse(pair))


@check
def thermal_speed(bench):
    """The thermal preset, 1080p grey and colour: a still, then a frame of video. The peer fuses two in colour."""
    pair, stream = [texture(HD, 1, 1), texture(HD)], fuselet.Stream(preset="thermal")
    yield from beside_mertens(lambda: fuselet.fuse(pair, preset="thermal"), lambda: stream(pair))


@check
def enhance_speed(bench):
    """enhance, a 1080p colour frame of video"""
    night, stream = texture(HD, seed=1) // 4, fuselet.Stream(background=texture(HD))
    yield from beside_mertens(lambda: stream(night))


@check
def tiff_stack(bench):
    """stack --no-align, two 24 MP TIFFs, whole process"""
    yield beside_focusweave(bench, stack_folder(bench, 2, "tif", False), "tif", "--no-align")


@check
def jpeg_stack(bench):
    """stack, ten 24 MP JPEGs, whole process"""
    yield beside_focusweave(bench, stack_folder(bench, 10, "jpg", True), "jpg")


@check
def long_stack(bench):
    """stack, 10 and 100 JPEGs of 24 MP"""
    for count in (10, 100):
        command = [
            FUSELET,
            "stack",
            stack_folder(bench, count, "jpg", True),
            "-o",
            bench.scratch / "out.jpg",
            "--overwrite",
        ]
        ((time, memory),) = processes(command, rounds=1)
        yield f"{count} frames: {time / count:.2f} s each, {memory:.0f} MB"


@check
def real_stack(bench):
    """stack, stacks/pcb, whole process"""
    yield beside_focusweave(bench, bench.folder("stacks/pcb"), "jpg")


def tiled_file(path, shape, patch):
    """An uncompressed tiled TIFF that repeats a patch of 1024²."""
    corners = ((top % 1024, left % 1024) for top in range(0, shape[0], 256) for left in range(0, shape[1], 256))
    tiles = (patch[top : top + 256, left : left + 256] for top, left in corners)
    tifffile.imwrite(path, tiles, shape=(*shape, *patch.shape[2:]), dtype=patch.dtype, tile=(256, 256), metadata=None)
    return path


@check
def out_of_core(bench):
    """fuse (8-bit colour) and pansharpen (16-bit, 3 bands, ratio 4) on tiled TIFFs with --memory 1G"""
    pair, bands = list(focus_stack((1024, 1024), 2)), texture((1024, 1024)).astype(np.uint16) * 40
    for shape in (LARGE, (10_000, 10_000), (20_000, 20_000)):
        jobs = {
            "fuse": [(shape, frame) for frame in pair],
            "pansharpen": [(shape, bands[..., 1]), ((shape[0] // 4, shape[1] // 4), bands)],
        }
        for job, inputs in jobs.items():
            paths = [tiled_file(bench.scratch / f"tiled{index}.tif", *own) for index, own in enumerate(inputs)]
            command = [FUSELET, job, *paths, "-o", bench.scratch / "out.tif", "--overwrite", "--memory", "1G"]
            ((time, peak),) = processes(command, rounds=1)
            pixels = np.prod(shape)
            yield f"{job}, {pixels // 10**6} MP: {time:.1f} s, {1e9 * time / pixels:.0f} ns a pixel, {peak:.0f} MB"


def plain_qabf(sources, fused):
    def edges(image):
        along, down = (
            cv2.Sobel(image, cv2.CV_64F, *order, borderType=cv2.BORDER_CONSTANT) for order in ((1, 0), (0, 1))
        )
        return np.sqrt(along**2 + down**2), np.where(along == 0, np.pi / 2, np.arctan(-down / (along + 1e-300)))

    (size, angle), kept, total = edges(fused), 0, 0
    for own, own_angle in map(edges, sources):
        share, turn = np.minimum(size, own) / (np.maximum(size, own) + 1e-300), np.abs(own_angle - angle) / (np.pi / 2)
        kept += (0.9994 * 0.9879 * own / (1 + np.exp(7.5 - 15 * share)) / (1 + np.exp(22 * turn - 4.4))).sum()
        total += own.sum()
    return kept / total


@check
def metric_speed(bench):
    """metrics.qabf, 2048²"""
    *sources, fused = focus_stack((2048, 2048), 3, 1)
    yield beside(
        *seconds(lambda: fuselet.metrics.qabf(sources, fused), lambda: plain_qabf(sources, fused), calls=2), "NumPy"
    )


@check
def start_up(bench):
    """Start-up: --help, a 520² pair, and the first run ever"""
    pair = [save(bench.scratch / f"{index}.jpg", frame) for index, frame in enumerate(focus_stack((520, 520), 2))]
    fuse = [FUSELET, "fuse", *pair, "-o", bench.scratch / "out.png", "--overwrite"]
    (numba, _), *ours = processes([sys.executable, "-c", "import numba"], [FUSELET, "--help"], fuse, rounds=9)
    for name, (time, _) in zip(("--help", "a pair"), ours, strict=True):
        yield f"{name}: {time:.2f} s, {time / numba:.1f} times `import numba`"
    ((time, _),) = processes(["env", f"NUMBA_CACHE_DIR={bench.scratch / 'cache'}", *fuse], rounds=1)
    yield f"first run: {time:.1f} s"


@check
def memory(bench):
    """fuse, a 24 MP colour pair of TIFFs, whole process"""
    for rule in ("joint", "bp", "cauchy"):
        folder = stack_folder(bench, 2, "tif", False)
        ((time, peak),) = processes(
            [FUSELET, "fuse", folder, "--rule", rule, "-o", bench.scratch / "out.tif", "--overwrite"]
        )
        yield f"{rule}: {time:.2f} s, {peak:.0f} MB"
