"""The options that every file job takes."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from fuselet.errors import InputError
from fuselet.files.destination import atomic, check_destination
from fuselet.files.listing import PathLike
from fuselet.files.settings import Settings, read_settings
from fuselet.formats.blocks import LARGE, TILE, Blocks
from fuselet.formats.frame import Metadata, Raster
from fuselet.formats.geo import rescaled
from fuselet.formats.writing import TIFF, Encoding, format_of, write
from fuselet.rules.catalogue import find_rule, with_parameters
from fuselet.rules.protocol import Rule
from fuselet.runtime import progress
from fuselet.runtime.cluster import workers_for
from fuselet.runtime.kernel import Array
from fuselet.runtime.lazy import Lazy, Pixels, windows_of, with_channels
from fuselet.runtime.limits import parse_memory, usable_cores
from fuselet.runtime.samples import full_scale
from fuselet.runtime.threads import Workers
from fuselet.runtime.windows import Window

BYTES_PER_THREAD = 400 << 20  # of a memory budget, which also has to hold the maps and the libraries
MANY_TILES = 200


class Options(TypedDict, total=False):
    """See `Job` for their meanings."""

    rule: str | Rule | None
    parameters: Mapping[str, object] | None
    levels: int | None
    settings: PathLike | None
    workers: int | None
    memory: str | int | None
    scheduler: str | None
    overwrite: bool
    depth: int | None
    quality: int
    compression: str


@dataclass(frozen=True)
class Job:
    rule: str | Rule | None = None
    parameters: Mapping[str, object] | None = None
    """Changes to the rule's parameters."""
    levels: int | None = None
    settings: PathLike | None = None
    """A TOML file of defaults for the three above."""
    workers: int | None = None
    memory: str | int | None = None
    """The most to use, such as "2G". Large TIFFs are then read by window. By default, what is free."""
    scheduler: str | None = None
    """The address of a Dask scheduler, to run tiles or the jobs of a batch on."""
    overwrite: bool = False
    depth: int | None = None
    """Bits per sample of the output: 8, 16, or 32 for floats."""
    quality: int = Encoding.quality
    """Of JPEG and WebP output."""
    compression: str = Encoding.compression
    """Of TIFF output."""

    def method(self, default: str | Rule) -> tuple[Rule, int | None]:
        """The rule and the number of levels."""
        stored = Settings() if self.settings is None else read_settings(Path(self.settings))
        if self.rule and stored.parameters and self.rule != stored.rule and isinstance(self.rule, str):
            raise InputError(
                f"{self.settings} holds parameters for {stored.rule}, not for {self.rule}; drop one of the two"
            )
        rule = with_parameters(
            find_rule(self.rule or stored.rule or default), {**stored.parameters, **(self.parameters or {})}
        )
        return rule, stored.levels if self.levels is None else self.levels

    def check(self, output: Path, sources: Sequence[Path]) -> None:
        Encoding(self.quality, self.compression)
        format_of(output)
        check_destination(output, self.overwrite, sources)

    def reachable(self, paths: Sequence[Path]) -> list[Path]:
        """As the workers must be given them: those of a cluster have other working folders."""
        return [path.absolute() if self.scheduler else path for path in paths]

    def working(self) -> AbstractContextManager[Workers]:
        if self.memory is None:
            return workers_for(self.workers, self.scheduler)
        return workers_for(
            self.workers or min(usable_cores(), max(parse_memory(self.memory) // BYTES_PER_THREAD, 1)), self.scheduler
        )

    def save(
        self,
        output: Path,
        image: Pixels,
        metadata: Metadata | None = None,
        mask: Pixels | None = None,
        alpha: bool = False,
        workers: Workers | None = None,
    ) -> None:
        """Write an array, or a lazy image as it is made. `mask` runs from 0 to 1; `alpha` says that it matters."""
        metadata, image = metadata or Metadata(), with_channels(image)
        is_geo = format_of(output) is TIFF and metadata.geo is not None
        if metadata.geo:
            gain = full_scale(image.dtype) / full_scale(metadata.geo.dtype)
            metadata = replace(metadata, geo=rescaled(metadata.geo, gain))
        has_mask = mask is not None if is_geo else alpha

        def read(window: Window) -> tuple[Window, Raster]:
            pixels, own = image[window.slices], None if mask is None or not has_mask else mask[window.slices]
            return window, Raster(pixels, own if is_geo or not has_mask else _as_alpha(own, pixels))

        windows = [Window.whole(image.shape[:2])]
        if isinstance(image, Lazy):
            large = image.shape[0] * image.shape[1] > LARGE
            windows = windows_of(
                replace(image, tile=(max(image.tile[0], TILE), image.tile[1]), multiple=TILE) if large else image
            )
        parts = (workers or Workers(1)).distribute(read, windows)
        blocks = Blocks(
            image.shape,
            image.dtype,
            has_mask,
            progress.track(parts, "writing", len(windows)) if len(windows) > MANY_TILES else parts,
        )
        with atomic(output, self.overwrite) as partial:
            write(partial, blocks, metadata, Encoding(self.quality, self.compression))


def _as_alpha(mask: Array | None, pixels: Array) -> Array:
    opacity = np.ones((*pixels.shape[:2], 1), np.float32) if mask is None else mask.max(axis=2, keepdims=True)
    return (opacity if pixels.dtype.kind == "f" else np.rint(opacity * np.float64(np.iinfo(pixels.dtype).max))).astype(
        pixels.dtype
    )
