"""Make samples/ and docs/pictures/ from two CC0 photos. Needs scikit-image; run it from the project's root."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

import fuselet

COFFEE, CAT = data.coffee(), data.chelsea()
ROWS, COLUMNS = np.indices(COFFEE.shape[:2])


def blur(image, sigma):
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)


def to_bytes(image):
    return np.clip(np.rint(image), 0, 255).astype(np.uint8)


def focused_at(distance):
    """The table recedes towards the top of the picture."""
    spread = 6 * np.abs(1 - ROWS / ROWS.max() - distance)
    layers = [COFFEE, *(blur(COFFEE, sigma) for sigma in range(1, 7))]
    return to_bytes(sum(np.clip(1 - abs(spread - k), 0, 1)[..., None] * layer for k, layer in enumerate(layers)))


def spot(row, column, radius):
    return blur(np.hypot(ROWS - row, COLUMNS - column) < radius, radius / 6)


def save(path, image):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(image).save(path, quality=92)


def strip(name, *images):
    height, width = images[-1].shape[:2]
    panels = [np.array(Image.fromarray(image).convert("RGB").resize((width, height), 0)) for image in images]
    padded = [np.pad(panel, ((0, 0), (2, 2), (0, 0)), constant_values=255) for panel in panels]
    save(f"docs/pictures/{name}.jpg", np.hstack(padded))


near, far = focused_at(0.25), focused_at(0.75)
frames = [focused_at(distance) for distance in np.linspace(0.1, 0.9, 5)]
night = to_bytes(COFFEE * (0.06 + 0.8 * blur(spot(120, 290, 130), 25))[..., None])
warm = 50 + 0.15 * blur(COFFEE[..., 0], 2) + 160 * spot(140, 285, 22)
infrared = to_bytes(cv2.resize(warm, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
pan, bands = to_bytes(CAT[:, :450].mean(axis=2)), cv2.resize(CAT[:, :450], (75, 50), interpolation=cv2.INTER_AREA)

for name, image in {"near": near, "far": far, "night": night, "day": COFFEE, "ir": infrared, "pan": pan}.items():
    save(f"samples/{name}.jpg", image)
save("samples/bands.png", bands)
for index, frame in enumerate(frames):
    save(f"samples/stack/{index + 1}.jpg", frame)

strip("fuse", near, far, fuselet.fuse([near, far]))
stacked = fuselet.stack_in_full(frames, align=False)
strip("stack", frames[0], frames[-1], stacked.image)
strip("depth", frames[2], to_bytes(np.squeeze(stacked.depth) * 255 / 4))
strip("night", night, COFFEE, fuselet.enhance(night, COFFEE))
strip("thermal", infrared, COFFEE, fuselet.fuse([infrared, COFFEE], preset="thermal"))
strip("pansharpen", pan, bands, fuselet.pansharpen(pan, bands))
