"""Videos and runs of frames as sources, paired by time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from itertools import count
from pathlib import Path

from fuselet.errors import InputError
from fuselet.files.listing import open_sources
from fuselet.formats import video
from fuselet.formats.reading import is_video
from fuselet.image import Image
from fuselet.image.arrays import as_image
from fuselet.image.stored import loaded

Timed = tuple[Fraction, Callable[[], Image]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Footage:
    name: str
    files: list[Path]
    rate: Fraction
    duration: float | None
    frames: Iterator[Timed]
    clip: video.Clip | None = None


def open_footage(path: Path, rate: Fraction, sequence: bool) -> Footage:
    """A video, a folder or wildcard of frames at `rate`, or one still picture that lasts for ever."""
    if is_video(path):
        clip = video.open_clip(path)

        def decoded() -> Iterator[Timed]:
            for time, frame in video.timed_frames(clip):
                yield time, cache(partial(lambda own: as_image(video.pixels_of(own), str(path)), frame))

        return Footage(str(path), [path], clip.rate, clip.duration, decoded(), clip)
    frames = open_sources(path)
    files = list(dict.fromkeys(frame.tags.path for frame in frames))
    if len(frames) == 1 and path.is_file():
        still = cache(partial(loaded, frames[0]))
        return Footage(str(path), files, Fraction(0), None, ((Fraction(3600 * hour), still) for hour in count()))
    if not sequence:
        raise InputError(f"{path} holds several pictures; pass --sequence if they are a video's frames")
    timed = ((k / rate, cache(partial(loaded, frame))) for k, frame in enumerate(frames))
    return Footage(str(path), files, rate, float(len(frames) / rate), timed)


def paired(sources: Sequence[Footage], leader: Footage) -> Iterator[tuple[Fraction, list[Image]]]:
    """For each of the leader's frames, every source's nearest in time, until one of them ends."""
    followers = [_Follower(source) if source is not leader else None for source in sources]
    for time, picture in leader.frames:
        loaders = [follower.at(time) if follower else picture for follower in followers]
        for source, loader in zip(sources, loaders, strict=True):
            if loader is None:
                logger.warning("%s ends at %.2f s, and so does the result", source.name, time)
                return
        yield time, [loader() for loader in loaders if loader]
    for source in sources:
        if source.duration and leader.duration and source.duration > leader.duration + 2 / source.rate:
            logger.warning("%s ends at %.2f s, and so does the result", leader.name, leader.duration)
            return


class _Follower:
    def __init__(self, source: Footage) -> None:
        self._rate, self._frames = source.rate, source.frames
        self._current, self._next = next(self._frames), next(self._frames, None)

    def at(self, time: Fraction) -> Callable[[], Image] | None:
        while self._next and self._next[0] - time < time - self._current[0]:
            self._current, self._next = self._next, next(self._frames, None)
        ended = self._next is None and time >= self._current[0] + Fraction(19, 20) / self._rate
        return None if ended else self._current[1]
