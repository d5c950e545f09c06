"""`compare`: methods over a folder of scenes, into a report."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from fuselet.errors import InputError
from fuselet.evaluation import exports
from fuselet.evaluation.comparison import Comparison, Failure, Trial
from fuselet.evaluation.report import as_html, preview
from fuselet.files.datasets import Scene, job_of, scenes_in
from fuselet.files.destination import check_destination, write_text
from fuselet.files.listing import MatchedByName, PathLike
from fuselet.files.options import Options
from fuselet.files.planning import load_whole
from fuselet.files.settings import Settings, read_settings
from fuselet.formats.reading import open_together
from fuselet.fusion.catalogue import RuleLike
from fuselet.fusion.job import FusionJob
from fuselet.image.arrays import same_size
from fuselet.metrics.catalogue import find_metric
from fuselet.runtime import progress
from fuselet.runtime.cluster import workers_for
from fuselet.runtime.types import Array

Contender = Callable[[str, Scene], Array]

logger = logging.getLogger(__name__)


def compare(
    dataset: PathLike,
    output: PathLike,
    *,
    rules: Iterable[str] | Mapping[str, RuleLike] = (),
    results: Iterable[PathLike] = (),
    job: str = "fuse",
    metrics: Iterable[str] | None = None,
    levels: int | None = None,
    settings: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Score rules, and folders of other methods' `results`, on every scene, and test the first against the rest.

    Writes scores.csv, tests.csv, results.json and report.html into the output folder. A scene that fails is
    listed in the result's `failures`. `settings` apply to the rule that they name.
    """
    output, folders = Path(output), [Path(folder) for folder in results]
    wanted = [find_metric(name).name for name in metrics] if metrics else None
    runs = _jobs(job, rules, Options(levels=levels, settings=settings))
    methods: dict[str, Contender] = {
        name: partial(lambda own, _, scene: scene.run(own, workers), own) for name, own in runs.items()
    }
    for folder in folders:
        methods[str(folder) if folder.name in methods else folder.name] = partial(
            _finished, MatchedByName([folder.absolute() if scheduler else folder])
        )
    if not methods:
        raise InputError("there is nothing to compare; give --rules, such as bp,max")
    for name in (*exports.EXPORTS, "report.html"):
        check_destination(output / name, overwrite)

    trials: list[Trial] = []
    failures: list[Failure] = []
    previews = {}
    scenes = scenes_in(Path(dataset).absolute() if scheduler else Path(dataset), [output, *folders])
    with workers_for(1, scheduler) as pool:
        tried = pool.distribute(
            lambda name: _try_scene(name, scenes[name], methods, set(runs), wanted, workers), scenes
        )
        for name, (found, problems, shown) in zip(scenes, progress.track(tried, "scenes", len(scenes)), strict=True):
            trials, failures, previews[name] = trials + found, failures + problems, shown
            for problem in problems:
                logger.warning("%s", problem)
    if not trials:
        raise InputError(f"no scene in {dataset} could be scored")
    first = wanted[0] if wanted else "piella_qw" if job == "enhance" else "qabf"
    comparison = Comparison(list(methods), first, trials, failures)
    for name, export in exports.EXPORTS.items():
        write_text(output / name, [export(comparison)], overwrite)
    write_text(output / "report.html", as_html(comparison, Path(dataset).resolve().name, previews), overwrite)
    return comparison


def _jobs(job: str, rules: Iterable[str] | Mapping[str, RuleLike], options: Options) -> dict[str, FusionJob]:
    named: dict[str, RuleLike] = dict(rules) if isinstance(rules, Mapping) else {name: name for name in rules}
    stored = read_settings(Path(options.settings)) if options.settings else Settings()
    if stored.rule:
        named.setdefault(stored.rule, stored.rule)
    if not named:
        options.refuse("levels settings", "without --rules")
        job_of(job, options)  # to check its name
    return {
        name: job_of(job, replace(options, rule=rule).over(stored if stored.rule in (name, None) else Settings()))
        for name, rule in named.items()
    }


def _finished(pictures: MatchedByName, name: str, scene: Scene) -> Array:
    return same_size([scene.sources[0], *load_whole(open_together(pictures[name]), 1)])[1].pixels


def _try_scene(
    name: str, open_scene: Callable[[], Scene], methods: Mapping[str, Contender], timed: set[str],
    metrics: list[str] | None, workers: int | None,
) -> tuple[list[Trial], list[Failure], list[tuple[str, str]]]:  # fmt: skip
    try:
        scene = open_scene()
    except InputError as error:
        return [], [Failure(name, None, str(error))], []
    trials, failures = [], []
    previews = [(f"source {Path(source.name).name}", preview(source.pixels)) for source in scene.sources]
    for method, make in methods.items():
        try:
            start = time.perf_counter()
            fused = make(name, scene)
            seconds = time.perf_counter() - start if method in timed else None
            trials.append(Trial(name, method, seconds, scene.score(fused, metrics, workers)))
            previews.append((method, preview(fused)))
        except Exception as error:  # a user's rule may raise anything
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            failures.append(Failure(name, method, f"{kind}{error}"))
    return trials, failures, previews
