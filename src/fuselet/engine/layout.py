"""How an image is cut into levels, stages and tiles. It follows from the image's size alone."""

from dataclasses import dataclass
from functools import cached_property

from fuselet.dtcwt.banks import Bank, Filters, bank
from fuselet.dtcwt.transform import padded_shape
from fuselet.image import Shape, Window
from fuselet.image.windows import tiles

MOST_WHOLE_CELLS = 2_000_000  # of the finest level whose low-pass image and maps are held whole
MOST_FOR_FINE_MAPS = 2_000_000  # pixels. Larger pictures have wider blur, and maps on cells of 8 pixels in place of 4.
SPAN = 9  # a tile is at least this many times a rule's reach across
TILE_CELLS = (40, 256)  # at a stage's last level: small enough for the cache, large beside the margins


@dataclass(frozen=True)
class Layout:
    shape: Shape
    levels: int
    filters: Filters
    by_maps: bool = False
    """Whether whole maps give the weights. A rule's tiles would outgrow the cache with a coarser grid."""

    @cached_property
    def padded(self) -> Shape:
        return padded_shape(self.shape, self.levels)

    @cached_property
    def grid(self) -> int:
        level = 2 + (self.by_maps and self.shape[0] * self.shape[1] > MOST_FOR_FINE_MAPS)
        while self.shape[0] * self.shape[1] >> 2 * level > MOST_WHOLE_CELLS:
            level += 1
        return min(level, self.levels)

    @property
    def stages(self) -> list[range]:
        """Levels that one tile works through together: all the fine ones, then the others singly."""
        return [range(1, self.grid + 1)] + [range(level, level + 1) for level in range(self.grid + 1, self.levels + 1)]

    def cells(self, level: int) -> Shape:
        return self.padded[0] >> level, self.padded[1] >> level

    def bank(self, level: int) -> Bank:
        return bank(self.filters, level)

    def around(self, window: Window, margin: int, level: int) -> Window:
        return window.grown(margin, self.cells(level))

    def synthesis_windows(self, stage: range, cells: Window) -> tuple[dict[int, Window], dict[int, Window]]:
        """By level, for a tile: the cells of the image below that it makes, and those around them that it uses."""
        made, used = {stage.start: cells.finer(1 << stage[-1] - stage.start)}, {}
        for level in stage:
            used[level] = self.around(made[level], self.bank(level).margin, level)
            made[level + 1] = used[level].coarser(2)
        return made, used

    def tile_shape(self, stage: range, reach: int | None) -> Shape:
        """In cells of the stage's last level, for a rule that looks this far."""
        if reach is None:
            return self.cells(stage[-1])
        rows = TILE_CELLS[0] if stage.start == 1 else 2 * TILE_CELLS[0]  # a lone coarse level's cells hold less
        columns = max(TILE_CELLS[1] >> max(len(stage) - 2, 0), TILE_CELLS[0])
        rows *= max(columns // self.cells(stage[-1])[1], 1)  # a narrow picture's tiles are as large as a wide one's
        return max(rows, SPAN * reach), max(columns, SPAN * reach)

    def tiles(self, stage: range, reach: int | None) -> list[Window]:
        return tiles(self.cells(stage[-1]), self.tile_shape(stage, reach))
