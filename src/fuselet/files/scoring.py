"""`score`, on files."""

from collections.abc import Iterable
from pathlib import Path

from fuselet.errors import InputError
from fuselet.files.listing import PathLike, Paths, as_paths, expand
from fuselet.files.planning import load_whole
from fuselet.formats.reading import open_together
from fuselet.image.arrays import same_size
from fuselet.metrics import catalogue


def score(
    paths: Paths,
    fused: PathLike,
    *,
    metrics: Iterable[str] | None = None,
    infrared: PathLike | None = None,
    truth: PathLike | None = None,
    per_channel: bool = False,
    workers: int | None = None,
) -> dict[str, float]:
    """The named metrics of a fused picture, or else all that apply."""
    roles = {role: Path(path) for role, path in (("fused", fused), ("infrared", infrared), ("truth", truth)) if path}
    singles = open_together(list(roles.values()))
    if len(singles) > len(roles):
        raise InputError(f"{' and '.join(map(str, roles.values()))} must hold one picture each")
    sources = open_together([path for path in expand(paths) if path in as_paths(paths) or not path.samefile(fused)])
    images = [picture.pixels for picture in same_size(load_whole(sources + singles, workers))]
    named = dict(zip(roles, images[len(sources) :], strict=True))
    result = named.pop("fused")
    return catalogue.score(images[: len(sources)], result, metrics, **named, per_channel=per_channel, workers=workers)
