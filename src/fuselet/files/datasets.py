"""Folders of scenes, in the layouts that researchers use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fuselet.engine.job import Job, run_in_memory, to_bits
from fuselet.engine.method import Method
from fuselet.errors import InputError, unknown_name
from fuselet.files.listing import MatchedByName, entries, pictures_in
from fuselet.files.options import Options
from fuselet.files.planning import load_whole
from fuselet.formats.reading import open_together
from fuselet.fusion.catalogue import enhancement_method, fusion_method
from fuselet.fusion.job import FusionJob
from fuselet.fusion.methods.infrared import INFRARED_WORDS
from fuselet.image import Array, Image
from fuselet.image.arrays import same_size
from fuselet.metrics.catalogue import score

JOBS: dict[str, Callable[..., Method]] = {"fuse": fusion_method, "enhance": enhancement_method}
ROLES = {
    **dict.fromkeys(INFRARED_WORDS, "infrared"),
    **dict.fromkeys(["vi", "vis", "visible", "rgb"], "visible"),
    **dict.fromkeys(["night", "foreground"], "foreground"),
    **dict.fromkeys(["day", "background"], "background"),
    **dict.fromkeys(["truth", "gt"], "truth"),
}


@dataclass(frozen=True)
class Scene:
    sources: list[Image]
    """The foreground first, if one is named."""
    references: Mapping[str, Array]
    """The infrared and true pictures, where there are any."""

    def run(self, job: Job, workers: int | None) -> Array:
        return run_in_memory(job, self.sources, workers, to_bits(None)).image.pixels

    def score(self, fused: Array, metrics: list[str] | None, workers: int | None) -> dict[str, float]:
        infrared, truth = self.references.get("infrared"), self.references.get("truth")
        pixels = [source.pixels for source in self.sources]
        return score(pixels, fused, metrics, infrared=infrared, truth=truth, workers=workers)


def job_of(name: str, options: Options) -> FusionJob:
    if name not in JOBS:
        raise unknown_name("job", name, JOBS)
    return FusionJob(JOBS[name](options.rule, parameters=options.parameters), options.levels)


def scenes_in(dataset: Path, ignore: list[Path]) -> dict[str, Callable[[], Scene]]:
    """Each scene's name, and a function that loads it."""
    ignored = {path.resolve() for path in ignore}
    folders = [path for path in entries(dataset) if path.is_dir() and path.resolve() not in ignored]
    by_role = [folder for folder in folders if folder.name.lower() in ROLES]
    if len(by_role) > 1:
        matched, roles = MatchedByName(by_role), [folder.name for folder in by_role]
        scenes = {name: partial(lambda own: _scene(matched[own], roles), name) for name in matched.names}
    else:
        scenes = {
            folder.resolve().name if folder is dataset else folder.name: partial(_from_folder, folder)
            for folder in folders or [dataset]
        }
    if not scenes:
        raise InputError(f"found no scenes in {dataset}")
    return dict(scenes)


def _from_folder(folder: Path) -> Scene:
    paths = pictures_in(folder)
    return _scene(paths, [path.stem for path in paths])


def _scene(paths: list[Path], labels: list[str]) -> Scene:
    if not paths:
        raise InputError("it holds no pictures")
    roles = {str(path): ROLES.get(label.lower()) for path, label in zip(paths, labels, strict=True)}
    pictures = [(roles.get(picture.name), picture) for picture in same_size(load_whole(open_together(paths), None))]
    pictures.sort(key=lambda item: (item[0] != "foreground", item[0] == "background"))
    if sum(role != "truth" for role, _ in pictures) < 2:
        raise InputError("a scene needs at least two source pictures")
    references = {role: picture.pixels for role, picture in pictures if role in ("infrared", "truth")}
    return Scene([picture for role, picture in pictures if role != "truth"], references)
