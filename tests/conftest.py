import os
import subprocess
import sys

import pytest
from hypothesis import settings
from scenes import SHARED

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """Reference values and real pictures that are not ours to ship."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture
def cli(tmp_path):
    """Run the command line in a process of its own, in the test's folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "fuselet", *map(str, arguments)]
        environment = os.environ | {"COLUMNS": "120", "NO_COLOR": "1"}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, **options)

    return run
