"""Focus stacks with a known answer. They are of the kind that the network was fitted to, but not among its scenes."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
from alignment import shaken
from bench import check, load, save

import fuselet
from fuselet.metrics import psnr

sys.path.append(str(Path(__file__).parents[1] / "training"))
from stacks import random_stack

SEEDS, SHAPE, COUNTS = range(1_000_000, 1_000_040), (384, 512), range(5, 25)
SHINE = """
import sys
from shinestacker import FocusStack, PyramidStack, StackJob
job = StackJob("job", sys.argv[1], input_path="frames")
job.add_action(FocusStack("shine", PyramidStack()))
job.run()
"""


@cache
def scenes():
    stacks = ([np.rint(255 * own.clip(0, 1)).astype(np.uint8) for own in random_stack(seed, SHAPE)] for seed in SEEDS)
    return [(frames, truth) for frames, truth in stacks if len(frames) in COUNTS]


def by_focusweave(bench, folder):
    command = [bench.peer("focusweave", "focusweave"), folder / "frames", "--output", folder / "out.png", "--no-align"]
    subprocess.run(command, check=True, capture_output=True)
    return load(folder / "out.png")


def by_shine_stacker(bench, folder):
    subprocess.run([bench.peer("shinestacker"), "-c", SHINE, folder], check=True, capture_output=True, cwd=folder)
    return load(next((folder / "shine").iterdir()))


@check
def rendered_stacks(bench):
    """PSNR of stack --no-align on generated stacks"""
    ours = np.array([psnr(truth, fuselet.stack(frames, align=False)) for frames, truth in scenes()])
    yield f"{ours.mean():.1f} dB over {len(ours)} scenes"
    for number, (frames, _) in enumerate(scenes()):
        for k, frame in enumerate(frames):
            save(bench.scratch / f"scene{number}/frames/{k:02}.png", frame)
    for name, peer in (("focusweave", by_focusweave), ("Shine Stacker", by_shine_stacker)):
        theirs = [psnr(truth, peer(bench, bench.scratch / f"scene{k}")) for k, (_, truth) in enumerate(scenes())]
        yield f"{name} {np.mean(theirs):.1f} dB, ahead on {(theirs > ours).sum()}"


@check
def handheld(bench):
    """PSNR that stack --no-crop loses when those frames breathe and shake, a border left out"""
    losses, inside = [], np.s_[48:-48, 64:-64]
    for frames, truth in scenes():
        moved = shaken(frames, np.random.default_rng(0))[0]
        try:
            steady, held = fuselet.stack(frames, align=False), fuselet.stack(moved, crop=False)
        except fuselet.InputError:
            continue
        losses.append(psnr(truth[inside], steady[inside]) - psnr(truth[inside], held[inside]))
    yield f"median {np.median(losses):.1f} dB, {max(losses):.1f} at most; {len(scenes()) - len(losses)} refused"
