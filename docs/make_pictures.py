"""Remake samples/ and docs/pictures/ from the project's root. It needs the scans and viewer extras, and a display."""

import os
import tempfile
import time
from pathlib import Path

import cv2
import nibabel
import numpy as np
from PIL import Image

from fuselet import files
from fuselet.samples import specimen

PICTURES, PANEL = Path("docs/pictures").absolute(), (200, 300)


def load(path):
    return np.asarray(Image.open(path).convert("RGB"))


def sheet(name, pictures, corners=(), whole=True):
    """A column for each picture: reduced, and below that a crop at 100 % from each (x, y)."""
    size = pictures[-1].shape[1::-1]
    pictures = [cv2.resize(own, size, interpolation=cv2.INTER_NEAREST) for own in pictures]
    rows = [[cv2.resize(own, PANEL[::-1], interpolation=cv2.INTER_AREA) for own in pictures]] * whole
    rows += [[own[y : y + PANEL[0], x : x + PANEL[1]] for own in pictures] for x, y in corners]
    framed = [np.hstack([np.pad(own, ((2, 2), (2, 2), (0, 0)), constant_values=255) for own in row]) for row in rows]
    Image.fromarray(np.vstack(framed)).save(PICTURES / f"{name}.jpg", quality=93, subsampling=0)


def stills():
    def job(name, sources, function, corner, **options):
        sheet(
            name,
            [*map(load, sources), load(function(*options.pop("given", [sources]), f"{name}.png", **options))],
            [corner],
        )

    job("fuse", ["near.jpg", "far.jpg"], files.fuse, (300, 200))
    job("thermal", ["ir.jpg", "night.jpg"], files.fuse, (500, 360), preset="thermal")
    job("night", ["night.jpg", "day.jpg"], files.enhance, (130, 290), given=["night.jpg", "day.jpg"])
    job("exposure", ["bracket/1.jpg", "bracket/3.jpg"], files.fuse, (300, 170), given=["bracket"], preset="exposure")
    job("pansharpen", ["pan.jpg", "bands.png"], files.pansharpen, (300, 200), given=["pan.jpg", "bands.png"])
    files.stack("stack", "stack.png", crop=False, depth_map="depth.png", confidence="confidence.png")
    result, truth = load("stack.png"), specimen.stack()[1]
    sheet("stack", [load("stack/3.jpg"), load("stack/8.jpg"), result], [(200, 200)])
    sheet("depth", [result, load("depth.png"), load("confidence.png")])
    error = cv2.blur(np.abs(result - truth.astype(np.float32)).mean(axis=2), (41, 41))
    y, x = np.clip(np.subtract(np.unravel_index(error.argmax(), error.shape), (100, 150)), 0, (400, 600))
    sheet("fault", [load("stack/7.jpg"), result, truth], [(x, y)], whole=False)


def scans():
    def middle(path, low=0, high=255):
        values = np.asarray(nibabel.load(path).dataobj).T
        values = values[len(values) // 2]
        values = np.dstack([values[own] for own in "RGB"] if values.dtype.names else [values] * 3)
        return cv2.resize(np.uint8(np.clip((values - low) / (high - low), 0, 1) * 255), (300, 300))[50:250]

    files.fuse(["ct.nii.gz", "pet.nii.gz"], "fused.nii", preset="medical", window=(-200, 1500))
    sheet("scans", [middle("ct.nii.gz", -950, 550), middle("pet.nii.gz", 0, 9), middle("fused.nii")])


def viewer():
    from qtpy.QtWidgets import QApplication

    from fuselet.viewer import window

    panel, start = window.opened(["stack"]), time.monotonic()
    panel.window().resize(1400, 760)
    while panel.is_busy or time.monotonic() < start + 2:
        time.sleep(0.01)
        QApplication.processEvents()
    panel.take_brush()
    panel.scene.frame = 3
    panel.command.setPlainText(panel.scene.session.command("beetle.tif"))
    QApplication.processEvents()
    Image.fromarray(panel.viewer.screenshot(canvas_only=False, flash=False)[..., :3]).save(PICTURES / "viewer.png")
    panel.viewer.close()


if __name__ == "__main__":
    files.samples("samples", overwrite=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(files.samples(folder, scans=True))
        stills()
        scans()
        viewer()
        os.chdir(PICTURES)
