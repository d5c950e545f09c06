"""Pictures of one size from one sensor, each next to those most like it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

from fuselet.alignment.depths import Depths
from fuselet.alignment.patches import MOST_PATCHES, Matches, best_corners, match
from fuselet.alignment.poses import Link, Pose
from fuselet.alignment.thumbnail import Level, Thumbnail
from fuselet.image import Array, Shape
from fuselet.image.warping import Bend, magnification


@dataclass(frozen=True)
class Row:
    thumbnails: Sequence[Thumbnail]
    reference: int
    poses: Sequence[Pose]
    depths: Depths | None = None
    """If there is parallax."""

    @property
    def shape(self) -> Shape:
        return self.thumbnails[0].shape

    def link(
        self, ends: tuple[int, int], levels: Sequence[Level] = (), most: int = MOST_PATCHES, bend: Bend | None = None
    ) -> Link:
        """Measured from where the poses and the bend put each patch; by default on all levels."""
        (fixed, moving), (one, other) = (self.thumbnails[k] for k in ends), (self.poses[k] for k in ends)
        zoom = magnification(other.matrix) / magnification(one.matrix)

        def matched(level: Level) -> Matches:
            def predict(points: Array, centres: Array) -> Array:
                depth = self.depths.under(one(centres), level.step) if self.depths else 0
                places = one(points, depth)
                return other.back(places + bend.at(places) if bend else places, depth)

            return match(level, moving.level_near(level.step / zoom), best_corners(level, most), predict)

        return self.with_depths(Link(*ends, reduce(add, map(matched, levels or fixed.levels))))

    def with_depths(self, link: Link) -> Link:
        places = self.poses[link.first](link.matches.here)
        return link._replace(depths=self.depths.under(places, link.matches.step)) if self.depths else link
