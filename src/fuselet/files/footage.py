"""Videos and runs of frames as sources, paired by time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial
from itertools import chain, count
from pathlib import Path

from fuselet.errors import InputError
from fuselet.files.listing import open_sources
from fuselet.formats import video
from fuselet.formats.reading import in_like_colours, is_video
from fuselet.image import Image
from fuselet.image.stored import loaded
from fuselet.image.windows import Shape

Timed = tuple[Fraction, Callable[[], Image]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Footage:
    name: str
    files: list[Path]
    rate: Fraction
    duration: float | None
    frames: Iterator[Timed]
    shape: Shape
    clip: video.Clip | None = None

    def changed(self, change: Callable[[Image], Image]) -> "Footage":
        """With something done to each frame as it is loaded."""
        frames = ((time, cache(partial(lambda own: change(own()), load))) for time, load in self.frames)
        return replace(self, frames=frames)

    def with_first_frame(self) -> tuple["Footage", Image]:
        """To be used in place of this one."""
        first = next(self.frames)
        return replace(self, frames=chain(iter([first]), self.frames)), first[1]()


def open_footage(paths: Sequence[Path], rate: Fraction, sequence: bool) -> list[Footage]:
    """Each a video, a folder or wildcard of frames at `rate`, or one still picture that lasts for ever."""
    runs = {path: open_sources(path) for path in paths if not is_video(path)}
    frames = [frame for run in runs.values() for frame in run]
    alike = dict(zip(frames, in_like_colours(frames), strict=True))
    return [
        _pictures(path, [alike[own] for own in runs[path]], rate, sequence) if path in runs else _video(path)
        for path in paths
    ]


def _video(path: Path) -> Footage:
    clip = video.open_clip(path)
    frames = ((time, cache(partial(clip.image, frame))) for time, frame in video.timed_frames(clip))
    return Footage(str(path), [path], clip.rate, clip.duration, frames, clip.form.shape, clip)


def _pictures(path: Path, frames: Sequence[Image], rate: Fraction, sequence: bool) -> Footage:
    files, shape = list(dict.fromkeys(frame.tags.path for frame in frames)), frames[0].shape
    if len(frames) == 1 and path.is_file():
        still = cache(partial(loaded, frames[0]))
        return Footage(str(path), files, Fraction(0), None, ((Fraction(3600 * hour), still) for hour in count()), shape)
    if not sequence:
        raise InputError(f"{path} holds several pictures; pass --sequence if they are a video's frames")
    timed = ((k / rate, cache(partial(loaded, frame))) for k, frame in enumerate(frames))
    return Footage(str(path), files, rate, float(len(frames) / rate), timed, shape)


def paired(sources: Sequence[Footage], leader: Footage, warns: bool = True) -> Iterator[tuple[Fraction, list[Image]]]:
    """For each of the leader's frames, every source's nearest in time, until one of them ends."""
    followers = [_Follower(source) if source is not leader else None for source in sources]
    for time, picture in leader.frames:
        loaders = [follower.at(time) if follower else picture for follower in followers]
        for source, loader in zip(sources, loaders, strict=True):
            if loader is None:
                if warns:
                    logger.warning("%s ends at %.2f s, and so does the result", source.name, time)
                return
        yield time, [loader() for loader in loaders if loader]
    end = max(time + 1 / leader.rate, Fraction(leader.duration or 0))
    if warns and any(follower and follower.outlasts(end) for follower in followers):
        logger.warning("%s ends at %.2f s, and so does the result", leader.name, end)


class _Follower:
    def __init__(self, source: Footage) -> None:
        self._rate, self._duration, self._frames = source.rate, source.duration or 0, source.frames
        self._current, self._next = next(self._frames), next(self._frames, None)

    def at(self, time: Fraction) -> Callable[[], Image] | None:
        while self._next and self._next[0] - time < time - self._current[0]:
            self._current, self._next = self._next, next(self._frames, None)
        if self._next:
            return self._current[1]
        last_step = max(self._current[0], self._duration - 1 / self._rate)  # a last frame may be shown for long
        return self._current[1] if time < last_step + Fraction(19, 20) / self._rate else None

    def outlasts(self, time: Fraction) -> bool:
        if not self._rate:
            return False
        return self._duration > time + 2 / self._rate if self._duration else bool(self.at(time + 2 / self._rate))
