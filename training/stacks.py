"""Focus stacks whose right answer is known: layered scenes, through a random lens, into a random camera.

Blur is done by Fourier transform, so a scene wraps round at its edges, which are cut off.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft
from surfaces import blobs, boxes, field, grain, hairs, log_uniform, plain, rough, specks, surface

APERTURES = ("disc", "disc", "hexagon", "soft", "rimmed")
KINDS = {"solid": 0.53, "bristly": 0.24, "stained": 0.14, "glowing": 0.09}
WIDEST_BLUR = 60
MOST_SLICES = 10
BORDER = 16


class Slice(NamedTuple):
    depth: float
    """In frames from the first."""
    spectrum: np.ndarray
    """Of its colour times its cover, and of its cover."""


def random_stack(seed, shape=(256, 256)):
    """RGB frames, and each part of the scene as its sharpest frame would show it if nothing else were blurred.

    Both are floats with white at 1.
    """
    rng, shape = np.random.default_rng(seed), (shape[0] + 2 * BORDER, shape[1] + 2 * BORDER)
    count = rng.choice([2, 2, 3, 4, 5, 6, 6, 7, 8, 9, 10, 12, 14, 18, 24, 40])
    step = min(log_uniform(rng, 0.8, 7) * (count / 6) ** -0.25, 55 / count)  # of the blur's radius
    kind = rng.choice(list(KINDS), p=list(KINDS.values()))
    step = log_uniform(rng, 12, 45) / (count - 1) if kind == "bristly" else step
    layers_of = {"solid": _solid_layers, "bristly": _bristly_layers}.get(kind, _clear_layers)
    layers = layers_of(rng, shape, count, step)
    aperture = "soft" if kind == "glowing" and rng.random() < 0.7 else rng.choice(APERTURES)
    softness = 0.35 + log_uniform(rng, 0.1, 2)
    down, across = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    lens = np.exp(-2 * (np.pi * softness) ** 2 * (down**2 + across**2))
    # What alignment leaves, which is more where the frames are few and far apart.
    shifts = rng.normal(0, log_uniform(rng, 0.1, 2) / count**0.5 * (rng.random() < 0.6), (count, 2))
    if count < 7 and rng.random() < 0.2:  # or what there is without any
        shifts += np.outer(range(count), rng.normal(0, log_uniform(rng, 2, 12), 2))
    optics = [(lens * np.exp(2j * np.pi * (y * down + x * across))).astype(np.complex64) for y, x in shifts]

    def seen(part, frame):
        frame = int(np.clip(round(part.depth), 0, count - 1)) if frame is None else frame
        radius = min(step * abs(part.depth - frame), WIDEST_BLUR)
        return part.spectrum * (_defocus(aperture, round(4 * radius) / 4, shape) * optics[frame])

    def light(frame):
        total = np.zeros((3, *shape), np.float32)
        for layer in layers:
            own = fft.irfft2(sum(seen(part, frame) for part in layer), shape)
            total = own[:3] + total * (1 - own[3] if kind in ("solid", "bristly") else 1)
        return np.ascontiguousarray(np.moveaxis(np.maximum(total[:, BORDER:-BORDER, BORDER:-BORDER], 0), 0, 2))

    lights = [light(frame) for frame in (*range(count), None)]
    if kind == "glowing":
        return _counted(rng, lights)
    lamp = rng.uniform(0.4, 0.95) * np.exp(rng.normal(0, 0.05, 3)).astype(np.float32)
    return _photographed(rng, [lamp * np.exp(-own) for own in lights] if kind == "stained" else lights)


def _solid_layers(rng, shape, count, step):
    """From far to near. The furthest covers everything, and may lie beyond the last frame's focus."""
    depths = np.sort(rng.uniform(0, count - 1, rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 5])))[::-1]
    is_beyond = len(depths) > 1 and rng.random() < 0.4
    depths[0] = count - 1 + log_uniform(rng, 4, 30) / step if is_beyond else rng.uniform(depths[0], count - 1)
    ground = plain(rng, shape) if is_beyond and rng.random() < 0.6 else surface(rng, shape, 0.4 * (len(depths) > 1))
    layers = [_sliced(rng, ground, np.ones(shape, np.float32), depths[0], count, step)]
    for depth in depths[1:]:
        outline = rng.choice([blobs, blobs, blobs, boxes, hairs, hairs])
        look = surface(rng, shape, 0.7 if outline is hairs else 0.2)
        opacity = rng.uniform(0.2, 0.9) if rng.random() < 0.25 else 1
        layers.append(_sliced(rng, look, opacity * outline(rng, shape), depth, count, step))
    return layers


def _bristly_layers(rng, shape, count, step):
    """Smooth, thin things far in front of detail, which a wide aperture sees round."""
    ground, far, near = rough(rng, shape), *(count - 1) * rng.uniform((0.75, 0), (1, 0.25))
    look = plain(rng, shape) * grain(rng, shape)[..., None] ** rng.uniform(0, 0.5)
    look *= (ground.mean() / look.mean()) ** rng.uniform(0.3, 1)
    cover = np.maximum(hairs(rng, shape), hairs(rng, shape, 3))
    return [_sliced(rng, ground, np.ones_like(cover), far, count, step), _sliced(rng, look, cover, near, count, step)]


def _clear_layers(rng, shape, count, step):
    """Densities, which add up."""
    layers = []
    for depth in rng.uniform(0, count - 1, rng.integers(2, 6)):
        outline = rng.choice([blobs, hairs, hairs, specks])
        density = log_uniform(rng, 0.2, 1.5) * np.minimum(grain(rng, shape), 3)[..., None] * rng.uniform(0.2, 1.2, 3)
        layers.append(_sliced(rng, density * (2 if outline is specks else 1), outline(rng, shape), depth, count, step))
    return layers


def _sliced(rng, look, cover, depth, count, step):
    """A layer that faces the lens, or that curves through several depths."""
    planes = np.moveaxis(np.dstack([look * cover[..., None], cover]), 2, 0).astype(np.float32)
    if rng.random() < 0.55:
        return [Slice(round(depth) if rng.random() < 0.5 else depth, fft.rfft2(planes))]
    span = min(rng.uniform(0.2, 0.8) * count, 2 * MOST_SLICES / step)
    slices = int(np.clip(span * step / 1.5, 2, MOST_SLICES))
    relief = cv2.normalize(field(rng, cover.shape, 130), None, 0, slices - 1, cv2.NORM_MINMAX)
    return [
        Slice(depth + span * (k / (slices - 1) - 0.5), fft.rfft2(planes * np.maximum(1 - np.abs(relief - k), 0)))
        for k in range(slices)
    ]


@lru_cache(1500)
def _defocus(aperture, radius, shape):
    y, x = (fft.fftfreq(side, 1 / side).astype(np.float32) for side in shape)
    y, distance = y[:, None], np.hypot(y[:, None], x)
    if aperture == "hexagon":
        distance = 1.05 * np.maximum(np.abs(x), np.abs(x) / 2 + np.abs(y) * np.float32(0.866))
    spot = np.clip(radius + 0.5 - distance, 0, 1)
    if aperture == "soft":
        spot = np.exp(-np.minimum(2 * (distance / (radius + 0.1)) ** 2, 60))
    elif aperture == "rimmed":
        spot *= 1 + (distance / (radius + 0.5)) ** 4
    return fft.rfft2(spot / spot.sum()).real.copy()


def _photographed(rng, lights):
    """With flicker that was not quite evened out, a tone curve, grain, sharpening and JPEG."""
    shape, flicker = lights[0].shape[:2], log_uniform(rng, 0.002, 0.02) * rng.choice([1, 6], p=[0.9, 0.1])
    gamma, black = rng.choice([2.2, 2.2, 2.2, 1.8, 2.6, 1]), rng.choice([0, 0, 0, rng.uniform(0, 0.15)])
    noise, shot, clumps = log_uniform(rng, 0.25, 5) / 255, rng.random(), rng.uniform(0.2, 1)
    sharpening, quality = rng.choice([0, 0, rng.uniform(0.3, 1.5)]), rng.choice([0, 0, 70, 80, 90, 95, 95])
    tinted, is_grey = rng.choice([0, rng.uniform(0, 1)]), rng.random() < 0.15

    def developed(light, noise):
        values = (np.clip(light, 0, 1) ** np.float32(1 / gamma) - black) / (1 - black)
        speckle = rng.standard_normal((*shape, 1), np.float32) + tinted * rng.standard_normal((*shape, 3), np.float32)
        speckle = cv2.GaussianBlur(speckle, (0, 0), clumps) * max(2.5 * clumps, 1)
        values = values + noise * speckle * np.sqrt(1 - shot + 2 * shot * np.maximum(values, 0))
        values = values + sharpening * (values - cv2.GaussianBlur(values, (0, 0), 1))
        return np.clip(values[..., 1:2].repeat(3, axis=2) if is_grey else values, 0, 1).astype(np.float32)

    def saved(values):
        pixels = np.rint(255 * values).astype(np.uint8)
        if quality:
            pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1], 1)
        return pixels / np.float32(255)

    uneven = [1 + flicker * (rng.normal() + 0.5 * field(rng, shape, 200))[..., None] for _ in lights[1:]]
    frames = [saved(developed(light * gain, noise)) for light, gain in zip(lights, uneven, strict=False)]
    return np.array(frames), developed(lights[-1], 0)


def _counted(rng, lights):
    """Grey photon counts over a dim background."""
    greys = np.array(lights)[..., :1] + log_uniform(rng, 0.002, 0.1)
    photons = log_uniform(rng, 100, 5000) / greys.max()
    frames = rng.poisson(greys[:-1] * photons) + rng.normal(0, rng.uniform(0, 3), greys[:-1].shape)
    scale = 1 / (photons * greys.max())
    return tuple((own * scale).astype(np.float32).repeat(3, axis=-1) for own in (frames, greys[-1] * photons))
