"""Scans on one grid and one scale each, fused a slice at a time with decisions that are linked between slices."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fuselet.engine.job import Convert, run_in_memory, to_bits
from fuselet.errors import InputError
from fuselet.fusion.job import FusionJob
from fuselet.fusion.methods.scans import FUNCTIONAL, is_ct, overlays_among, scale_of
from fuselet.image import Array, Image, Units
from fuselet.image.samples import as_type
from fuselet.image.volume import Grid, Volume
from fuselet.rules.history import History
from fuselet.runtime import progress
from fuselet.runtime.threads import Workers

MOST_SAMPLES = 1_000_000  # voxels that a scale is taken from
SAMPLED_SLICES = 12  # that the noise and the mean activity are taken from
COARSEST_ANATOMY = 2  # mm: a scan with no finer axis, beside a much finer one, is taken to be functional
SIGNED = 0.2  # of its greatest value: a scan whose least lies this far under 0, unless CT, is a statistical map
LINK = 0.8  # the price of a change of source between slices, in units of a level's mean activity

logger = logging.getLogger(__name__)


def scaled(volumes: Sequence[Volume], window: Units | None) -> list[Volume]:
    """Loaded volumes, each with its modality and the one scale of its series. Their padding becomes black."""
    finest, found = min(float(own.grid.spacing.min()) for own in volumes), []
    for volume in volumes:
        voxels, modality = volume.voxels, volume.meaning.modality
        low, high = (float(np.nan_to_num(end.reduce(voxels, axis=None))) for end in (np.fmin, np.fmax))
        if not modality:
            is_coarse = volume.grid.spacing.min() >= max(COARSEST_ANATOMY, 1.5 * finest)
            modality = "CT" if is_ct("", low, high) else "PT" if is_coarse or -low > SIGNED * high > 0 else "MR"
            logger.info(
                "%s does not say its modality, and is taken for %s; --modalities says otherwise", volume.name, modality
            )
        step = max(round((voxels.size / MOST_SAMPLES) ** (1 / 3)), 1)
        sample = voxels[::step, ::step, ::step]
        units = (window or volume.meaning.window) if modality == "CT" else None
        units = units or (
            Units(0, 255) if volume.dtype == np.uint8 else scale_of(sample[~np.isnan(sample)], low, high, modality)
        )
        for own in voxels:
            np.copyto(own, 0 if modality in FUNCTIONAL else min(units.black, low), where=np.isnan(own))
        found.append(replace(volume, meaning=replace(volume.meaning, modality=modality, window=units)))
    if window and not any(own.meaning.modality == "CT" for own in found):
        raise InputError("window has no effect, since no source is a CT; leave it out")
    return found


def anatomy_among(volumes: Sequence[Volume]) -> list[int]:
    coloured = overlays_among([own.meaning for own in volumes], [own.channels for own in volumes])
    return [k for k in range(len(volumes)) if k not in coloured]


def slices_at(volumes: Sequence[Volume], grid: Grid, index: int) -> list[Image]:
    """Of scaled volumes. Outside its field, a scan is black."""

    def image(own: Volume) -> Image:
        assert own.meaning.window
        pixels = as_type(own.slice_on(grid, index, own.meaning.window.black), own.dtype)
        return Image(pixels, None, own.meaning, grid.geometry(index), name=own.name)

    return list(map(image, volumes))


@dataclass
class SliceHistory(History):
    """What the rest of a volume says to one slice, and what that slice has found."""

    common: dict[str, float] = field(default_factory=dict)
    heard: dict[str, Array] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    beliefs: dict[str, Array] = field(default_factory=dict)

    def number(self, name: str, value: float) -> float:
        self.numbers[name] = value
        return self.common.get(name, value)

    def message(self, name: str, strength: float) -> Array | float:
        return self.heard.pop(name, 0)

    def keep(self, name: str, beliefs: Array) -> None:
        self.beliefs[name] = beliefs


def fused_slices(
    job: FusionJob, volumes: Sequence[Volume], grid: Grid, workers: Workers, convert: Convert
) -> Iterator[tuple[int, Image]]:
    """Each slice is first decided alone, then hears from those on both sides, and decides again."""
    count, common = len(grid.levels), dict[str, float]()

    def alone(index: int) -> SliceHistory:
        history = SliceHistory(common)
        replace(job, history=history)(slices_at(volumes, grid, index), Workers(1), to_bits(None))
        return history

    def finished(index: int) -> tuple[int, Image]:
        own = replace(job, history=SliceHistory(common, heard[index]))
        return index, run_in_memory(own, slices_at(volumes, grid, index), 1, convert).image

    heard: list[dict[str, Array]] = [{} for _ in range(count)]
    if count > 1 and len(anatomy_among(volumes)) > 1 and job.method.rule is None:
        figures = defaultdict[str, list[float]](list)
        for history in workers.map(
            alone, np.unique(np.linspace(0, count - 1, SAMPLED_SLICES).round().astype(int)).tolist()
        ):
            for name, value in history.numbers.items():
                figures[name].append(value)
        common |= {name: float(np.mean(values)) for name, values in figures.items()}
        histories = progress.track(workers.stream(alone, range(count), 2 * workers.count), "measuring", count)
        heard = [history.beliefs for history in histories]
        for name in heard[0]:
            for own, message in zip(heard, passed_along([own[name] for own in heard], LINK), strict=True):
                own[name] = message
    yield from progress.track(workers.stream(finished, range(count), 2 * workers.count), "fusing", count)


def passed_along(beliefs: Sequence[Array], price: float) -> list[Array]:
    """For each slice, what both its neighbours say. On a chain, one sweep each way is exact."""
    heard = [np.zeros_like(own) for own in beliefs]
    for order in (range(len(beliefs)), reversed(range(len(beliefs)))):
        message: Array | float = 0
        for index in order:
            heard[index] += message
            view = beliefs[index] + message
            message = np.maximum(view - view.max(axis=0), np.float32(-price))
    return heard
