"""The tests in windows/, which need napari and a display."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

HAS_DISPLAY = sys.platform == "linux" and bool(os.environ.get("DISPLAY"))


@pytest.mark.skipif(not (HAS_DISPLAY and importlib.util.find_spec("napari")), reason="needs the viewer extra and X")
def test_the_viewer_in_a_real_window(tmp_path):
    folder = Path(__file__).parent
    settings = {"XDG_CONFIG_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(folder)}
    command = [sys.executable, "-m", "pytest", folder / "windows/test_window.py", f"--basetemp={tmp_path / 'runs'}"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
