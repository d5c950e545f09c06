"""What the checks share: data, peers and clocks."""

import shutil
import statistics
import subprocess
import sys
import time
import venv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

CHECKS = {}
HD, LARGE = (1080, 1920), (4000, 6000)
FUSELET = str(Path(sys.executable).with_name("fuselet"))
PEERS = {
    "dtcwt": ["dtcwt==0.14.0", "numpy<2", "setuptools"],
    "focusweave": ["focusweave"],
    "shinestacker": ["shinestacker"],
}
# A child's peak memory counts what its parent held when it forked, so a small process starts it.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


class Missing(Exception):
    pass


def check(function):
    CHECKS[function.__name__] = function
    return function


@dataclass
class Bench:
    data: Path | None
    peers: Path
    scratch: Path

    def folder(self, name):
        if not (self.data and (self.data / name).exists()):
            raise Missing(f"--data with {name}")
        return self.data / name

    def scenes(self, name):
        return [[load(path) for path in sorted(scene.iterdir())] for scene in sorted(self.folder(name).iterdir())]

    def peer(self, name, program="python"):
        home = self.peers / name
        if not (home / "installed").exists():
            venv.create(home, with_pip=True, clear=True)
            if subprocess.run([home / "bin/pip", "install", "--quiet", *PEERS[name]], capture_output=True).returncode:
                raise Missing(f"{name}, which does not install on this Python (the stackers need 3.12)")
            (home / "installed").touch()
        return home / "bin" / program


def program(name):
    if not shutil.which(name):
        raise Missing(f"{name} on PATH")
    return name


def load(path):
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return image[..., 2::-1].copy() if image.ndim == 3 else image


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(
        str(path),
        image[..., ::-1] if image.ndim == 3 else image,
        [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (path.suffix == ".tif"),
    )
    return path


def noisy(image, sigma, seed):
    """A grey picture stored as RGB stays grey."""
    shape = (*image.shape[:2], 1) if image.ndim == 3 and not np.ptp(image, axis=2).any() else image.shape
    return np.clip(np.rint(image + np.random.default_rng(seed).normal(0, sigma, shape)), 0, 255).astype(np.uint8)


def seconds(*functions, rounds=5, calls=5):
    """Each function's median time. They take turns, so that all meet the same noise on the machine."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            function()
            for _ in range(calls):
                start = time.perf_counter()
                function()
                own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def processes(*commands, rounds=3):
    """Each command's median seconds and megabytes."""
    runs = [[_process(command) for command in commands] for _ in range(rounds)]
    return np.median(runs, axis=0).tolist()


def _process(command):
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *map(str, command)], capture_output=True, text=True, check=True
    )
    return list(map(float, done.stdout.split()))
