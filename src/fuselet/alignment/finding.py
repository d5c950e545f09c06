"""From thumbnails to an alignment: link pictures that look alike into groups, and then join the groups."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise, product

import numpy as np

from fuselet.alignment.order import in_a_row
from fuselet.alignment.overlays import BEYOND_NOISE, without_overlay
from fuselet.alignment.pairs import Fit, Pair, registered
from fuselet.alignment.record import Alignment, Registration
from fuselet.alignment.sensors import across_sensors
from fuselet.alignment.settling import settled
from fuselet.alignment.thumbnail import Thumbnail
from fuselet.errors import InputError
from fuselet.image import Array
from fuselet.image.warping import displacement
from fuselet.runtime.threads import Workers

BRACKET = 1.5  # the ratio of brightness from which pictures are different exposures
USUAL_GRAIN = 1.3  # more than this beside the others is not their noise, but something else
TRACE = 0.1  # of the clearest picture's detail
JOINS_TRIED = 3  # members of each group
UNMOVED = 0.05  # pixels of a thumbnail

Group = dict[int, Registration]  # on the grid of one of its members


def found_alignment(thumbnails: Sequence[Thumbnail], reference: int | None, workers: Workers) -> Alignment:
    reference = _best_reference(thumbnails) if reference is None else reference
    thumbnails = without_overlay(thumbnails, BEYOND_NOISE) if thumbnails[0].levels else thumbnails
    by_size = sorted(range(len(thumbnails)), key=lambda k: thumbnails[k].shape)
    groups = [
        group
        for _, same in groupby(by_size, lambda k: thumbnails[k].shape)
        for group in _groups(thumbnails, list(same), reference, workers)
    ]
    placed = next(group for group in groups if reference in group)
    waiting = [group for group in groups if group is not placed]
    while waiting:
        joined = [(group, _joined(thumbnails, placed, group, workers)) for group in waiting]
        waiting = [group for group, found in joined if not found]
        if len(waiting) == len(joined):
            raise _refusal(thumbnails, placed, waiting)
        placed = placed | {k: own for _, found in joined for k, own in found.items()}
    return Alignment(reference, [_tidied(placed[k], thumbnails[reference]) for k in range(len(thumbnails))])


def _best_reference(thumbnails: Sequence[Thumbnail]) -> int:
    ranks = [(math.prod(own.shape), not own.is_grey) for own in thumbnails]
    highest = max(ranks)
    best = [k for k, rank in enumerate(ranks) if rank == highest]
    brightness = [thumbnails[k].brightness for k in best]
    if max(brightness) > BRACKET * min(brightness):
        return min(best, key=lambda k: abs(thumbnails[k].brightness - 0.5))
    return best[len(best) // 2 if len(best) > 2 else 0]


def _groups(thumbnails: Sequence[Thumbnail], members: list[int], reference: int, workers: Workers) -> list[Group]:
    """Of pictures of one size. A group ends where two neighbours in their row cannot be linked."""
    if not thumbnails[members[0]].levels:  # too small to show any movement
        return [{k: Registration(thumbnails[k].name, thumbnails[k].shape) for k in members}]
    order = [members[place] for place in in_a_row([thumbnails[k] for k in members])]
    faint, pairs, kept = _faint(thumbnails, members), dict[tuple[int, int], Pair | None](), order
    while new := [ends for ends in pairwise(kept) if ends not in pairs]:
        pairs |= zip(
            new, workers.map(lambda ends: registered(thumbnails[ends[0]], thumbnails[ends[1]]), new), strict=True
        )
        lost = faint & {k for ends in new if not pairs[ends] for k in ends}
        kept = [k for k in kept if k not in lost] or kept[:1]
    # What was left out has nothing to put in the wrong place, and goes with its neighbour.
    places = {k: place for place, k in enumerate(order)}
    stand_ins = {k: k for k in kept} | {
        k: min(kept, key=lambda own: abs(places[own] - places[k])) for k in {*order} - {*kept}
    }
    breaks = [0, *(place for place, ends in enumerate(pairwise(kept), 1) if not pairs[ends]), len(kept)]
    groups = []
    for own in (kept[start:stop] for start, stop in pairwise(breaks)):
        fixed = own.index(stand_ins[reference]) if stand_ins.get(reference) in own else len(own) // 2
        links = [pair for ends in pairwise(own) if (pair := pairs[ends])]
        found = dict(zip(own, settled([thumbnails[k] for k in own], fixed, links, workers), strict=True))
        groups.append(
            {
                k: replace(found[other], name=thumbnails[k].name, residual=found[other].residual * (k == other))
                for k, other in stand_ins.items()
                if other in found
            }
        )
    return groups


def _faint(thumbnails: Sequence[Thumbnail], members: Sequence[int]) -> set[int]:
    """Those with little in them but ordinary noise."""
    grain = USUAL_GRAIN * float(np.median([thumbnails[k].grain for k in members]))
    trace = TRACE * max(thumbnails[k].structure for k in members)
    return {
        k
        for k in members
        if (own := thumbnails[k]).grain <= grain and (own.is_blank or own.structure < min(own.grain, trace))
    }


def _joined(thumbnails: Sequence[Thumbnail], placed: Group, group: Group, workers: Workers) -> Group:
    """The group on the reference's grid, or nothing."""
    ends = product(_with_most_to_show(thumbnails, placed, group), _with_most_to_show(thumbnails, group, placed))
    nearest = sorted(
        (own for own in ends if all(thumbnails[k].levels for k in own)), key=lambda own: abs(own[0] - own[1])
    )
    for anchor, member, fit in _fits(thumbnails, nearest, workers):
        onto = np.linalg.inv(fit.matrix @ _matrix(group[member])) @ _matrix(placed[anchor])
        return {
            k: replace(own, matrix=_matrix(own) @ onto, bend=None, residual=max(own.residual, fit.residual))
            for k, own in group.items()
        }
    return {}


def _fits(
    thumbnails: Sequence[Thumbnail], ends: Sequence[tuple[int, int]], workers: Workers
) -> Iterator[tuple[int, int, Fit]]:
    for one, other in ends:
        if thumbnails[one].shape == thumbnails[other].shape and (
            pair := registered(thumbnails[one], thumbnails[other])
        ):
            yield one, other, pair.fit
    for one, other in ends[:JOINS_TRIED]:
        if fit := across_sensors(thumbnails[one], thumbnails[other], workers):
            yield one, other, fit


def _with_most_to_show(thumbnails: Sequence[Thumbnail], group: Group, others: Group) -> list[int]:
    """Those that were shot nearest to the others, unless they are blank."""
    around = np.array(list(others))
    return sorted(group, key=lambda k: (thumbnails[k].is_blank, np.abs(around - k).min()))[:JOINS_TRIED]


def _refusal(thumbnails: Sequence[Thumbnail], placed: Group, waiting: Sequence[Group]) -> InputError:
    """It blames the few, even if the reference is among them."""
    rest = [k for group in waiting for k in group]
    culprits, others = (list(placed), rest) if len(placed) == 1 < len(rest) else (rest, list(placed))
    names = ", ".join(thumbnails[k].name for k in sorted(culprits))
    company = "the other pictures" if others[1:] else thumbnails[others[0]].name
    return InputError(
        f"cannot align {names} with {company}: they have too little in common to be sure; "
        f"{'leave it out' if thumbnails[2:] else 'use an alignment saved from another scene'}, "
        "or turn alignment off if the pictures are in register"
    )


def _tidied(own: Registration, reference: Thumbnail) -> Registration:
    if own.matrix is None:
        return own
    is_unmoved = own.shape == reference.shape and displacement(own.matrix, own.shape) < UNMOVED * reference.step
    return replace(own, matrix=None if is_unmoved and not own.bend else own.matrix / own.matrix[2, 2])


def _matrix(own: Registration) -> Array:
    return np.eye(3) if own.matrix is None else own.matrix
