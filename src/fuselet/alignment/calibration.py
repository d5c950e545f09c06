"""One alignment for a whole video, from several frames that have something in them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fuselet.alignment.aligning import Aligner, thumbnails_of
from fuselet.alignment.record import Alignment
from fuselet.errors import InputError
from fuselet.image import Image, Window
from fuselet.image.warping import corners_of
from fuselet.runtime.threads import Workers

ENOUGH = 5
APART = 6  # frames between those that are tried
MOST_FAILURES = 10  # each twice as far from the next, so they span minutes


class Calibration:
    def __init__(self, aligner: Aligner) -> None:
        self._aligner, self._found = aligner, list[Alignment]()
        self._failures, self._wait = list[InputError](), 0

    @property
    def is_done(self) -> bool:
        return len(self._found) >= ENOUGH or len(self._failures) >= MOST_FAILURES

    def offer(self, images: Sequence[Image], usual: Callable[[], int], workers: Workers, is_live: bool = False) -> None:
        """Each frame in turn. Live ones cannot wait, so all are tried until one succeeds."""
        self._wait -= 1
        if (self._wait > 0 or self.is_done) and (self._found or not is_live):
            return
        thumbnails = thumbnails_of(images, workers)
        if any(own.is_blank for own in thumbnails):
            self._failures = self._failures if self._found or not is_live else []
            return
        try:
            found = self._aligner(images, usual(), workers, thumbnails)
            # Local corrections belong to one moment.
            self._found.append(replace(found, pictures=[replace(own, bend=None) for own in found.pictures]))
            self._wait, self._failures = APART, []
        except InputError as error:
            self._wait, self._failures = 1 << len(self._failures), [*self._failures[1 - MOST_FAILURES :], error]

    def best(self) -> Alignment | None:
        """The one that the others agree with most. None while all frames were blank."""
        if self._failures and not self._found:
            raise self._failures[-1]
        if len(self._found) < 3:
            return next(iter(self._found), None)
        alike = [own for own in self._found if own.reference == self._found[0].reference]
        corners = corners_of(Window.whole(alike[0].shape))
        outlines = np.array([[own.map(k, corners) for k in range(len(own.pictures))] for own in alike])
        return alike[np.abs(outlines - outlines[:, None]).sum(axis=(1, 2, 3, 4)).argmin()]
