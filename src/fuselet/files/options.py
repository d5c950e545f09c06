"""The options that every file job takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from fuselet.errors import InputError
from fuselet.files.destination import atomic, check_destination
from fuselet.files.listing import PathLike
from fuselet.files.settings import Settings, read_settings
from fuselet.formats.frame import Metadata, Raster
from fuselet.formats.writing import TIFF, Encoding, format_of, write
from fuselet.rules.catalogue import find_rule, with_parameters
from fuselet.rules.protocol import Rule
from fuselet.runtime.kernel import Array


class Options(TypedDict, total=False):
    """See `Job` for their meanings."""

    rule: str | Rule | None
    parameters: Mapping[str, object] | None
    levels: int | None
    settings: PathLike | None
    workers: int | None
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

    def save(
        self,
        output: Path,
        image: Array,
        metadata: Metadata | None = None,
        mask: Array | None = None,
        alpha: bool = False,
    ) -> None:
        """`mask` runs from 0 to 1. It is written as alpha if `alpha` is set or nothing else can mark the gaps."""
        metadata, pixels = metadata or Metadata(), np.atleast_3d(image)
        is_tiff = format_of(output) is TIFF
        if not (is_tiff and metadata.geo):
            unmarked = mask is not None and mask.min() < 1 and not (is_tiff and pixels.dtype.kind == "f")
            mask = _as_alpha(mask, pixels) if alpha or unmarked else None
        with atomic(output, self.overwrite) as partial:
            write(partial, Raster(pixels, mask), metadata, Encoding(self.quality, self.compression))


def _as_alpha(mask: Array | None, pixels: Array) -> Array:
    opacity = np.ones((*pixels.shape[:2], 1), np.float32) if mask is None else mask.max(axis=2, keepdims=True)
    return (opacity if pixels.dtype.kind == "f" else np.rint(opacity * np.float64(np.iinfo(pixels.dtype).max))).astype(
        pixels.dtype
    )
