"""The commands. Each passes its arguments, under their own names, to the function in `fuselet.files`."""

import json
import math
import os
import sys
from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Option, Typer

import fuselet
from fuselet.cli import options as shared
from fuselet.cli.console import reporting
from fuselet.errors import InputError, from_extra

Command = Callable[..., None]

METHOD = "rule parameters levels settings"
OUTPUT = "depth quality compression cog overwrite workers memory scheduler quiet"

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


def command(example: str, shared_options: str) -> Callable[[Command], Command]:
    """The function's own parameters are followed by these of `options.py`, which arrive as keywords."""

    def register(function: Command) -> Command:
        own = [item for item in signature(function).parameters.values() if item.kind is not item.VAR_KEYWORD]
        function.__signature__ = Signature([*own, *map(shared.parameter, shared_options.split())])  # type: ignore[attr-defined]
        return app.command(epilog=f"Example: fuselet {function.__name__} {example}")(function)

    return register


def _run(job: str, own: dict[str, Any]) -> Any:
    given = own.pop("options") | own
    with reporting(given["quiet"]):
        return getattr(fuselet.files, job)(**shared.library_arguments(given))


def _with_flags(options: dict[str, Any], assignments: list[str]) -> dict[str, Any]:
    """Some flags are short for `--set`."""
    return options | {"parameters": [*(options["parameters"] or ()), *assignments] or None}


@command("near.jpg far.jpg -o sharp.png", f"align alignment reference sequence fps each {METHOD} maps {OUTPUT}")
def fuse(
    paths: shared.Sources,
    output: shared.Output,
    preset: Annotated[
        str | None, Option(metavar="thermal|medical|exposure", help="Scale unlike sources for display.")
    ] = None,
    infrared: Annotated[int | None, Option(metavar="N", min=1, help="Thermal: which source it is, from 1.")] = None,
    black_hot: Annotated[bool, Option("--black-hot", help="Thermal: warm things are dark in it.")] = False,
    no_tint: Annotated[bool, Option("--no-tint", help="Thermal: draw warm things bright, not orange.")] = False,
    no_deghost: Annotated[bool, Option("--no-deghost", help="Exposure: do not leave out what moved.")] = False,
    window: Annotated[str | None, Option(metavar="40,400", help="Medical: CT's centre and width, in HU.")] = None,
    modalities: Annotated[str | None, Option(metavar="CT,PET", help="Medical: what each source is.")] = None,
    series: Annotated[str | None, Option(metavar="N,N", help="Medical: which, where a folder has several.")] = None,
    **options: Any,
) -> None:
    """Fuse pictures from different sensors, focus settings or exposures."""
    if (infrared or black_hot or no_tint) and preset != "thermal":
        raise BadParameter("--infrared, --black-hot and --no-tint need --preset thermal")
    if no_deghost and preset != "exposure":
        raise BadParameter("--no-deghost needs --preset exposure")
    flags = [f"infrared={infrared - 1}"] if infrared else []
    flags += ["black_hot=true"] * black_hot + ["tint=false"] * no_tint + ["deghost=false"] * no_deghost
    options = _with_flags(options, flags) | {"window": window, "modalities": modalities, "series": series}
    _run("fuse", {"paths": paths, "output": output, "preset": preset, "options": options})


@command("beetle/ -o beetle.tif --depth-map depth.png", f"alignment reference each {METHOD} {OUTPUT}")
def stack(
    paths: Annotated[list[str], Argument(metavar="FRAME...", help="Files, a folder, wildcards or a multi-page TIFF.")],
    output: shared.Output,
    align: Annotated[bool, Option(help="Correct shift, rotation, breathing and parallax.")] = True,
    frames: Annotated[
        str | None, Option(metavar="4:120", help="Use only these, from 1; 4:120:2 takes every second.")
    ] = None,
    crop: Annotated[bool, Option(help="Keep only what all frames cover.")] = True,
    depth_map: Annotated[Path | None, Option(help="Also write the depth: floats in a TIFF, or else colours.")] = None,
    confidence: Annotated[Path | None, Option(help="Also write how sure the choice is.")] = None,
    retouch: Annotated[Path | None, Option(help="A depth map, painted over where other frames are wanted.")] = None,
    **options: Any,
) -> None:
    """Make one sharp picture of a focus stack."""
    _run("stack", locals())


@command(
    "night.jpg --background day.jpg -o context.png", f"align alignment reference sequence fps {METHOD} maps {OUTPUT}"
)
def enhance(
    foreground: Annotated[str, Argument(help="The picture to keep, such as a night frame.")],
    background: Annotated[list[str], Option(metavar="DAY", help="The same view by day. May be repeated.")],
    output: shared.Output,
    muted: Annotated[bool, Option("--muted", help="Show what is borrowed from the day nearly grey.")] = False,
    **options: Any,
) -> None:
    """Show a night picture in the context of a day picture."""
    options = _with_flags(options, ["muted=true"] * muted)
    _run("enhance", {"foreground": foreground, "background": background, "output": output, "options": options})


@command("ir.png photo.jpg -o aligned/", "alignment reference compression overwrite workers memory quiet")
def align(
    paths: Annotated[list[str], Argument(metavar="SOURCE...", help="Files, a folder, wildcards or a multi-page TIFF.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the pictures and alignment.json.")],
    crop: Annotated[bool, Option(help="Keep only what all pictures cover.")] = True,
    **options: Any,
) -> None:
    """Bring pictures into register, and save how, for other pictures from the same rig."""
    print(_run("align", locals()).as_text())


@command("pan.tif bands.tif -o sharp.tif", OUTPUT)
def pansharpen(
    pan: Annotated[Path, Argument(help="The sharp panchromatic band.")],
    multispectral: Annotated[
        list[str], Argument(metavar="BANDS...", help="The bands to sharpen: one file, or several.")
    ],
    output: shared.Output,
    settings: Annotated[Path | None, Option(hidden=True)] = None,  # to be refused with the reason
    **options: Any,
) -> None:
    """Give multispectral bands the detail of a panchromatic one."""
    _run("pansharpen", locals())


@command("beetle/", "")
def view(
    paths: Annotated[
        list[str] | None, Argument(metavar="[SOURCE...]", help="Files or a folder; or drop them later.")
    ] = None,
    job: Annotated[str, Option(help="stack, fuse, thermal, medical, exposure, enhance or pansharpen.")] = "stack",
    retouch: Annotated[str | None, Option(metavar="FILE", help="Strokes that were saved before.")] = None,
) -> None:
    """See a result in a window, and retouch a stack with a brush."""
    given = shared.library_arguments({"paths": paths or [], "retouch": retouch})
    with reporting(quiet=True):
        if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & {
            name for name, own in os.environ.items() if own
        }:
            raise InputError("there is no display to open a window on; run it on a desktop, or use the other commands")
        window = from_extra("fuselet.viewer.window", "viewer", "view")
        window.view(given["paths"], job, given.get("retouch"))


@command("-o samples", "overwrite quiet")
def samples(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write them in.")],
    scans: Annotated[bool, Option("--scans", help="Also a CT and a PET, which need the scans extra.")] = False,
    **options: Any,
) -> None:
    """Draw the pictures that the manual's examples use."""
    _run("samples", locals())


@command("near.jpg far.jpg --fused sharp.png", "workers quiet")
def score(
    paths: shared.Sources,
    fused: Annotated[Path, Option(help="The result to score.")],
    metrics: Annotated[str | None, Option(metavar="M,M", help="Which; by default all that apply.")] = None,
    infrared: Annotated[Path | None, Option(help="The infrared source, for hot-target retention.")] = None,
    truth: Annotated[Path | None, Option(help="The right answer, for PSNR and SSIM.")] = None,
    per_channel: Annotated[bool, Option("--per-channel", help="Score each channel and average.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    **options: Any,
) -> None:
    """Measure the quality of a fused picture."""
    scores = _run("score", locals())
    if as_json:
        print(json.dumps({name: value if math.isfinite(value) else None for name, value in scores.items()}))
    else:
        print("\n".join(f"{name:<24}{value:11.4f}" for name, value in scores.items()))


@command("scenes/ --rules bp,max,mine.py:Energy -o report/", "job levels settings overwrite workers scheduler quiet")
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
    metrics: Annotated[
        str | None, Option(metavar="M,M", help="The first is plotted. By default all that apply.")
    ] = None,
    **options: Any,
) -> None:
    """Run rules over a folder of scenes, test their differences and write a report."""
    comparison = _run("compare", locals())
    print(comparison.as_text())
    raise Exit(2 if comparison.failures else 0)


@command("scenes/ --rule bp -o bp.toml", f"job {METHOD} overwrite workers quiet")
def tune(
    dataset: shared.Dataset,
    output: Annotated[Path, Option("--output", "-o", help="The settings file to write.")],
    vary: Annotated[
        str | None, Option(metavar="P,P", help="Parameters to fit; by default all real-valued ones.")
    ] = None,
    metric: Annotated[str | None, Option(help="The metric to improve; qabf by default.")] = None,
    subset: Annotated[int | None, Option(help="Scenes to fit on; by default a third, and at most 20.")] = None,
    evaluations: Annotated[int | None, Option(help="The most settings to try; 100 by default.")] = None,
    **options: Any,
) -> None:
    """Fit a rule's parameters on some scenes, and score them on the rest."""
    print(_run("tune", locals()).as_text())
