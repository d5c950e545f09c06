"""Fuse a thermal and a colour camera live. The two generators stand in for the cameras."""

import time

import numpy as np

import fuselet

rng = np.random.default_rng(0)
scenery = rng.integers(60, 180, (30, 40, 3), np.uint8).repeat(16, axis=0).repeat(16, axis=1)


def colour_camera():
    while True:
        yield scenery + rng.integers(0, 4, scenery.shape, np.uint8)


def thermal_camera():
    """14-bit counts at a quarter of the resolution, with someone walking past."""
    for step in range(50):
        counts = rng.normal(7900, 3, (120, 160))
        counts[50:80, 3 * step : 3 * step + 8] += 200
        yield counts.astype(np.uint16)


stream = fuselet.Stream(preset="thermal")
for infrared, visible in zip(thermal_camera(), colour_camera(), strict=False):
    start = time.perf_counter()
    fused = stream(infrared, visible)  # show it, record it or send it on
    seconds = time.perf_counter() - start
print(f"frames of shape {fused.shape}, the last in {1000 * seconds:.0f} ms")
