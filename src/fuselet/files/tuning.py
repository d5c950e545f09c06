"""`tune`: fit a rule's parameters on some scenes, into a settings file."""

import logging
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from fuselet.errors import InputError, require_whole_number
from fuselet.evaluation.search import best_parameters
from fuselet.files.datasets import Scene, job_of, scenes_in
from fuselet.files.destination import check_destination, write_text
from fuselet.files.listing import PathLike
from fuselet.files.options import Options
from fuselet.files.settings import Settings, read_settings
from fuselet.fusion.catalogue import find_rule
from fuselet.metrics.catalogue import find_metric
from fuselet.rules import Rule
from fuselet.rules.parameters import with_parameters

MOST_FITTED = 20

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    settings: Settings
    metric: str
    fitted_on: list[str]
    left_out: list[str]
    fitted_scores: tuple[float, float]
    """The metric's mean before and after."""
    left_out_scores: tuple[float, float]

    def as_text(self) -> str:
        groups = ("fitted on", self.fitted_on, self.fitted_scores), ("left out", self.left_out, self.left_out_scores)
        lines = [f"{name} = {value}" for name, value in self.settings.parameters.items()]
        lines += [
            f"{self.metric}, {len(names)} scenes {title}: {old:.4f} before, {new:.4f} after"
            for title, names, (old, new) in groups
        ]
        return "\n".join(lines)


def tune(
    dataset: PathLike,
    output: PathLike,
    *,
    rule: str | None = None,
    vary: Iterable[str] | None = None,
    metric: str = "qabf",
    subset: int | None = None,
    evaluations: int = 100,
    job: str = "fuse",
    parameters: Mapping[str, object] | None = None,
    levels: int | None = None,
    settings: PathLike | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Tuning:
    """Fit the parameters in `vary` by Nelder–Mead on `subset` scenes, and score them on the others.

    The search starts from `settings` and `parameters`. The same dataset always gives the same split.
    """
    saved = read_settings(Path(settings)) if settings else Settings()
    rule, options = rule or saved.rule, Options(rule, parameters, levels, settings).over(saved)
    if not isinstance(rule, str):
        raise InputError("name the rule to tune, such as --rule bp")
    levels = options.levels
    start = with_parameters(find_rule(rule), options.parameters or {})
    job_of(job, Options(start))  # to check its name
    sign = 1 if find_metric(metric).better == "higher" else -1
    check_destination(Path(output), overwrite)
    scenes = scenes_in(Path(dataset), [])

    def score(scene: Scene, candidate: Rule) -> float:
        fused = scene.run(job_of(job, Options(candidate, levels=levels)), workers)
        return scene.score(fused, [metric], workers)[metric]

    before = _usable_scores(scenes, lambda scene: score(scene, start))
    if len(before) < 2:
        raise InputError(f"{dataset} has {len(before)} usable scenes; tuning needs one to fit on and one to leave out")
    subset = min(max(len(before) // 3, 1), MOST_FITTED) if subset is None else subset
    fitted = random.Random(0).sample(list(before), require_whole_number("subset", subset, 1, len(before) - 1))
    left_out = [name for name in before if name not in fitted]
    loaded = [scenes[name]() for name in fitted]
    changes = best_parameters(
        start, vary, lambda candidate: sign * float(np.mean([score(scene, candidate) for scene in loaded])), evaluations
    )
    best = with_parameters(start, changes)

    def means(names: list[str]) -> tuple[float, float]:
        after = [score(scenes[name](), best) for name in names]
        return float(np.mean([before[name] for name in names])), float(np.mean(after))

    values = {item.name: getattr(best, item.name) for item in fields(start)}
    stored = Settings(
        rule, levels, {name: value for name, value in values.items() if isinstance(value, int | float | str)}
    )
    tuning = Tuning(stored, metric, fitted, left_out, means(fitted), means(left_out))
    write_text(Path(output), [stored.as_toml()], overwrite)
    return tuning


def _usable_scores(scenes: Mapping[str, Callable[[], Scene]], score: Callable[[Scene], float]) -> dict[str, float]:
    scores = {}
    for name, open_scene in scenes.items():
        try:
            scores[name] = score(open_scene())
        except InputError as error:
            logger.warning("scene %s is left aside: %s", name, error)
    return {name: value for name, value in scores.items() if np.isfinite(value)}
