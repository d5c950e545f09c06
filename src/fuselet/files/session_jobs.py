"""What a session is asked to do: its job, its opened sources, and the command that would do the same."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fuselet.errors import InputError, unknown_name
from fuselet.files.aligning import aligner_of
from fuselet.files.listing import PathLike, grouped, one_position, open_sources
from fuselet.files.options import Options
from fuselet.files.pansharpening import open_pair
from fuselet.files.scan_listing import open_scans
from fuselet.files.scans import Showing, as_pictures, require_one_place
from fuselet.files.thermal_cameras import unpacked
from fuselet.formats.reading import is_video
from fuselet.fusion.catalogue import PRESETS, enhancement_method, fusion_method
from fuselet.fusion.job import FusionJob
from fuselet.image import Image
from fuselet.image.arrays import as_images, same_size
from fuselet.pansharpening.job import sharpened
from fuselet.stacking.job import StackJob

JOBS = ("stack", "fuse", *PRESETS, "enhance", "pansharpen")


@dataclass(frozen=True)
class Request:
    job: str
    sources: Sequence[Any]
    align: bool
    alignment: PathLike | None = None
    crop: bool = True
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        """None if the sources are arrays."""
        are_paths = all(isinstance(own, str | os.PathLike) for own in self.sources)
        return list(map(Path, self.sources)) if are_paths else []

    def opened(self) -> tuple[Any, list[Image]]:
        if self.job not in JOBS:
            raise unknown_name("job", self.job, JOBS)
        paths, aligner = self.paths, aligner_of(self.align, self.alignment, None)
        if self.job != "stack" and (videos := list(filter(is_video, paths))):
            raise InputError(f"{videos[0]} is a video, and only its stack can be viewed; use the command")
        if self.job == "pansharpen":
            if len(self.sources) < 2 or (not paths and len(self.sources) > 2):
                raise InputError("give the panchromatic picture, and then the bands")
            return sharpened, open_pair(paths[0], paths[1:]) if paths else as_images(self.sources)
        if self.job == "medical" and paths and not aligner and (scans := open_scans(paths, None)):
            images = as_pictures(scans, Showing(), False, None, Options())
        else:
            images = one_position(open_sources(paths)) if paths else as_images(self.sources)
        if grouped(images, "time")[1:]:
            raise InputError(f"{images[0].tags.path} holds several time points; open it in napari, or use the command")
        if self.job == "stack":
            return StackJob.of(None, self.parameters, None, align=aligner, crop=self.crop, maps=True), [
                *same_size(images)
            ]
        if self.job == "thermal" and paths:
            images, aligner = unpacked(images, aligner)
        if len(images) < 2:
            raise InputError(f"{images[0].name} is only one picture; give two or more")
        if not aligner and self.job != "medical":
            require_one_place(images)
        if self.job == "enhance":
            method = enhancement_method(None, self.parameters)
        else:
            method = fusion_method(None, self.job if self.job in PRESETS else None, self.parameters)
        return FusionJob(method, None, aligner, keep_maps=True).for_sizes_of(images), images

    def command(self, output: PathLike, strokes: PathLike | None) -> str:
        names = list(map(str, self.paths)) or ["FRAMES" if self.job == "stack" else "SOURCES"]
        if self.job == "enhance":
            names = [*names[:1], *(word for name in names[1:] for word in ("--background", name))]
        words = ["fuse", *names, "--preset", self.job] if self.job in PRESETS else [self.job, *names]
        if self.alignment:
            words += ["--alignment", str(self.alignment)]
        elif self.job != "pansharpen" and self.align != (self.job == "stack"):
            words.append("--align" if self.align else "--no-align")
        words += ["--no-crop"] * (self.job == "stack" and not self.crop)
        words += [word for name, value in self.parameters.items() for word in ("--set", f"{name}={str(value).lower()}")]
        words = ["fuselet", *words, *(["--retouch", str(strokes)] if strokes else ()), "-o", str(output)]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
