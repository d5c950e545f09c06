"""Every metric by name, and the call that scores several at once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fuselet.errors import InputError, unknown_name
from fuselet.image import Image, Lazy, Pixels
from fuselet.metrics import edges, multiscale, perception, statistics, structure
from fuselet.metrics.grey import in_grey, with_units
from fuselet.metrics.strips import summed
from fuselet.runtime.threads import Workers

Family = Callable[[list[Pixels], Workers], dict[str, float]]


class ScoreOptions(TypedDict, total=False):
    per_channel: bool
    """Score each channel and average, as the VIFB tables do, in place of scoring in grey."""
    data_range: tuple[float, float] | None
    """The values of black and white, if they are not those of the arrays' type."""
    workers: int | None


@dataclass(frozen=True)
class Metric:
    """Call it with a list of sources and the fused picture."""

    name: str
    title: str
    family: Family = field(repr=False)
    """Computes this metric and its relatives in one go."""
    smallest: int = 1
    """The shortest side that a picture may have."""
    better: Literal["higher", "lower"] = "higher"
    needs: Literal["sources", "a pair", "infrared", "truth"] = "sources"
    """One that needs the infrared or the true picture is called with that in place of the sources."""

    def __post_init__(self) -> None:
        METRICS[self.name] = self

    def __call__(
        self, sources: Sequence[ArrayLike] | ArrayLike, fused: ArrayLike, **options: Unpack[ScoreOptions]
    ) -> float:
        if self.needs not in ("infrared", "truth"):
            return score(sources, fused, [self.name], **options)[self.name]  # type: ignore[arg-type]
        one: Any = sources[0] if isinstance(sources, list | tuple) else sources
        return score([one], fused, [self.name], infrared=one, truth=one, **options)[self.name]

    def obstacle(self, shape: tuple[int, ...], sources: int, references: Iterable[str]) -> str | None:
        if min(shape) < self.smallest:
            return f"needs pictures of at least {self.smallest}×{self.smallest} pixels, not {shape[1]}×{shape[0]}"
        if self.needs == "a pair":
            return None if sources == 2 else f"needs two sources, not {sources}"
        return None if self.needs in ("sources", *references) else f"needs the {self.needs} picture"


METRICS: dict[str, Metric] = {}


def find_metric(name: str) -> Metric:
    if name not in METRICS:
        raise unknown_name("metric", name, METRICS)
    return METRICS[name]


def score(
    sources: Sequence[ArrayLike],
    fused: ArrayLike,
    names: Iterable[str] | None = None,
    *,
    infrared: ArrayLike | None = None,
    truth: ArrayLike | None = None,
    **options: Unpack[ScoreOptions],
) -> dict[str, float]:
    """The named metrics, or else all that apply. One that is undefined, as on flat pictures, is NaN."""
    if not len(sources):
        raise InputError("there are no sources to score against; give at least one")
    given = {name: image for name, image in (("infrared", infrared), ("truth", truth)) if image is not None}
    result, *others = with_units([fused, *sources, *given.values()], options.get("data_range"))
    references = {name: [image] for name, image in zip(given, others[len(sources) :], strict=True)}
    chosen = []
    for metric in METRICS.values() if names is None else map(find_metric, names):
        obstacle = metric.obstacle(result.shape, len(sources), given)
        if not obstacle:
            chosen.append(metric)
        elif names is not None:
            raise InputError(f"{metric.name} {obstacle}")
    found: dict[str, float] = {}
    with Workers(options.get("workers")) as workers:
        for metric in chosen:
            if metric.name not in found:
                images = [*references.get(metric.needs, others[: len(sources)]), result]
                runs = [
                    metric.family(list(view), workers)
                    for view in _views(images, options.get("per_channel", False) or metric is psnr)
                ]
                found |= {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
    return {metric.name: _decibels(found["psnr"]) if metric is psnr else found[metric.name] for metric in chosen}


def _views(images: list[Image], per_channel: bool) -> list[list[Lazy]]:
    channels = {image.channels for image in images}
    if per_channel and len(channels - {1}) > 1:
        raise InputError(f"pictures with {' and '.join(map(str, channels))} channels cannot be scored by channel")
    return [[in_grey(image, own) for image in images] for own in (range(max(channels)) if per_channel else [None])]


def _squared_error(images: list[Pixels], workers: Workers) -> dict[str, float]:
    total = summed(lambda blocks: np.square(blocks[0] - blocks[1]).sum(), images, 1, workers)
    return {"psnr": float(total / np.prod(images[0].shape))}


def _decibels(squared_error: float) -> float:
    return float(10 * np.log10(255**2 / squared_error)) if squared_error else float("inf")


def _true_similarity(images: list[Pixels], workers: Workers) -> dict[str, float]:
    return {"ssim": structure.summed_ssim(images, workers)["ssim_sum"]}


_piella_2003 = partial(structure.piella, original=True)

qabf = Metric("qabf", "Q^AB/F (Xydeas and Petrović)", edges.xydeas)
piella_q = Metric("piella_q", "Piella's Q", structure.piella, 11)
piella_qw = Metric("piella_qw", "Piella's Q_W", structure.piella, 11)
piella_qe = Metric("piella_qe", "Piella's Q_E", structure.piella, 11)
piella_qw_edge = Metric("piella_qw_edge", "Piella's Q_W of the edge images", structure.piella, 11)
piella_q_original = Metric("piella_q_original", "Piella's Q, 2003 form", _piella_2003, 8)
piella_qw_original = Metric("piella_qw_original", "Piella's Q_W, 2003 form", _piella_2003, 8)
piella_qe_original = Metric("piella_qe_original", "Piella's Q_E, 2003 form", _piella_2003, 8)
petrovic_q = Metric("petrovic_q", "Edge information transferred", edges.petrovic, 2)
petrovic_loss = Metric("petrovic_loss", "Edge information lost", edges.petrovic, 2, "lower")
petrovic_artefacts = Metric("petrovic_artefacts", "Artefacts, N^AB/F", edges.petrovic, 2, "lower")
petrovic_artefacts_2005 = Metric("petrovic_artefacts_2005", "Artefacts, 2005 form", edges.petrovic, 2, "lower")
qy = Metric("qy", "Q_Y (Yang et al.)", structure.yang, 7)
qcb = Metric("qcb", "Q_CB (Chen and Blum)", perception.chen_blum)
qcv = Metric("qcv", "Q_CV (Chen and Varshney)", perception.chen_varshney, better="lower")
mi = Metric("mi", "Mutual information, bits", statistics.information)
nmi = Metric("nmi", "Normalised mutual information (Hossny et al.)", statistics.information)
entropy = Metric("entropy", "Entropy, bits", statistics.information)
sd = Metric("sd", "Standard deviation", statistics.activity, 2)
sf = Metric("sf", "Spatial frequency", statistics.activity, 2)
ag = Metric("ag", "Average gradient", statistics.activity, 2)
scd = Metric("scd", "Sum of the correlations of differences", statistics.correlation_of_differences, needs="a pair")
ssim_sum = Metric("ssim_sum", "SSIM summed over the sources", structure.summed_ssim, 11)
viff = Metric("viff", "VIFF (Han et al.)", multiscale.viff, 41)
mef_ssim = Metric("mef_ssim", "MEF-SSIM (Ma, Zeng and Wang)", multiscale.mef_ssim, 44)
hot_target_retention = Metric("hot_target_retention", "Hot-target retention", perception.hot_targets, needs="infrared")
psnr = Metric("psnr", "PSNR to the truth over all channels, dB", _squared_error, needs="truth")
ssim = Metric("ssim", "SSIM to the truth", _true_similarity, 11, needs="truth")
