"""Every job over many kinds of input, to find the slowest."""

from functools import partial

import numpy as np
import tifffile
from bench import FUSELET, check, processes, seconds
from pictures import focus_stack

import fuselet

INPUTS = [
    ((256, 256), 3, "uint8"),
    ((1001, 1499), 1, "uint16"),
    ((1001, 1499), 3, "float32"),
    ((2999, 4001), 3, "uint8"),
    ((8191, 12_289), 1, "uint16"),
]
LARGEST_SCENE = 3000  # larger pictures repeat it


def fusing(option, value):
    def function(a, b, _small, **more):
        return fuselet.fuse([a, b], **{option: value}, **more)

    return function, f"fuse {{a}} {{b}} --{option} {value} -o {{out}} --overwrite"


def scoring(name):
    def function(a, b, _small, **more):
        return fuselet.metrics.score([a, b], b, [name], infrared=a, truth=a, **more)

    return function, f"score {{a}} {{b}} --fused {{b}} --infrared {{a}} --truth {{a}} --metrics {name}"


# Each job as a function and as a command, given two pictures and a reduced copy of one.
JOBS = {
    **{rule: fusing("rule", rule) for rule in ("joint", "bp", "cauchy")},
    **{preset: fusing("preset", preset) for preset in ("thermal", "medical", "exposure")},
    "enhance": (lambda a, b, _, **k: fuselet.enhance(a, b, **k), "enhance {a} --background {b} -o {out} --overwrite"),
    "stack": (lambda a, b, _, **k: fuselet.stack([a, b], **k), "stack {a} {b} -o {out} --overwrite"),
    "pansharpen": (
        lambda _a, _b, small, **k: fuselet.pansharpen(*small, **k),
        "pansharpen {pan} {bands} -o {out} --overwrite",
    ),
}


def pictures_of(shape, channels, dtype):
    scale = {"uint8": 1, "uint16": 257, "float32": 1 / 255}[dtype]
    for frame in focus_stack(tuple(min(side, LARGEST_SCENE) for side in shape), 2, channels):
        more = [(0, side - own) for side, own in zip(shape, frame.shape, strict=False)] + [(0, 0)] * (channels > 1)
        yield np.pad((frame.astype(dtype) * scale).astype(dtype), more, "symmetric")


def table(bench, inputs, jobs):
    """A line for each job: ns a pixel in the library with one worker and two, then the command's s and MB."""
    for shape, channels, dtype in inputs:
        a, b = pictures_of(shape, channels, dtype)
        pan, bands = np.atleast_3d(a)[..., 0].copy(), b[::4, ::4].copy()
        paths = {name: bench.scratch / f"{name}.tif" for name in ("a", "b", "pan", "bands", "out")}
        for path, picture in zip(paths.values(), (a, b, pan, bands), strict=False):
            tifffile.imwrite(path, picture)
        yield f"{shape[1]}×{shape[0]}, {channels} × {dtype}"
        for name, (function, command) in jobs.items():
            calls = (partial(function, a, b, (pan, bands), workers=count) for count in (1, 2))
            one, two = 1e9 * np.array(seconds(*calls, rounds=1, calls=1 + 10**6 // pan.size)) / pan.size
            ((whole, peak),) = processes([FUSELET, *(word.format(**paths) for word in command.split())], rounds=1)
            yield f"    {name}: {one:.0f}, {two:.0f} ns; {whole:.2f} s, {peak:.0f} MB"


@check
def jobs(bench):
    """Every job and preset: ns a pixel in the library with one worker and two; the command's time and memory"""
    yield from table(bench, INPUTS, JOBS)


@check
def rules(bench):
    """Every rule, likewise"""
    yield from table(bench, INPUTS[:3], {rule: fusing("rule", rule) for rule in fuselet.rules.RULES})


@check
def metrics(bench):
    """One metric of each family that is computed together, likewise"""
    families = {metric.family: name for name, metric in reversed(fuselet.metrics.METRICS.items())}
    yield from table(bench, INPUTS[:4], {name: scoring(name) for name in reversed(families.values())})
