"""Every job over many kinds of input, to find the slowest; and what limits a cluster."""

import time
from functools import partial

import numpy as np
import tifffile
from bench import FUSELET, LARGE, check, processes, seconds
from pictures import focus_stack

import fuselet
from fuselet.jobs.fusion import recipe
from fuselet.jobs.pictures import checked
from fuselet.jobs.render import develop
from fuselet.runtime.lazy import windows_of
from fuselet.runtime.threads import Workers

INPUTS = [
    ((256, 256), 3, "uint8"),
    ((1001, 1499), 1, "uint16"),
    ((1001, 1499), 3, "float32"),
    ((2999, 4001), 3, "uint8"),
]


def fusing(option, value):
    return lambda *pair, **more: fuselet.fuse(pair, **{option: value}, **more), f"fuse {{a}} {{b}} --{option} {value}"


# Each job as a function and as a command, given two pictures.
JOBS = {
    **{rule: fusing("rule", rule) for rule in ("joint", "bp", "cauchy")},
    **{preset: fusing("preset", preset) for preset in ("thermal", "medical", "exposure")},
    "enhance": (lambda a, b, **k: fuselet.enhance(a, b, **k), "enhance {a} --background {b}"),
    "stack": (lambda a, b, **k: fuselet.stack([a, b], **k), "stack {a} {b}"),
}


def pictures_of(shape, channels, dtype):
    scale = {"uint8": 1, "uint16": 257, "float32": 1 / 255}[dtype]
    return [(frame.astype(dtype) * scale).astype(dtype) for frame in focus_stack(shape, 2, channels)]


@check
def jobs(bench):
    """Nanoseconds a pixel in the library with one worker and two, then the command's seconds and megabytes"""
    for shape, channels, dtype in INPUTS:
        pair = pictures_of(shape, channels, dtype)
        paths = {name: bench.scratch / f"{name}.tif" for name in "ab"}
        for path, picture in zip(paths.values(), pair, strict=True):
            tifffile.imwrite(path, picture)
        yield f"{shape[1]}×{shape[0]}, {channels} × {dtype}"
        for name, (function, command) in JOBS.items():
            times = seconds(*(partial(function, *pair, workers=count) for count in (1, 2)), rounds=1, calls=1)
            words = [word.format(**paths) for word in command.split()]
            ((whole, peak),) = processes([FUSELET, *words, "-o", bench.scratch / "out.tif", "--overwrite"], rounds=1)
            one, two = 1e9 * np.array(times) / np.prod(shape)
            yield f"    {name}: {one:.0f}, {two:.0f} ns; {whole:.2f} s, {peak:.0f} MB"


@check
def metrics(bench):
    """Nanoseconds a pixel for each metric, 1499×1001 grey"""
    pair = pictures_of((1001, 1499), 1, "uint8")
    for name, metric in fuselet.metrics.METRICS.items():
        (own,) = seconds(partial(metric, pair, pair[0]), rounds=1, calls=1)
        yield f"{name}: {1e9 * own / pair[0].size:.0f}"


class Timed(Workers):
    """Counts the time in work that a cluster would take over."""

    remote = 0

    def distribute(self, function, items):
        for item in items:
            start = time.perf_counter()
            result = function(item)
            self.remote += time.perf_counter() - start
            yield result


@check
def tiles(bench):
    """A 24 MP colour pair on one core, without files: what a cluster's workers do, and what its client keeps"""
    pair = list(focus_stack(LARGE, 2))
    for rule in ("joint", "bp", "cauchy"):
        fuselet.fuse([picture[:512, :512] for picture in pair], rule)
        start = time.perf_counter()
        with Timed(1) as workers:
            image = develop(recipe(checked(pair, None), rule, None), None, workers, None, False).image
            count = sum(1 for _ in workers.distribute(image.read, windows_of(image)))
        kept = time.perf_counter() - start - workers.remote
        yield (
            f"{rule}: {count} tiles of {np.prod(LARGE) / count / 1e6:.2f} MP, "
            f"each {1000 * workers.remote / count:.1f} ms on a worker and {1000 * kept / count:.1f} ms on the client"
        )
