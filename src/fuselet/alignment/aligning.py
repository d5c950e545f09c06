"""The one aligner, as the public function and as jobs hold it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fuselet.alignment.finding import found_alignment
from fuselet.alignment.record import Alignment, Registration
from fuselet.alignment.sensors import near
from fuselet.alignment.thumbnail import Thumbnail, thumbnail_of
from fuselet.errors import InputError, require_whole_number
from fuselet.image import Image
from fuselet.image.arrays import ImageLike, Masks, as_images
from fuselet.image.warping import stretching
from fuselet.runtime.threads import Workers


def align(
    images: Iterable[ImageLike], reference: int | None = None, *, masks: Masks = None, workers: int | None = None
) -> Alignment:
    """Find how pictures of one scene lie on one another. They may differ in size, sensor, exposure and focus.

    `reference` is the index of the picture that stays put. By default it is the largest, or the one in colour; of a
    bracket, the best exposed; of a pair, the first; and of a stack, the middle one.
    A picture whose place cannot be verified is named in an `InputError`.

    >>> import numpy as np
    >>> scene = np.random.default_rng(0).random((50, 60)).repeat(4, axis=0).repeat(4, axis=1)
    >>> align([scene[5:, 8:], scene[:-5, :-8]]).map(1, [(100, 100)]).round().tolist()
    [[108.0, 105.0]]
    """
    with Workers(workers) as pool:
        return Aligner(reference=reference)(as_images(images, masks), None, pool)


@dataclass(frozen=True)
class Aligner:
    saved: Alignment | None = None
    reference: int | None = None
    stated: Alignment | None = None
    """What a camera says of its own two pictures, the wider second, which serves unless they show better."""

    @classmethod
    def of(cls, align: bool | Alignment, reference: int | None) -> "Aligner | None":
        """From a job's arguments."""
        if isinstance(align, Alignment):
            if reference not in (None, align.reference):
                raise InputError("a saved alignment has its own reference; leave out the other")
            return cls(align, align.reference)
        if align not in (True, False, None):
            raise InputError(f"align must be True, False or an Alignment, not {align!r}; see Alignment.load")
        if reference is not None and not align:
            raise InputError("reference has no effect without aligning; leave it out, or align")
        return cls(None, reference) if align else None

    def __call__(
        self, images: Sequence[Image], usual: int | None, workers: Workers, thumbnails: Sequence[Thumbnail] = ()
    ) -> Alignment:
        """`usual` is the job's own choice of reference. With thumbnails, the images' pixels are not read."""
        if self.saved:
            self.saved.require_fit(images)
            return self.saved
        reference = self.reference_among(len(images), usual)
        thumbnails = thumbnails or thumbnails_of(images, workers)
        try:
            return found_alignment(thumbnails, reference, workers)
        except InputError:
            if self.stated and self.stated.reference == reference:
                narrow, wide = self.stated.pictures
                assert narrow.matrix is not None
                return Alignment(1, [replace(narrow, matrix=near(thumbnails[1], thumbnails[0], narrow.matrix)), wide])
            raise

    def reference_among(self, count: int, usual: int | None) -> int | None:
        if self.reference is None:
            return usual
        if isinstance(self.reference, int) and self.reference >= count:  # in words that suit counting from 0 or 1
            raise InputError(f"the reference is past the last of the {count} pictures")
        return require_whole_number("reference", self.reference, 0, count - 1)

    @property
    def assuming(self) -> "Aligner":
        return _Assuming(None, self.reference)


class _Assuming(Aligner):
    """For pictures with nothing in them, which have nothing to put in the wrong place."""

    def __call__(
        self, images: Sequence[Image], usual: int | None, workers: Workers, thumbnails: Sequence[Thumbnail] = ()
    ) -> Alignment:
        reference = self.reference_among(len(images), usual) or 0
        shape = images[reference].shape
        return Alignment(
            reference,
            [
                Registration(own.name, own.shape, None if own.shape == shape else stretching(shape, own.shape))
                for own in images
            ],
        )


def thumbnails_of(images: Sequence[Image], workers: Workers) -> list[Thumbnail]:
    return workers.map(lambda image: thumbnail_of(image.without_gaps(), len(images)), images)
