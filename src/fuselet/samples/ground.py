"""Fields and a town from a satellite: a sharp panchromatic band, and blurred colours a little out of register."""

import cv2
import numpy as np

from fuselet.runtime.types import Array
from fuselet.samples.drawing import SHAPE, Canvas, arc, grain

RATIO, BLUR, SHIFT = 4, 1.7, 2  # the last two in pan pixels
CROPS = [(0.25, 0.42, 0.16), (0.6, 0.55, 0.3), (0.42, 0.32, 0.22), (0.35, 0.5, 0.2), (0.7, 0.66, 0.2)]
ROOFS = [(0.7, 0.3, 0.2), (0.55, 0.55, 0.58), (0.85, 0.85, 0.82), (0.2, 0.35, 0.6)]


def pan_and_bands() -> tuple[Array, Array]:
    rng, ground, (rows, columns) = np.random.default_rng(4), Canvas(), np.indices(SHAPE, np.float32)[..., None]
    rough = 1 + 0.04 * grain(rng, 2) + 0.05 * grain(rng, 30)

    def block(corner: complex, size: complex, colour: object) -> None:
        points = (corner + np.array([0, size.real, size, 1j * size.imag])) * np.exp(0.2j)
        ground.fill(np.column_stack([points.real, points.imag]), colour)

    ground.values[..., :3] = (0.45, 0.44, 0.42) * rough
    for row, column in np.ndindex(7, 7):
        corner, turn = complex(150 * column, 120 * row - 190), 0.2 + rng.integers(2) * np.pi / 2
        is_town = abs(row - 3) + abs(column - 3) < 3
        furrows = 1 + 0.07 * np.sin(columns * np.cos(turn) + rows * np.sin(turn)) * (not is_town)
        block(corner, 143 + 113j, CROPS[0 if is_town else rng.integers(len(CROPS))] * rough * furrows)
        for down, across in np.ndindex(3, 4) if is_town else ():
            house, size = corner + complex(8 + 34 * across, 8 + 36 * down), complex(*rng.uniform(13, 26, 2))
            block(house + 3 + 3j, size, (0.08, 0.1, 0.1))
            block(house, size, roof := np.array(ROOFS[rng.integers(len(ROOFS))]))
            block(house, complex(size.real, size.imag / 2), 0.8 * roof)
    ground.stroke(river := arc((-90, 470), -0.1, 800, 0.7), (30, 40), (0.12, 0.22, 0.26))
    for x, y in np.repeat(river, 14, axis=0) + rng.normal((0, -36), (30, 7), (14 * len(river), 2)):
        ground.oval(x + 2, y + 2, 5, 5, (0.06, 0.1, 0.07))
        ground.oval(x, y, 5, 5, (0.14, 0.3, 0.12) * rough)
    light = 255 * ground.values[..., :3]
    seen = cv2.warpAffine(
        cv2.GaussianBlur(light, (0, 0), BLUR),
        np.array([(1.0, 0, SHIFT), (0, 1, 0)]),
        SHAPE[::-1],
        borderMode=cv2.BORDER_REFLECT,
    )
    bands = cv2.resize(seen, None, fx=1 / RATIO, fy=1 / RATIO, interpolation=cv2.INTER_AREA)
    return cv2.convertScaleAbs(cv2.GaussianBlur(light.mean(axis=2), (0, 0), 0.5)), cv2.convertScaleAbs(bands)
