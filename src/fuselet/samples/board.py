"""A circuit board that recedes from the lens."""

import cv2
import numpy as np

from fuselet.runtime.types import Array
from fuselet.samples.drawing import SHAPE, Canvas, defocused, grain, photographed

FLAT = (1300, 1500)
COPPER, GOLD, SOLDER, INK = (0.025, 0.2, 0.07), (0.7, 0.48, 0.12), (0.5, 0.5, 0.52), (0.75, 0.75, 0.7)


def near_and_far() -> list[Array]:
    rng = np.random.default_rng(2)
    corners = np.array([(0, 0), (1500, 0), (1100, 1300), (400, 1300)], np.float32)
    tilt = cv2.getPerspectiveTransform(corners, np.array([(0, 0), (1800, 0), (1800, 1200), (0, 1200)], np.float32))
    sharp = cv2.resize(cv2.warpPerspective(_board(rng), tilt, (1800, 1200)), SHAPE[::-1], interpolation=cv2.INTER_AREA)
    blurs, rows = [defocused(sharp, radius) for radius in range(8)], np.linspace(1, 0, SHAPE[0])[:, None, None]

    def focused(distance: float) -> Array:
        radius = np.clip(13 * np.abs(rows - distance) - 2, 0, 7)
        return np.sum([np.maximum(1 - np.abs(radius - k), 0) * own for k, own in enumerate(blurs)], axis=0)

    return [photographed(focused(distance), rng) for distance in (0.25, 0.75)]


def _board(rng: np.random.Generator) -> Array:
    board, ink = Canvas(3, FLAT), np.zeros(FLAT, np.uint8)
    board.values[..., :3] = (0.008, 0.09, 0.03) * (1 + 0.08 * grain(rng, 3, FLAT))
    for x, y in rng.uniform(0, 1400, (60, 2)):
        (first, slant, last), way = rng.uniform(40, 220, 3), rng.choice([1, 1j])
        for k in range(rng.integers(2, 8)):
            path = complex(x, y) + way * (k * (-4.5 + 11j) + np.cumsum([0, first, slant * (0.5 + 0.5j), last]))
            board.stroke(np.column_stack([path.real, path.imag]), (4.5, 4.5), COPPER)
            for radius, colour in ((5.5, GOLD), (2.5, (0.005,) * 3)):
                board.oval(path[-1].real, path[-1].imag, radius, radius, colour)
    for number, (row, column) in enumerate(np.ndindex(7, 7), 1):
        x, y = 30 + 210 * column + int(rng.integers(30)), 35 + 182 * row
        if rng.random() < 0.4:
            for step in range(8, 116, 9):
                board.box(x + step, y - 14, 4.5, 148, SOLDER)
                board.box(x - 14, y + step, 148, 4.5, SOLDER)
            board.box(x, y, 120, 120, (0.016,) * 3)
            for line, text in enumerate((f"FL{rng.integers(1000, 9999)}", "DT-CWT", f"{number:02} A7")):
                cv2.putText(
                    ink, text, (x + 14, y + 38 + 26 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.65, (120,), 1, cv2.LINE_AA
                )
            continue
        for step in range(0, 120, 40):
            board.box(x, y + step, 58, 22, SOLDER)
            board.box(
                x + 11, y + step, 36, 22, (0.3, 0.17, 0.07) if (is_capacitor := rng.random() < 0.5) else (0.012,) * 3
            )
            name = f"{'RC'[int(is_capacitor)]}{3 * number + step // 40}"
            cv2.putText(ink, name, (x + 66, y + step + 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,), 1, cv2.LINE_AA)
    share = ink[..., None] / np.float32(255)
    return (board.values[..., :3] * (1 - share) + share * np.array(INK, np.float32)) * (1 + 0.06 * grain(rng, 2, FLAT))
