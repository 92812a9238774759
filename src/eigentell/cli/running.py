"""What happens round every command: progress, errors, the output and the exit status."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from eigentell.results.record import Record

ERROR_STATUS = 2
SCAN_STATUS = {"nothing-found": 0, "poisoned": 1, "inconclusive": 2}


@contextmanager
def working() -> Iterator[None]:
    """Any failure ends in one line and status 2. A traceback would exit with 1, which means poisoned."""
    from eigentell import progress
    from eigentell.errors import InputError, first_line
    from eigentell.report.text import printable

    try:
        # A user's architecture file may print, and standard output is for the result alone.
        with progress.shown(), redirect_stdout(sys.stderr):
            yield
    except Exception as error:
        if os.environ.get("EIGENTELL_DEBUG"):
            raise
        unexpected = f"{type(error).__name__}: {first_line(error)} (set EIGENTELL_DEBUG=1 for the traceback)"
        typer.echo(f"Error: {printable(str(error) if isinstance(error, InputError) else unexpected)}", err=True)
        raise typer.Exit(ERROR_STATUS) from error


def check_folder(out: Path | None, *inputs: Path | None, also: Sequence[str] = ()) -> None:
    from eigentell.outputs import check_outputs

    if out is not None:
        check_outputs([out / name for name in ("result.json", "report.html", *also)], inputs)


def print_result(result: "Record", page: Path | None, json: bool) -> None:
    if json:
        print(result.to_json())
        return
    from eigentell.report.summaries import show
    from eigentell.report.terminal import say

    show(result)
    say(f"  Report: {page}" if page else "  Add --out DIR for a report.")
