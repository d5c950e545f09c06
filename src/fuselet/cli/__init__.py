"""The command line: parse, call one library function, and show progress and errors."""

from fuselet.cli.commands import app
from fuselet.cli.console import main_of


def main() -> None:
    main_of(app)
