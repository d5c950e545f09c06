"""The options that every file job takes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fuselet.errors import InputError
from fuselet.files.listing import PathLike
from fuselet.files.settings import Settings, read_settings
from fuselet.formats.writing import TIFF, Encoding, Format
from fuselet.fusion.catalogue import Parameters, RuleLike
from fuselet.fusion.methods.joint import Joint
from fuselet.runtime.cluster import workers_for
from fuselet.runtime.threads import Workers


@dataclass(frozen=True)
class Options:
    rule: RuleLike = None
    parameters: Parameters = None
    """Changes to the rule's parameters."""
    levels: int | None = None
    settings: PathLike | None = None
    """A TOML file of defaults for the three above."""
    workers: int | None = None
    memory: str | int | None = None
    """The most to use, such as "2G". What does not fit goes by window. By default, what is free."""
    scheduler: str | None = None
    """The address of a Dask scheduler, to run tiles or the jobs of a batch on."""
    overwrite: bool = False
    depth: int | None = None
    """Bits per sample of the output: 8, 16, or 32 for floats."""
    quality: int | None = None
    """Of JPEG, WebP and lossy video: from 1 to 100, and by default 95."""
    compression: str | None = None
    """Of TIFF output; by default none, and for a COG zstd."""
    cog: bool = False
    """Write a Cloud Optimized GeoTIFF, with overviews."""

    def with_settings(self) -> "Options":
        """With the settings file read, and taken in."""
        return self if self.settings is None else self.over(read_settings(Path(self.settings)))

    def over(self, stored: Settings) -> "Options":
        if self.rule and stored.parameters and self.rule != stored.rule and isinstance(self.rule, str):
            raise InputError(
                f"{self.settings} holds parameters for {stored.rule}, not for {self.rule}; drop one of the two"
            )
        levels, parameters = stored.levels if self.levels is None else self.levels, self.parameters or {}
        rule = self.rule or stored.rule
        if rule == "joint" and stored.parameters:  # they were fitted to it, and not to a preset's form of it
            rule = Joint()
        return replace(self, rule=rule, parameters={**stored.parameters, **parameters}, levels=levels)

    @property
    def encoding(self) -> Encoding:
        given: dict[str, Any] = {"quality": self.quality, "cog": self.cog}
        given["compression"] = self.compression or ("zstd" if self.cog else None)
        return Encoding(**{name: value for name, value in given.items() if value is not None})

    def refuse(self, names: str, reason: str) -> None:
        """Any of these options that is given, since it would have no effect."""
        for name in names.split():
            if getattr(self, name) not in (None, {}) and getattr(self, name) is not False:
                raise InputError(f"{name} has no effect {reason}; leave it out")

    def check_encoding(self, output: Path, kinds: Sequence[Format]) -> Encoding:
        if not any(kind.is_lossy for kind in kinds):
            self.refuse("quality", f"on {output}, which is lossless")
        if TIFF not in kinds:
            self.refuse("compression cog", f"on {output}, which is not a TIFF")
        return self.encoding

    def reachable(self, paths: Sequence[Path]) -> list[Path]:
        """As the workers must be given them: those of a cluster have other working folders."""
        return [path.absolute() if self.scheduler else path for path in paths]

    def working(self, threads: int | None = None) -> AbstractContextManager[Workers]:
        return workers_for(threads or self.workers, self.scheduler)
