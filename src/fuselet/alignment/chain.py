"""Register a whole stack, each frame to the one most like it, and even out its flicker."""

from collections.abc import Sequence

import cv2
import numpy as np

from fuselet.alignment.registration import Thumbnail, register
from fuselet.errors import InputError
from fuselet.image import Array, Shape, Window
from fuselet.image.warping import displacement, scaled, warped
from fuselet.runtime.threads import Workers

IN_REGISTER = 0.4  # thumbnail pixels: blur alone makes frames seem to move this far
NEIGHBOURLY = 0.35  # frames shot one after the other count as this much nearer
UNMOVED = 0.05
FLICKER = (0.004, 0.35)  # gains nearer 1 are left alone, and those further off are not flicker


def links(signatures: Array, reference: int) -> list[tuple[int, int]]:
    """(frame, its anchor), nearest the reference first: the shortest tree through the frames' patterns of sharpness.

    In a stack shot in order these are neighbours, and in a shuffled one they are still neighbours in focus.
    """
    distance, anchor, pairs = np.full(len(signatures), np.inf), np.full(len(signatures), reference), []
    waiting, newest = np.arange(len(signatures)) != reference, reference
    while waiting.any():
        found = np.abs(signatures - signatures[newest]).mean(axis=1)
        found[max(newest - 1, 0) : newest + 2] *= NEIGHBOURLY
        anchor[found < distance], distance = newest, np.minimum(distance, found)
        newest = int(np.where(waiting, distance, np.inf).argmin())
        waiting[newest] = False
        pairs.append((newest, int(anchor[newest])))
    return pairs


def register_stack(
    thumbnails: Sequence[Thumbnail], signatures: Array, names: Sequence[str], shape: Shape, workers: Workers
) -> list[Array | None]:
    """Each frame's warp from the middle one, or None where it is in register."""
    reference = len(thumbnails) // 2
    pairs = links(signatures, reference)
    usual_grain = np.median([thumbnail.grain for thumbnail in thumbnails])

    def step_from(anchor: int, frame: int) -> Array | None:
        step = register(thumbnails[anchor], thumbnails[frame])
        # A frame with nothing in it but ordinary noise has nothing to put in the wrong place.
        blank = any(thumbnails[k].is_blank and thumbnails[k].grain <= 1.3 * usual_grain for k in (anchor, frame))
        return np.eye(3) if step is None and blank else step

    steps = workers.map(lambda pair: step_from(*pair[::-1]), pairs)
    warps, failed = {reference: np.eye(3)}, []
    for (frame, anchor), step in zip(pairs, steps, strict=True):
        if step is None or anchor not in warps:  # try the nearest frame that has been placed
            anchor = min(warps, key=lambda other: (other == anchor and len(warps) > 1, abs(other - frame)))
            step = step_from(anchor, frame)
        if step is None:
            failed.append(frame)
        else:
            warps[frame] = step @ warps[anchor]
    if failed:
        culprits = [reference] if len(warps) == 1 and len(failed) > 1 else sorted(failed)
        raise InputError(
            f"cannot align {', '.join(names[frame] for frame in culprits)} with the other frames; "
            "leave it out, or pass --no-align if the frames are in register"
        )
    moves = [displacement(warps[frame], shape) / thumbnails[0].factor for frame in range(len(warps))]
    least = UNMOVED if max(moves) > IN_REGISTER else np.inf
    return [warps[frame] if move > least else None for frame, move in enumerate(moves)]


def flicker_gains(reductions: Sequence[Array], warps: Sequence[Array | None], factor: int) -> Array:
    """(frames, C) gains that give each frame the middle one's exposure and colour, from (h, w, C) reductions."""
    whole = Window.whole(reductions[0].shape[:2])
    placed = [
        warped(reduction, None if warp is None else scaled(warp, 1 / factor), whole, cv2.INTER_LINEAR)
        for reduction, warp in zip(reductions, warps, strict=True)
    ]
    model, gains = placed[len(placed) // 2], np.ones((len(placed), reductions[0].shape[2]))
    brightest = model.max(axis=(0, 1))
    usable = ((model > np.maximum(brightest / 8, 0)) & (model < 0.985 * brightest)).all(axis=2)
    for gain, reduction in zip(gains, placed if usable.sum() > 20 else [], strict=False):
        ratios = np.log(model[usable] / np.maximum(reduction[usable], 1e-9))
        typical = np.median(ratios, axis=0)
        size, scatter = np.abs(typical).max(), np.median(np.abs(ratios - typical))
        if FLICKER[0] < size < FLICKER[1] and scatter < 1.5 * size:  # blur changes some places, and flicker all
            gain[:] = np.exp(typical)
    return gains
