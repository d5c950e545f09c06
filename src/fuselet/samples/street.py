"""One street: empty by day, and by night with people in it, in visible light and in infrared."""

from typing import Any

import cv2
import numpy as np

from fuselet.runtime.types import Array
from fuselet.samples.drawing import SHAPE, Canvas, grain, photographed

KERB, LAMP = 430, (250, 215)
# Each channel is a reflectance of red, green and blue, a temperature, and the light that it gives by night.
WALLS = [(0.35, 0.15, 0.09), (0.5, 0.43, 0.3), (0.25, 0.27, 0.3), (0.42, 0.24, 0.14), (0.55, 0.52, 0.47)]
PEOPLE = [(215, 452, 105, (0.4, 0.05, 0.04)), (520, 440, 88, (0.03, 0.04, 0.08)), (748, 545, 150, (0.05, 0.06, 0.04))]


def pictures() -> dict[str, Array]:
    rng = np.random.default_rng(3)
    street, (rows, columns) = _street(rng), np.indices(SHAPE, np.float32)
    day = street.values[..., :3].copy()
    for person in PEOPLE:
        _person(street, *person)
    colours, heat, glow = np.split(street.values[..., :5], (3, 4), axis=2)
    pool = np.exp(-np.square((columns - LAMP[0]) / 150) - np.square((rows - 420) / 150))[..., None]
    lights = (glow + cv2.GaussianBlur(glow, (0, 0), 9)[..., None] / 6 + colours * pool * 0.9) * np.array(
        (1, 0.72, 0.35), np.float32
    )
    infrared = cv2.resize(cv2.GaussianBlur(heat, (0, 0), 1), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shade = cv2.GaussianBlur(np.where((columns + rows > 700) & (rows > 60), np.float32(0.04), np.float32(1)), (0, 0), 6)
    return {
        "day": photographed(day, rng),
        "night": photographed(colours * np.array((0.008, 0.01, 0.018), np.float32) + lights, rng, 2),
        "ir": photographed(infrared**2.2, rng),
        **{
            f"bracket/{k}": photographed(day * shade[..., None] * gain, rng) for k, gain in enumerate((0.7, 3.5, 18), 1)
        },
    }


def _street(rng: np.random.Generator) -> Canvas:
    street, (rows, columns) = Canvas(5), np.indices(SHAPE, np.float32)[..., None]
    rough = 1 + (0.07 * grain(rng, 2) + 0.07 * grain(rng, 25)) * np.array((1, 1, 1, 0.3, 0), np.float32)
    bricks = np.where(
        (rows % 7 < 1) | ((columns + 8 * (rows // 7)) % 16 < 1), np.array((0.7, 0.7, 0.7, 0.96, 1), np.float32), 1
    )
    cloud = np.clip(0.3 + 0.3 * grain(rng, 110) + 0.1 * grain(rng, 30), 0, 1)
    street.values[..., :5] = (0.25, 0.42, 0.8, 0.1, 0) + cloud * (0.55, 0.4, 0.05, 0.06, 0)
    left = -20
    for wall, width, top in zip(WALLS, (190, 170, 210, 160, 200), (90, 150, 60, 170, 115), strict=True):
        street.box(left, top, width, KERB - top, (*wall, rng.uniform(0.33, 0.42), 0) * rough * bricks)
        street.box(left - 3, top - 8, width + 6, 10, (0.08, 0.07, 0.07, 0.24, 0))
        for x in range(left + 20, left + width - 35, 48):
            for y in range(top + 25, KERB - 100, 66):
                street.box(x - 3, y - 3, 32, 46, (0.7, 0.7, 0.68, 0.4, 0))
                glow = 0.6 * (rng.random() < 0.15)
                for down, across in np.ndindex(2, 2):
                    street.box(x + 14 * across, y + 21 * down, 12, 19, (0.03, 0.05, 0.08, 0.27, glow))
        street.box(left + width / 2 - 16, KERB - 72, 34, 72, (0.07, 0.035, 0.02, 0.31, 0) * rough)
        left += width
    slabs = np.where((columns + 2 * rows) % 46 < 2, np.float32(0.85), 1)
    street.box(-5, KERB, 910, 40, (0.33, 0.32, 0.3, 0.36, 0) * rough * slabs)
    street.box(-5, KERB + 40, 910, 140, (0.08, 0.08, 0.085, 0.4, 0) * rough * rough)
    for x in range(20, 900, 150):
        street.fill([(x, 535), (x + 70, 535), (x + 66, 542), (x - 4, 542)], (0.7, 0.7, 0.65, 0.35, 0))
    street.stroke([(625, 462), (628, 380), (622, 300)], (15, 8), (0.05, 0.03, 0.02, 0.33, 0))
    for x, y, shade in rng.normal((622, 280, 1), (36, 30, 0.3), (900, 3)):
        street.oval(x, y, 5, 3.5, (0.05 * shade, 0.14 * shade, 0.025, 0.25 + 0.03 * shade, 0))
    street.stroke([(LAMP[0], 466), LAMP], (6, 4), (0.02, 0.02, 0.02, 0.26, 0))
    street.oval(*LAMP, 11, 7, (0.7, 0.7, 0.7, 0.5, 6))
    return street


def _person(street: Canvas, x: int, feet: int, height: int, coat: tuple[float, ...]) -> None:
    def limb(points: Any, widths: tuple[float, float], colour: tuple[float, ...]) -> None:
        street.stroke(np.multiply(points, height) + (x, feet), (widths[0] * height, widths[1] * height), colour)  # noqa: RUF005

    for side in (-1, 1):
        limb(
            [(0.02 * side, -0.5), (0.07 * side + 0.02, -0.26), (0.13 * side, 0)],
            (0.1, 0.05),
            (0.02, 0.025, 0.04, 0.72, 0),
        )
        limb([(0.07 * side, -0.8), (0.13 * side, -0.64), (0.14 * side + 0.03, -0.48)], (0.065, 0.04), (*coat, 0.7, 0))
    limb([(0, -0.84), (0, -0.65), (0, -0.46)], (0.2, 0.16), (*coat, 0.66, 0))
    street.oval(x, feet - 0.91 * height, 0.055 * height, 0.07 * height, (0.4, 0.25, 0.18, 0.92, 0))
