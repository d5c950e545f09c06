"""The options that every file job takes."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from fuselet.errors import InputError
from fuselet.files.destination import check_destination
from fuselet.files.listing import PathLike
from fuselet.files.settings import Settings, read_settings
from fuselet.formats.writing import Encoding, format_of
from fuselet.rules.catalogue import find_rule, with_parameters
from fuselet.rules.rule import Rule
from fuselet.runtime.cluster import workers_for
from fuselet.runtime.limits import parse_memory, usable_cores
from fuselet.runtime.threads import Workers

BYTES_PER_THREAD = 400 << 20  # of a memory budget, which also has to hold the maps and the libraries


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

    def encoding(self) -> Encoding:
        return Encoding(self.quality, self.compression)

    def check(self, output: Path, sources: Sequence[Path]) -> None:
        self.encoding()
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
