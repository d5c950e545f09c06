"""The commands. Each passes its arguments, under their own names, to the function in `fuselet.files`."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import fuselet
from fuselet.cli import options as shared
from fuselet.cli.console import reporting

app = Typer(
    name="fuselet",
    help="Fuse several pictures of one scene into one.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _run(job: str, given: dict[str, Any]) -> Any:
    with reporting(given.get("quiet", False)):
        return getattr(fuselet.files, job)(**shared.library_arguments(given))


@app.command(epilog="Example: fuselet fuse near.jpg far.jpg -o sharp.png")
def fuse(
    paths: shared.Sources,
    output: shared.Output,
    rule: shared.Rule = None,
    parameters: shared.Parameters = None,
    levels: shared.Levels = None,
    settings: shared.Settings = None,
    maps: shared.Maps = None,
    depth: shared.Depth = None,
    quality: shared.Quality = None,
    compression: shared.Compression = None,
    overwrite: shared.Overwrite = False,
    workers: shared.Workers = None,
    quiet: shared.Quiet = False,
) -> None:
    """Fuse pictures from different sensors, focus settings or exposures."""
    _run("fuse", locals())


@app.command(epilog="Example: fuselet enhance night.jpg --background day.jpg -o context.png")
def enhance(
    foreground: Annotated[str, Argument(help="The picture to keep, such as a night frame.")],
    background: Annotated[list[str], Option(metavar="DAY", help="The same view by day. May be repeated.")],
    output: shared.Output,
    rule: shared.Rule = None,
    parameters: shared.Parameters = None,
    levels: shared.Levels = None,
    settings: shared.Settings = None,
    maps: shared.Maps = None,
    depth: shared.Depth = None,
    quality: shared.Quality = None,
    compression: shared.Compression = None,
    overwrite: shared.Overwrite = False,
    workers: shared.Workers = None,
    quiet: shared.Quiet = False,
) -> None:
    """Show a night picture in the context of a day picture."""
    _run("enhance", locals())


@app.command(epilog="Example: fuselet score near.jpg far.jpg --fused sharp.png")
def score(
    paths: shared.Sources,
    fused: Annotated[Path, Option(help="The result to score.")],
    metrics: Annotated[str | None, Option(metavar="M,M", help="Which; by default all that apply.")] = None,
    infrared: Annotated[Path | None, Option(help="The infrared source, for hot-target retention.")] = None,
    truth: Annotated[Path | None, Option(help="The right answer, for PSNR and SSIM.")] = None,
    per_channel: Annotated[bool, Option("--per-channel", help="Score each channel and average.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    workers: shared.Workers = None,
    quiet: shared.Quiet = False,
) -> None:
    """Measure the quality of a fused picture."""
    scores = _run("score", locals())
    if as_json:
        print(json.dumps({name: value if math.isfinite(value) else None for name, value in scores.items()}))
    else:
        print("\n".join(f"{name:<24}{value:11.4f}" for name, value in scores.items()))
