"""The site: sphinx-build -W docs site"""

import subprocess
import sys
from pathlib import Path

import fuselet

project, release = "fuselet", fuselet.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "fuselet", False
html_static_path, html_css_files = ["static"], ["wide.css"]
default_role, highlight_language, myst_heading_anchors = "code", "none", 3
autodoc_typehints, autodoc_member_order = "none", "bysource"

# The command reference is the command line's own help.
command = [sys.executable, "-m", "typer", "fuselet.cli.commands", "utils", "docs", "--name", "fuselet"]
subprocess.run([*command, "--title", "Commands", "--output", Path(__file__).with_name("commands.md")], check=True)
