"""Options that several commands share. Their names and defaults are the library's."""

import json
import re
from contextlib import suppress
from inspect import Parameter
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fuselet.errors import InputError

METHOD, OUTPUT = "Method", "Output"
PATHS = {"paths", "output", "foreground", "background", "pan", "multispectral", "fused", "infrared", "truth", "dataset"}
PATHS |= {"results", "settings", "maps", "depth_map", "confidence", "retouch", "alignment"}

Sources = Annotated[list[str], Argument(metavar="SOURCE...", help="Files, a folder, wildcards or videos.")]
Output = Annotated[Path, Option("--output", "-o", help="The file to write; its ending picks the format.")]
Rule = Annotated[
    str | None, Option(metavar="NAME", help="joint, bp, cauchy, another, or file.py:Class.", rich_help_panel=METHOD)
]
Parameters = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change a parameter of the rule.", rich_help_panel=METHOD),
]
Levels = Annotated[int | None, Option(help="Levels of the transform.", rich_help_panel=METHOD)]
Settings = Annotated[Path | None, Option(help="A TOML file with a rule and its parameters.", rich_help_panel=METHOD)]
Dataset = Annotated[Path, Argument(help="A folder per scene, or folders such as ir/ and vi/ with matching names.")]
Job = Annotated[str | None, Option(metavar="fuse|enhance", help="The job to run; fuse by default.")]
Align = Annotated[bool, Option("--align", help="Bring the pictures into register first.")]
Alignment = Annotated[Path | None, Option(metavar="FILE", help="Apply one that fuselet align saved, for the same rig.")]
Reference = Annotated[int | None, Option(metavar="N", min=1, help="The picture that stays put in aligning, from 1.")]
Sequence = Annotated[bool, Option("--sequence", help="Each source folder is a run of video frames.")]
Fps = Annotated[float | None, Option(help="The frame rate of a --sequence; 25 by default. Videos keep theirs.")]
Each = Annotated[bool, Option("--each", help="The sources are folders of separate jobs, and the output is a folder.")]
Maps = Annotated[Path | None, Option(metavar="DIR", help="Also write the weights as pictures.", rich_help_panel=OUTPUT)]
Depth = Annotated[int | None, Option(help="Bits per sample: 8, 16, or 32 for floats.", rich_help_panel=OUTPUT)]
Quality = Annotated[
    int | None, Option(help="JPEG, WebP and video quality, 1 to 100; 95 by default.", rich_help_panel=OUTPUT)
]
Compression = Annotated[
    str | None, Option(help="For TIFF: none (the default), lzw, deflate, zstd or packbits.", rich_help_panel=OUTPUT)
]
Cog = Annotated[bool, Option("--cog", help="Write a Cloud Optimized GeoTIFF.", rich_help_panel=OUTPUT)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.", rich_help_panel=OUTPUT)]
Workers = Annotated[int | None, Option(help="Threads; one per core by default.")]
Memory = Annotated[str | None, Option(metavar="2G", help="The most to use; what does not fit goes by window.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show only warnings and errors.")]


def parameter(name: str) -> Parameter:
    """For the option above that has this name."""
    annotation = globals()[name.capitalize()]
    default = False if annotation.__origin__ is bool else None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def library_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as keywords of the library, which supplies the defaults."""
    arguments = {name: value for name, value in given.items() if value is not None and name not in ("quiet", "as_json")}
    for name in arguments.keys() & PATHS:  # no shell on Windows does this
        value = arguments[name]
        arguments[name] = list(map(expanduser, value)) if isinstance(value, list | tuple) else expanduser(value)  # noqa: PTH111
    if "reference" in arguments:
        arguments["reference"] -= 1
    if "frames" in arguments:
        arguments["frames"] = _range(arguments["frames"])
    if "parameters" in arguments:
        arguments["parameters"] = dict(map(_assignment, arguments["parameters"]))
    for name in arguments.keys() & {"metrics", "rules", "vary", "modalities", "window", "series"}:
        arguments[name] = [item.strip() for item in arguments[name].split(",") if item.strip()]
    for name, kind in (("window", float), ("series", int)):
        try:
            arguments |= {name: list(map(kind, arguments[name]))} if name in arguments else {}
        except ValueError as error:
            raise InputError(f"--{name} takes numbers with commas between them, not {given[name]!r}") from error
    return arguments


def _range(text: str) -> slice:
    if not (found := re.fullmatch(r"(0*[1-9]\d{0,8})?:(0*[1-9]\d{0,8})?(?::(0*[1-9]\d{0,8}))?", text.strip())):
        raise InputError(f"--frames takes FIRST:LAST, counted from 1, such as 4:120 or 4:120:2, not {text!r}")
    first, last, step = found.groups()
    return slice(int(first or 1) - 1, last and int(last), step and int(step))


def _assignment(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, such as sigma=0.2, not {text!r}")
    with suppress(ValueError):
        return name, json.loads(value) if value[:1] != "." else float(value)
    return name, value
