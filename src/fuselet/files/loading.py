"""From files to the pictures that jobs take."""

from collections.abc import Sequence
from pathlib import Path

from fuselet.formats.frame import Frame
from fuselet.formats.reading import open_frames
from fuselet.jobs.sources import Picture
from fuselet.runtime.threads import Workers


def frames_of(paths: Sequence[Path]) -> list[Frame]:
    return [frame for path in paths for frame in open_frames(path)]


def load(frames: Sequence[Frame], workers: int | None) -> list[Picture]:
    with Workers(workers) as pool:
        return pool.map(lambda frame: Picture(frame.decode(), frame.name), frames)
