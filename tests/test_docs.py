"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fuselet import files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, (language, code) in enumerate(
        re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    )
]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """All that a user has who installed a wheel."""
    return files.samples(tmp_path_factory.mktemp("samples"), scans=True)


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_examples_run(language, code, samples, tmp_path):
    if language == "sh" and not shutil.which("sh"):
        pytest.skip("needs a POSIX shell")
    shutil.copytree(samples, tmp_path / "samples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert all((tmp_path / output).exists() for output in re.findall(r" -o (\S+)", code))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    assert [
        link for link in re.findall(r"\]\((.+?)\)", page.read_text("utf-8")) if not (page.parent / link).exists()
    ] == []


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_programs_run(script):
    assert subprocess.run([sys.executable, script], check=False).returncode == 0
