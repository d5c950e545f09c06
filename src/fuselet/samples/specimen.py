"""A bristly beetle, head on, as a focus stack. Its layers hide one another as they would behind a wide lens."""

import numpy as np

from fuselet.runtime.types import Array
from fuselet.samples.drawing import SHAPE, Canvas, arc, defocused, grain, photographed

LAYERS, FRAMES = 13, 9
BLUR = 1.5  # pixels of radius for each layer out of focus
LIGHT = np.array([-0.4, -0.6, 0.69], np.float32)


def stack() -> tuple[list[Array], Array]:
    """The frames from near to far, and the picture that they should give."""
    rng, layers = np.random.default_rng(1), [Canvas() for _ in range(LAYERS)]
    ground = np.exp(0.5 * grain(rng, 260) + 0.15 * grain(rng, 90)) * np.array((0.16, 0.2, 0.07), np.float32)
    for side in (-1, 1):
        for layer, (y, turn, length) in zip(
            (11, 9, 7), ((300, -0.7, 230), (350, -0.35, 220), (400, 0.1, 190)), strict=True
        ):
            _limb(
                layers[layer], rng, (450 + 150 * side, y), np.pi / 2 - side * (np.pi / 2 - turn), length, side * 1.7, 20
            )
    _dome(layers, rng, (450, 270, 215, 190), (8, 12), (0.01, 0.13, 0.09), 260)
    _dome(layers, rng, (450, 360, 135, 118), (3, 8), (0.17, 0.1, 0.015), 170)
    for side in (-1, 1):
        _dome(layers, rng, (450 + 112 * side, 345, 50, 64), (3, 6), (0.16, 0.02, 0.012), 0)
        _limb(layers[2], rng, (450 + 48 * side, 450), np.pi / 2 - 0.3 * side, 90, side * 1.9, 24)
        _limb(layers[0], rng, (450 + 45 * side, 345), -np.pi / 2 + 0.3 * side, 370, side * 1.1, 9)

    def seen(focus: float, blur: float) -> Array:
        light = ground
        for depth in reversed(range(LAYERS)):
            own = defocused(layers[depth].values, blur * abs(depth - focus))
            light = own[..., :3] + (1 - own[..., 3:]) * light
        return light

    frames = [photographed(seen(focus, BLUR), rng) for focus in np.linspace(0, LAYERS - 1, FRAMES)]
    return frames, photographed(seen(0, 0), rng, 0)


def _dome(
    layers: list[Canvas], rng: np.random.Generator, oval: tuple[int, int, int, int], depths: tuple[int, int],
    colour: tuple[float, float, float], bristles: int,
) -> None:  # fmt: skip
    """Pitted and bristly, or else an eye with facets."""
    (x, y, across, down), (near, far), (rows, columns) = oval, depths, np.indices(SHAPE, np.float32)
    u, v = (columns - x) / across, (rows - y) / down
    height = np.sqrt(np.maximum(1 - u * u - v * v, 0))
    if bristles:
        relief = -0.5 * np.maximum(grain(rng, 3.5)[..., 0] - 0.5, 0) + 0.25 * grain(rng, 14)[..., 0]
    else:
        ways = (u * across * np.cos(turn) + v * down * np.sin(turn) for turn in (0, 2.094, 4.189))
        relief = 0.3 * np.sum([np.cos(own * 2 / (1 + height)) for own in ways], axis=0)
    normals = np.dstack([u - np.gradient(relief, axis=1), v - np.gradient(relief, axis=0), height + 1e-3])
    lit = np.maximum(normals @ LIGHT / np.linalg.norm(normals, axis=2), 0)[..., None]
    skin = np.array(colour, np.float32) * (0.12 + 1.2 * lit**2) * (1 + 0.15 * grain(rng, 30)) + 0.5 * lit**60
    for depth in range(near, far + 1):  # each layer is the cap down to its depth
        radius = np.sqrt(1 - ((far - depth) / (far - near + 0.5)) ** 2)
        layers[depth].oval(x, y, across * radius, down * radius, skin)
    for radius, turn, shade in rng.random((bristles, 3)) ** (0.4, 1, 1) * (1, 2 * np.pi, 1):
        depth = round(far - (far - near) * np.sqrt(1 - radius**2)) - int(rng.integers(1, 3))
        root = x + across * radius * np.cos(turn), y + down * radius * np.sin(turn)
        path = arc(root, turn + rng.normal(0, 0.2), rng.uniform(25, 85) * radius, rng.normal(0, 0.4))
        layers[depth].stroke(path, (2.2, 0.3), (0.6, 0.45, 0.2) if shade > 0.4 else (0.015, 0.01, 0.008))


def _limb(
    layer: Canvas, rng: np.random.Generator, root: tuple[int, int], turn: float, length: int, bend: float, width: int
) -> None:
    path = arc(root, turn, length, bend)
    for joint in np.repeat(path, 3, axis=0):
        layer.stroke(
            arc(joint, rng.uniform(0, 2 * np.pi), width / 2 + rng.uniform(8, 20), 0.3), (1.8, 0.3), (0.3, 0.2, 0.08)
        )
    layer.stroke(path, (width, width / 3), (0.03, 0.014, 0.006) * (1 + 0.4 * grain(rng, 3)))
    layer.stroke(path - width / 8, (width / 4, width / 12), (0.25, 0.15, 0.07) * (1 + 0.6 * grain(rng, 4)))
