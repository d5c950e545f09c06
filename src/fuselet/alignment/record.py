"""What alignment found, and its file."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fuselet.errors import InputError, require_whole_number
from fuselet.image import Array, Image, Shape, Window
from fuselet.image.warping import Bend, applied, corners_of, coverage, nearest_affine

FORMAT, VERSION = "fuselet alignment", 1
NEARLY_IN_LINE = 5  # times as long as wide: such a spread of points says too little of the other direction
MISMATCH = 0.1  # of the points' spread: no one clicks so far off


@dataclass(frozen=True, eq=False)
class Registration:
    """One picture's."""

    name: str
    shape: Shape
    matrix: Array | None = None
    """3×3, from the reference's (x, y) to this picture's. None if it is in register, and so is never resampled."""
    bend: Bend | None = None
    residual: float = 0
    """The usual error that is left, in the reference's pixels."""


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """Where each point of one picture, the reference, lies in each of the others. Pass it to a job as `align`."""

    reference: int
    pictures: Sequence[Registration]

    def map(self, index: int, points: ArrayLike) -> Array:
        """(N, 2) of x, y in the reference, to where they lie in a picture. A pixel's centre has whole coordinates."""
        own = self.pictures[require_whole_number("index", index, 0, len(self.pictures) - 1)]
        found = np.array(points, np.float64)
        if found.ndim != 2 or found.shape[1] != 2:
            raise InputError(f"give the points as an (N, 2) array of x and y, not one of shape {found.shape}")
        return found if own.matrix is None else applied(own.matrix, found + own.bend.at(found) if own.bend else found)

    @classmethod
    def from_points(cls, shapes: Sequence[Shape], points: Sequence[ArrayLike], reference: int = 0) -> "Alignment":
        """From the same things' (N, 2) x and y in each picture, given the pictures' heights and widths.

        Two or three points give shift, turn and scale. Four or more give stretch and shear too.

        >>> found = Alignment.from_points([(100, 100), (50, 50)], [[(0, 0), (80, 0)], [(5, 5), (45, 5)]])
        >>> found.map(1, [(20, 40)]).round().tolist()
        [[15.0, 25.0]]
        """
        places = [np.array(own, np.float64) for own in points]
        fixed = places[require_whole_number("reference", reference, 0, len(places) - 1)]
        if len(shapes) != len(places) or any(own.shape != (len(fixed), 2) for own in places) or len(fixed) < 2:
            raise InputError("mark the same two or more things in each picture, in the same order")
        pictures = []
        for index, (shape, moving) in enumerate(zip(shapes, places, strict=True)):
            matrix = None if index == reference else _through(fixed, moving)
            misses = [0] if matrix is None else np.hypot(*(applied(np.linalg.inv(matrix), moving) - fixed).T)
            pictures.append(Registration(f"picture {index + 1}", shape, matrix, residual=float(np.mean(misses))))
        return cls(reference, pictures)

    @property
    def shape(self) -> Shape:
        return self.pictures[self.reference].shape

    def movement(self, index: int) -> dict[str, Any]:
        """How a picture shows the reference's scene: moved from its own centre, enlarged, and turned clockwise."""
        own, middle = self.pictures[index], (np.array(self.shape[::-1]) - 1) / 2
        (a, b, _), (c, d, _), _ = matrix = np.eye(3) if own.matrix is None else nearest_affine(own.matrix, self.shape)
        shift = applied(matrix, middle[None])[0] - (np.array(own.shape[::-1]) - 1) / 2
        scale, turn = math.hypot(a + d, c - b) / 2, math.degrees(math.atan2(c - b, a + d))
        return {
            "shift": shift.round(3).tolist(),
            "scale": round(scale, 6),
            "turn": round(turn, 4),
            "residual": round(own.residual, 3),
        }

    def as_text(self) -> str:
        lines = [f"{'shift x':>9}{'shift y':>9}{'scale':>9}{'turn °':>9}{'residual':>10}  picture"]
        for index, own in enumerate(self.pictures):
            (x, y), scale, turn, residual = self.movement(index).values()
            note = " (the reference)" if index == self.reference else " (corrected locally)" if own.bend else ""
            lines.append(f"{x:z9.2f}{y:z9.2f}{scale:9.4f}{turn:z9.2f}{residual:10.2f}  {own.name}{note}")
        return "\n".join(lines)

    def require_count(self, count: int) -> None:
        if count != len(self.pictures):
            raise InputError(f"the alignment is for {len(self.pictures)} pictures, but there are {count}")

    def require_fit(self, images: Sequence[Image]) -> None:
        self.require_count(len(images))
        names, saved = ([Path(own.name).name for own in some] for some in (images, self.pictures))
        if names != saved and sorted(names) == sorted(saved):
            raise InputError(
                f"the alignment has {saved[0]} first, and these sources in another order; give them in the same order"
            )
        for number, (image, own) in enumerate(zip(images, self.pictures, strict=True), 1):
            if image.shape != own.shape:
                raise InputError(
                    f"{image.name} is {image.shape[1]}×{image.shape[0]} pixels, but the alignment's picture {number} "
                    f"is {own.shape[1]}×{own.shape[0]}; give the sources in the same order, or align them again"
                )

    def save(self, path: str | os.PathLike[str]) -> None:
        """As JSON, in place of any file of that name."""
        Path(path).write_text(self.as_json(), "ascii")

    def as_json(self) -> str:
        pictures = ",\n".join(json.dumps(self._entry(index)) for index in range(len(self.pictures)))
        header = f'"format": "{FORMAT}", "version": {VERSION}, "reference": {self.reference}'
        return f'{{{header}, "pictures": [\n{pictures}\n]}}\n'

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Alignment":
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError("it is of another format")
            if stored["version"] != VERSION:
                raise ValueError(f"it has version {stored['version']!r}, which needs a newer fuselet")
            reference = require_whole_number("reference", stored["reference"], 0, len(stored["pictures"]) - 1)
            if stored["pictures"][reference]["matrix"] is not None:
                raise ValueError("its reference has a matrix")
            shape = _shape(stored["pictures"][reference])
            return cls(reference, [_registration(own, shape) for own in stored["pictures"]])
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is not an alignment that can be used: {cause}") from error

    def __repr__(self) -> str:
        return f"Alignment({self.as_json()})"

    def _entry(self, index: int) -> dict[str, Any]:
        own = self.pictures[index]
        entry = {"name": Path(own.name).name, "width": own.shape[1], "height": own.shape[0], **self.movement(index)}
        entry["matrix"] = None if own.matrix is None else own.matrix.tolist()
        return entry | {"offsets": own.bend.offsets.astype(float).round(2).tolist()} if own.bend else entry


def _through(fixed: Array, moving: Array) -> Array:
    one, other = (own - own.mean(axis=0) for own in (fixed, moving))
    if not (np.isfinite(one + other).all() and min(np.abs(one).max(), np.abs(other).max()) >= 1):
        raise InputError("the points lie in one place; mark things that are far apart")
    if len(one) > 3 and np.linalg.cond(one) < NEARLY_IN_LINE:
        linear = np.linalg.lstsq(one, other)[0].T
    else:
        factor = np.vdot(one @ (1, 1j), other @ (1, 1j)) / np.square(one).sum()
        linear = np.array([(factor.real, -factor.imag), (factor.imag, factor.real)])
    if np.square(one @ linear.T - other).sum() > MISMATCH**2 * np.square(other).sum() or np.linalg.cond(linear) > 4:
        raise InputError("the points do not match; mark the same things in each picture, in the same order")
    return np.vstack([np.column_stack([linear, moving.mean(axis=0) - linear @ fixed.mean(axis=0)]), (0, 0, 1)])


def _shape(entry: dict[str, Any]) -> Shape:
    height, width = (require_whole_number(side, entry[side], 1, 2**32) for side in ("height", "width"))
    return height, width


def _registration(entry: dict[str, Any], onto: Shape) -> Registration:
    shape, matrix, bend = _shape(entry), entry["matrix"], None
    if matrix is None and shape != onto:
        raise ValueError("a picture of another size has no matrix")
    if matrix is not None:
        matrix = np.array(matrix, np.float64)
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 3:
            raise ValueError("a matrix is not 3×3 numbers with an inverse")
        if (corners_of(Window.whole(onto)) @ matrix[2, :2] + matrix[2, 2] <= 0).any():
            raise ValueError("a matrix folds the picture")
        if not coverage(matrix, shape, onto):
            raise ValueError("a picture lies outside the reference")
    if matrix is not None and "offsets" in entry:
        bend = Bend(np.array(entry["offsets"], np.float32), onto)
        if bend.offsets.shape[2:] != (2,) or not (np.abs(bend.offsets) < max(onto)).all():
            raise ValueError("offsets are not rows of pairs of numbers within the picture")
    return Registration(str(entry.get("name", "")), shape, matrix, bend, float(entry.get("residual", 0)))
