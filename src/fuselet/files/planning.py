"""The one place where memory is planned: from the headers, how many threads run, and whether sources go by window."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fuselet.engine.job import Job
from fuselet.errors import InputError
from fuselet.files.footprints import (
    LATER_BYTES,
    PROGRAM_BYTES,
    align_footprint,
    footprint,
    scratch_bytes,
    video_footprint,
    volume_footprint,
)
from fuselet.files.options import Options
from fuselet.fusion.job import FusionJob
from fuselet.image import Image, Stored
from fuselet.image.scratch import Scratch
from fuselet.image.stored import all_loaded
from fuselet.image.volume import Volume
from fuselet.runtime.limits import parse_memory, shortage, usable_memory
from fuselet.runtime.threads import Workers, thread_count

FEWEST_THREADS = 2  # with fewer, a budget could cost more than twice the time


@dataclass(frozen=True)
class MemoryPlan:
    threads: int
    by_window: bool = False
    scratch_folder: Path | None = None
    """None on a cluster, whose workers read their own windows."""

    @contextmanager
    def applied(self, images: Sequence[Image]) -> Iterator[Sequence[Image]]:
        with ExitStack() as stack:
            scratch = stack.enter_context(closing(Scratch(self.scratch_folder))) if self.scratch_folder else None

            def marked(stored: Stored) -> Stored:
                return replace(stored, by_window=bool(scratch or stored.decode_window), scratch=scratch)

            yield [replace(image, pixels=marked(image.pixels)) for image in images] if self.by_window else images


def plan_memory(job: Job, time_points: Sequence[Sequence[Image]], output: Path, options: Options) -> MemoryPlan:
    """The quickest way that fits. Each later one that is tried needs less, so a smaller budget never uses more."""
    images, threads, room = time_points[0], thread_count(options.workers), room_for(options.memory)
    whole, by_window = (partial(footprint, job, time_points, output, options.depth, own) for own in (False, True))
    if options.scheduler:
        decoded = sum(image.bytes for image in images if not image.pixels.decode_window)
        if (needed := by_window(threads) + decoded) > room:
            raise _too_large(needed, room, images)
        return MemoryPlan(threads, by_window=True)
    for count in range(threads, min(threads, FEWEST_THREADS) - 1, -1):
        if whole(count) <= room:
            return MemoryPlan(count)
        if by_window(count) <= room:
            return MemoryPlan(count, True, _scratch_folder(output, scratch_bytes(job, images)))
    raise _too_large(min(whole(count), by_window(count)), room, images)


def fits_side_by_side(job: Job, images: Sequence[Image], output: Path, options: Options, count: int) -> bool:
    each = footprint(job, [images], output, options.depth, False, 1) - PROGRAM_BYTES
    return PROGRAM_BYTES + count * each <= room_for(options.memory)


def require_room_for_video(job: FusionJob, frames: Sequence[Image], options: Options) -> None:
    if (needed := video_footprint(job, frames, thread_count(options.workers))) > (room := room_for(options.memory)):
        raise _too_large(needed, room, frames)


def require_room_to_align(images: Sequence[Image], options: Options) -> int:
    """Returns the number of pictures that fit at once."""
    room = room_for(options.memory)
    if fitting := [
        count for count in range(1, thread_count(options.workers) + 1) if align_footprint(images, count) <= room
    ]:
        return fitting[-1]
    raise _too_large(align_footprint(images, 1), room, images)


def require_room_for_volumes(volumes: Sequence[Volume], options: Options) -> None:
    if (needed := volume_footprint(volumes, thread_count(options.workers))) > (room := room_for(options.memory)):
        raise shortage(needed, room, f"{max(volumes, key=lambda own: own.bytes).name} is too large: the job", "memory")


def load_whole(images: Sequence[Image], workers: int | None, memory: str | int | None = None) -> list[Image]:
    if (needed := PROGRAM_BYTES + 2 * sum(image.bytes for image in images)) > room_for(memory):
        raise _too_large(needed, room_for(memory), images)
    with Workers(workers) as pool:
        return all_loaded(images, pool)


def room_for(memory: str | int | None) -> int:
    """For the whole process, the program included."""
    free = PROGRAM_BYTES + usable_memory() - LATER_BYTES
    return free if memory is None else min(parse_memory(memory), free)


def _too_large(needed: int, room: int, images: Sequence[Image]) -> InputError:
    largest = max(images, key=lambda image: image.bytes)
    size = f"{largest.shape[1]}×{largest.shape[0]} pixels"
    return shortage(
        needed, room, f"{largest.name}, of {size}, is too large: the job on {len(images)} pictures", "memory"
    )


def _scratch_folder(output: Path, needed: int) -> Path:
    """Beside the output, since the system's temporary folder may itself be in memory."""
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if needed > (free := shutil.disk_usage(folder).free):
        raise shortage(needed, free, "the job is too large for the memory, and so", f"scratch space in {folder}")
    return folder
