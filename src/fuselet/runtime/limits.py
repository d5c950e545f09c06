"""What fuselet accepts, and what this machine or container allows."""

import math
import os
import re
import sys
from pathlib import Path

import psutil

from fuselet.errors import InputError

MOST_PIXELS = 2**32
MOST_BANDS = 1024
MOST_FRAMES = 100_000

CGROUP, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def check_size(name: object, shape: tuple[int, ...], frames: int = 1) -> None:
    """Refuse an (H, W) or (H, W, C) picture that is past the limits."""
    if shape[0] * shape[1] > MOST_PIXELS:
        raise InputError(f"{name} is too large: {shape[1]}×{shape[0]} pixels, and the limit is {MOST_PIXELS:,} in all")
    if math.prod(shape[2:]) > MOST_BANDS:
        raise InputError(f"{name} has {shape[2]} bands, and the limit is {MOST_BANDS}; channels must be the last axis")
    if frames > MOST_FRAMES:
        raise InputError(f"{name} has {frames} frames, and the limit is {MOST_FRAMES:,}")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for group in _groups("cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        cores = min(cores, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else cores
    return cores


def usable_memory() -> int:
    """The bytes that this process can still take."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        # What others in the group hold counts too, but not cached files, which give way.
        held = map(int, re.findall(r"(?m)^(?:anon|shmem|total_rss|total_shmem) (\d+)", _text(group / "memory.stat")))
        taken = max(used.rss, sum(held))
        room += [limit - taken for limit in _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")]
    if sys.platform == "linux" and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - used.vms)
    return max(min(room), 0)


def parse_memory(text: str | int) -> int:
    """Bytes, from a number of them or from text such as 2G or 500MB."""
    found = re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(I?B)?", str(text).strip().upper())
    if not found:
        raise InputError(f"memory must be an amount such as 2G or 500M, not {text!r}")
    return int(float(found[1]) * UNITS[found[2]])


def shortage(needed: int, available: int, job: str, resource: str) -> InputError:
    return InputError(f"{job} needs about {_amount(needed)} of {resource}, and {_amount(available)} is available")


def _amount(size: float) -> str:
    return f"{size / 2**30:.1f} GB" if size >= 10 * 2**30 else f"{math.ceil(size / 2**20)} MB"


def _groups(controller: str) -> list[Path]:
    """This process's control groups, in either version, and all that enclose them: any may set a limit."""
    groups = [CGROUP, CGROUP / controller]
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):/(.+)", _text(MEMBERSHIP)):
        if controller in controllers.split(",") or not controllers:
            root = CGROUP / controller if controllers else CGROUP
            groups += [root / own for own in (Path(path), *Path(path).parents[:-1])]
    return groups


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in those files that exist. Other words mean no limit."""
    return [int(word) for name in names for word in _text(group / name).split() if word.isdigit()]


def _text(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if os.access(path, os.R_OK) else ""
