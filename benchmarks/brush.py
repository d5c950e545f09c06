"""The viewer's brush in a real window. Run as a script, it is that window."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from bench import Missing, check, program
from speed import stack_folder

FRAMES = 50


@check
def brush(bench):
    """view, fifty 24 MP JPEGs: from a stroke of 1,000 pixels until it is on a software-drawn screen"""
    command = [program("xvfb-run"), "-a", sys.executable, __file__, stack_folder(bench, FRAMES, "jpg", True)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"XDG_CONFIG_HOME": str(bench.scratch)}
    )
    if "napari" in done.stderr and "ModuleNotFoundError" in done.stderr:
        raise Missing("the viewer extra")
    done.check_returncode()
    yield from done.stdout.splitlines()


def paint_in_a_window(folder):
    from qtpy.QtWidgets import QApplication

    from fuselet.viewer import window

    start, panel = time.perf_counter(), window.opened([folder])
    while panel.is_busy:
        time.sleep(0.02)
        QApplication.processEvents()
    print(f"stacked and shown in {time.perf_counter() - start:.1f} s")
    panel.take_brush()
    layer, viewer, rng = panel.brush.layer, panel.viewer, np.random.default_rng(0)

    def shown_after(action):
        start = time.perf_counter()
        action()
        QApplication.processEvents()
        viewer.screenshot(flash=False)
        return time.perf_counter() - start

    def stroke(row):
        with layer.block_history():
            for column in range(2500, 3500, 40):
                layer.paint((row, column), layer.selected_label)

    for name, zoom in (("whole", viewer.scene.camera.zoom), ("at 100 %", 1)):
        viewer.scene.camera.zoom, times = zoom, []
        for frame in rng.permutation(FRAMES)[:8].tolist():
            panel.scene.frame = frame
            panel.scene.session.load(frame)
            shown_after(lambda: None)
            times.append(
                [shown_after(own) for own in (lambda: stroke(rng.integers(1700, 2300)), layer.undo, layer.redo)]
            )
        (usual, undo, _), worst = np.median(times, axis=0), np.max(times, axis=0)[0]
        print(f"{name}: {usual:.2f} s, at most {worst:.2f} s; undo {undo:.2f} s")
    flip = shown_after(lambda: panel.show_view("source"))
    print(
        f"first flip to the frame {flip:.2f} s; {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000} MB",
        flush=True,
    )
    os._exit(0)


if __name__ == "__main__":
    paint_in_a_window(str(Path(sys.argv[1])))
