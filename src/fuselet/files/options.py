"""The options that every file job takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from fuselet.errors import InputError
from fuselet.files.destination import atomic, check_destination
from fuselet.files.listing import PathLike
from fuselet.files.settings import Settings, read_settings
from fuselet.formats.frame import Metadata
from fuselet.formats.writing import Encoding, format_of, write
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

    def save(self, output: Path, pixels: Array, metadata: Metadata | None = None) -> None:
        with atomic(output, self.overwrite) as partial:
            write(partial, pixels, metadata or Metadata(), Encoding(self.quality, self.compression))
