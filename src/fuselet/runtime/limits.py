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

CGROUP = Path("/sys/fs/cgroup")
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
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else cores


def usable_memory() -> int:
    """The bytes that this process can still take."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    room += [limit - used.rss for limit in _numbers("memory.max", "memory/memory.limit_in_bytes")]
    if sys.platform == "linux" and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - used.vms)
    return max(min(room), 0)


def parse_memory(text: str | int) -> int:
    """Bytes, from a number of them or from text such as 2G or 500MB."""
    found = re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(I?B)?", str(text).strip().upper())
    if not found:
        raise InputError(f"memory must be an amount such as 2G or 500M, not {text!r}")
    return int(float(found[1]) * UNITS[found[2]])


def require_memory(needed: float, available: int, job: str) -> None:
    if needed > available:
        raise InputError(f"{job} needs about {_amount(needed)} of memory, and {_amount(available)} is available")


def _amount(size: float) -> str:
    return f"{size / 2**30:.1f} GB" if size >= 2**30 else f"{size / 2**20:.0f} MB"


def _numbers(*names: str) -> list[int]:
    """The positive numbers in those control-group files that exist. Others mean no limit."""
    words = [
        word for name in names if os.access(CGROUP / name, os.R_OK) for word in (CGROUP / name).read_text().split()
    ]
    return [int(word) for word in words if word.isdigit()]
