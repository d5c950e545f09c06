"""The window of `fuselet view`."""

from collections.abc import Sequence

import napari

import fuselet
from fuselet.viewer.form import JOBS
from fuselet.viewer.panel import Panel


def opened(paths: Sequence[str], job: str = "stack", retouch: str | None = None) -> Panel:
    """It starts on any sources at once, and takes what is dropped anywhere on it."""
    viewer = napari.Viewer(title="fuselet")
    panel = Panel(viewer)
    viewer.window.add_dock_widget(panel, name="fuselet")
    panel.take_drops_on(panel.window())
    panel.form.job = job
    if paths:
        panel.open(paths, retouch)
    return panel


def view(paths: Sequence[str], job: str, retouch: str | None) -> None:
    if job not in JOBS:
        raise fuselet.InputError(f"{job!r} is not a known job; choose from: {', '.join(JOBS)}")
    panel = opened(paths, job, retouch)
    napari.run()
    panel.task.cancel()
