"""The command line: parse, call one library function, and show progress and errors."""

from functools import partial

from fuselet.cli.commands import app
from fuselet.cli.console import main_of


def main() -> None:
    # Click would expand wildcards on Windows, and the files would then pass for named ones, in any order.
    main_of(partial(app, windows_expand_args=False))
