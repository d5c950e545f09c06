"""Random surfaces and outlines for generated scenes, in linear light."""

import cv2
import numpy as np


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def field(rng, shape, scale):
    """Smooth noise of deviation about 1, with features `scale` pixels across."""
    coarse = rng.standard_normal([max(round(side / scale), 2) for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def colour(rng, saturation=0.4):
    return (rng.uniform(0.05, 0.95) ** 2.2 * np.exp(rng.normal(0, saturation, 3))).clip(0, 1).astype(np.float32)


def many(rng, shape, low, high):
    """A count, from limits for 256² pixels."""
    return max(round(log_uniform(rng, low, high) * shape[0] * shape[1] / 256**2), 1)


def point(rng, shape):
    return rng.uniform((0, 0), shape[::-1])


def blobs(rng, shape):
    values = field(rng, shape, log_uniform(rng, 40, 170)) + rng.choice([0, 0.15]) * field(rng, shape, 9)
    inside = (values > np.quantile(values, rng.uniform(0.5, 0.92))).astype(np.float32)
    return cv2.GaussianBlur(inside, (0, 0), 0.6)


def boxes(rng, shape):
    drawn, angle = np.zeros(shape, np.uint8), rng.choice([0, rng.uniform(0, 90)])
    for _ in range(many(rng, shape, 1, 5)):
        corners = cv2.boxPoints((point(rng, shape), rng.uniform(8, 130, 2), angle))
        cv2.fillConvexPoly(drawn, corners.astype(np.int32), 255, cv2.LINE_AA)
    return drawn / np.float32(255)


def hairs(rng, shape, least=1):
    drawn, width, bend = np.zeros(shape, np.uint8), log_uniform(rng, least, 6.5) ** 2, rng.choice([0, 0.15])
    for _ in range(many(rng, shape, 2, 4 + 40 / width)):
        turns = rng.uniform(0, 7) + rng.normal(0, bend, 8).cumsum()
        path = point(rng, shape) + rng.uniform(5, 30) * np.stack([np.cos(turns), np.sin(turns)], 1).cumsum(axis=0)
        cv2.polylines(drawn, [(16 * path).astype(np.int32)], False, 255, max(int(width * 0.7), 1), cv2.LINE_AA, 4)
    return drawn / np.float32(255)


def lettering(rng, shape):
    drawn, size = np.zeros(shape, np.uint8), log_uniform(rng, 0.3, 3)
    for _ in range(many(rng, shape, 1, 2 + 40 / size**2)):
        text, place = "".join(map(chr, rng.integers(48, 91, 5))), (point(rng, shape) - (40, 0)).astype(int)
        cv2.putText(drawn, text, place, rng.integers(4), size, 255, 1 + int(size * rng.uniform(1, 4)), cv2.LINE_AA)
    return drawn / np.float32(255)


def bars(rng, shape):
    y, x = np.indices(shape, np.float32)
    angle, pitch = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]), log_uniform(rng, 2, 14)
    steps = (np.arange(2048) % 2 if rng.random() < 0.5 else rng.integers(0, 2, 2048)).repeat(4)
    stripes = np.interp(4 * (x * np.cos(angle) + y * np.sin(angle)) / pitch % len(steps), range(len(steps)), steps)
    return (stripes * boxes(rng, shape)).astype(np.float32)


def specks(rng, shape):
    drawn, size = np.zeros(shape, np.uint8), log_uniform(rng, 0.5, 3)
    for _ in range(many(rng, shape, 2, 60)):
        cv2.circle(drawn, (16 * point(rng, shape)).astype(int), int(16 * size * rng.uniform(0.5, 1.3)), 255, -1, 16, 4)
    return drawn / np.float32(255)


def grain(rng, shape, least=0.06):
    """A factor about 1, with detail at many scales, that is stronger in some places than in others."""
    slope, scales = rng.uniform(-0.2, 0.7), 2.0 ** np.arange(rng.integers(0, 3), 7)
    total = sum(scale**slope * field(rng, shape, scale) for scale in scales) / np.linalg.norm(scales**slope)
    return np.exp(log_uniform(rng, least, 1) * total * np.exp(0.4 * field(rng, shape, 80))).astype(np.float32)


def leaves(rng, shape):
    """Overlapping shapes whose sizes follow a power law, as things in photographs do."""
    tint, contrast, least = colour(rng, 0.25) ** 0.45, log_uniform(rng, 0.1, 0.6), log_uniform(rng, 1.5, 6)
    drawn = np.full((*shape, 3), 255 * tint, np.uint8)
    count, boxy, vivid = many(rng, shape, 30, 4000 / least), rng.random(), log_uniform(rng, 0.02, 0.2)
    sizes = np.sort(least / rng.uniform(1e-3, 1, count) ** 0.6)[::-1, None] * np.exp(rng.normal(0, 0.6, (count, 2)))
    shades = 255 * tint * np.exp(rng.normal(0, contrast, (count, 1)) + rng.normal(0, vivid, (count, 3)))
    for size, shade in zip(sizes, shades.clip(0, 255).tolist(), strict=True):
        if rng.random() < boxy:
            corner = point(rng, shape) - size
            cv2.rectangle(drawn, corner.astype(int), (corner + 2 * size).astype(int), shade, -1)
        else:
            cv2.ellipse(drawn, (point(rng, shape), 2 * size, rng.uniform(0, 180)), shade, -1, cv2.LINE_AA)
    return (drawn / np.float32(255)) ** 2.2


def plain(rng, shape):
    shading = np.dstack([field(rng, shape, 120) for _ in range(4)])
    return colour(rng) * np.exp(log_uniform(rng, 0.01, 0.4) * (shading[..., :1] + 0.3 * shading[..., 1:]))


def rough(rng, shape):
    """Strong detail everywhere, in brightness and in hue."""
    hues = np.dstack([grain(rng, shape) for _ in range(3)]) ** rng.uniform(0, 1)
    ground = leaves(rng, shape) if rng.random() < 0.4 else np.sqrt(colour(rng, 0.2)) / 3
    return np.minimum(ground * hues * grain(rng, shape, 0.35)[..., None], 1.2)


def surface(rng, shape, bare=0.3):
    """Plain with that chance, or else patterned; perhaps with print and highlights."""
    light = plain(rng, shape) if rng.random() < bare + 0.2 else rng.choice([leaves, leaves, rough])(rng, shape)
    if rng.random() > bare:
        light = light * grain(rng, shape)[..., None]
    for marks in (lettering, bars, hairs, specks, blobs):
        if rng.random() < 0.17:
            light = light + marks(rng, shape)[..., None] * (colour(rng, 0.15) - light)
    light = np.minimum(light, 1.2)
    if rng.random() < 0.22:
        light = light + log_uniform(rng, 0.7, 30) * specks(rng, shape)[..., None]
    return light.astype(np.float32)
