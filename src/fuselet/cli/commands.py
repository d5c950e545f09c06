"""The commands. Each passes its arguments, under their own names, to the function in `fuselet.files`."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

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


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fuselet {fuselet.__version__}")
        raise Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", help="Show the version and exit.", callback=_show_version)] = False,
) -> None:
    pass


def _run(job: str, given: dict[str, Any]) -> Any:
    with reporting(given.get("quiet", False)):
        return getattr(fuselet.files, job)(**shared.library_arguments(given))


@app.command(epilog="Example: fuselet fuse near.jpg far.jpg -o sharp.png")
def fuse(
    paths: shared.Sources,
    output: shared.Output,
    preset: Annotated[
        str | None, Option(metavar="thermal|medical|exposure", help="Scale unlike sources for display.")
    ] = None,
    align: shared.Align = False,
    sequence: shared.Sequence = False,
    fps: shared.Fps = None,
    each: shared.Each = False,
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
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
    quiet: shared.Quiet = False,
) -> None:
    """Fuse pictures from different sensors, focus settings or exposures."""
    _run("fuse", locals())


@app.command(epilog="Example: fuselet stack beetle/ -o beetle.tif --depth-map depth.png")
def stack(
    paths: Annotated[list[str], Argument(metavar="FRAME...", help="Files, a folder, wildcards or a multi-page TIFF.")],
    output: shared.Output,
    align: Annotated[bool, Option(help="Correct shift, rotation, breathing and flicker.")] = True,
    crop: Annotated[bool, Option(help="Keep only what all frames cover.")] = True,
    depth_map: Annotated[Path | None, Option(help="Also write the depth: floats in a TIFF, or else colours.")] = None,
    confidence: Annotated[Path | None, Option(help="Also write how sure the choice is.")] = None,
    retouch: Annotated[Path | None, Option(help="A depth map, painted over where other frames are wanted.")] = None,
    each: shared.Each = False,
    rule: shared.Rule = None,
    parameters: shared.Parameters = None,
    levels: shared.Levels = None,
    settings: shared.Settings = None,
    depth: shared.Depth = None,
    quality: shared.Quality = None,
    compression: shared.Compression = None,
    overwrite: shared.Overwrite = False,
    workers: shared.Workers = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
    quiet: shared.Quiet = False,
) -> None:
    """Make one sharp picture of a focus stack."""
    _run("stack", locals())


@app.command(epilog="Example: fuselet enhance night.jpg --background day.jpg -o context.png")
def enhance(
    foreground: Annotated[str, Argument(help="The picture to keep, such as a night frame.")],
    background: Annotated[list[str], Option(metavar="DAY", help="The same view by day. May be repeated.")],
    output: shared.Output,
    align: shared.Align = False,
    sequence: shared.Sequence = False,
    fps: shared.Fps = None,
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
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
    quiet: shared.Quiet = False,
) -> None:
    """Show a night picture in the context of a day picture."""
    _run("enhance", locals())


@app.command(epilog="Example: fuselet pansharpen pan.tif bands.tif -o sharp.tif")
def pansharpen(
    pan: Annotated[Path, Argument(help="The sharp panchromatic band.")],
    multispectral: Annotated[Path, Argument(help="The bands to sharpen.")],
    output: shared.Output,
    settings: Annotated[Path | None, Option(hidden=True)] = None,  # to be refused with the reason
    depth: shared.Depth = None,
    quality: shared.Quality = None,
    compression: shared.Compression = None,
    overwrite: shared.Overwrite = False,
    workers: shared.Workers = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
    quiet: shared.Quiet = False,
) -> None:
    """Give multispectral bands the detail of a panchromatic one."""
    _run("pansharpen", locals())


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


@app.command(epilog="Example: fuselet compare scenes/ --rules bp,max,mine.py:Energy -o report/")
def compare(
    dataset: shared.Dataset,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the report.")],
    rules: Annotated[
        str | None, Option(metavar="R,R", help="Rules to run. The first is tested against the rest.")
    ] = None,
    results: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Another method's pictures, named after the scenes. May be repeated."),
    ] = None,
    job: shared.Task = None,
    metrics: Annotated[
        str | None, Option(metavar="M,M", help="The first is plotted. By default all that apply.")
    ] = None,
    levels: shared.Levels = None,
    settings: shared.Settings = None,
    overwrite: shared.Overwrite = False,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    quiet: shared.Quiet = False,
) -> None:
    """Run rules over a folder of scenes, test their differences and write a report."""
    comparison = _run("compare", locals())
    print(comparison.as_text())
    raise Exit(2 if comparison.failures else 0)


@app.command(epilog="Example: fuselet tune scenes/ --rule bp -o bp.toml")
def tune(
    dataset: shared.Dataset,
    output: Annotated[Path, Option("--output", "-o", help="The settings file to write.")],
    rule: shared.Rule = None,
    vary: Annotated[
        str | None, Option(metavar="P,P", help="Parameters to fit; by default all real-valued ones.")
    ] = None,
    metric: Annotated[str | None, Option(help="The metric to improve; qabf by default.")] = None,
    subset: Annotated[int | None, Option(help="Scenes to fit on; by default a third, and at most 20.")] = None,
    evaluations: Annotated[int | None, Option(help="The most settings to try; 100 by default.")] = None,
    job: shared.Task = None,
    parameters: shared.Parameters = None,
    levels: shared.Levels = None,
    settings: shared.Settings = None,
    overwrite: shared.Overwrite = False,
    workers: shared.Workers = None,
    quiet: shared.Quiet = False,
) -> None:
    """Fit a rule's parameters on some scenes, and score them on the rest."""
    print(_run("tune", locals()).as_text())
