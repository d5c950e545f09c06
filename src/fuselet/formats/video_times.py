"""When each frame of a video is shown, whatever its container says."""

from collections import deque
from fractions import Fraction
from typing import Any

B_FRAME = 3
MOST_DELAY = 64  # packets that a decoder may hold back
LONGEST_GAP = 10  # in seconds or frames: more is a break in a broadcast's clock, as it is for ffmpeg


class Clock:
    """Told of each packet and then of each frame, it gives rising times from 0. Decoders keep the display order."""

    def __init__(self, unit: Fraction, step: Fraction, may_jump: bool) -> None:
        self._unit, self._step, self._may_jump = unit, step, may_jump
        self._waiting: deque[int] = deque(maxlen=MOST_DELAY)
        self._has_b_frames = self._reorders = False
        self._sent: int | None = None
        self._last: Fraction | None = None
        self.origin = Fraction(0)
        """The file's time, in seconds, at time 0."""

    def note(self, packet: Any) -> None:
        if packet.pts is not None:
            self._reorders |= self._sent is not None and packet.pts < self._sent
            self._sent = packet.pts
            self._waiting.append(packet.pts)

    def time_of(self, frame: Any) -> Fraction:
        stamp = self._stamp_of(frame)
        if self._last is None:
            self.origin, self._last = (stamp or 0) * self._unit, Fraction(0)
            return self._last
        gap = self._step if stamp is None else stamp * self._unit - self.origin - self._last
        if gap < -2 * self._step or (self._may_jump and gap > LONGEST_GAP * max(self._step, Fraction(1))):
            self.origin, gap = self.origin + gap - self._step, self._step  # recordings joined end to end
        self._last += gap if gap > 0 else self._step / 2
        return self._last

    def _stamp_of(self, frame: Any) -> int | None:
        """AVI, and what was copied from it or from a bare stream, has its times in the order of decoding."""
        self._has_b_frames |= frame.pict_type == B_FRAME
        if self._reorders or frame.pts is None or not self._waiting:
            return frame.pts
        is_shuffled = self._has_b_frames and self._last is not None
        while not is_shuffled and len(self._waiting) > 1 and self._waiting[0] < frame.pts:
            self._waiting.popleft()  # a packet that gave no frame
        return self._waiting.popleft()
