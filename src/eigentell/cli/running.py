"""What happens round every command: progress, errors, the output and the exit status."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from eigentell.core.record import Record

ERROR_STATUS = 2
SCAN_STATUS = {"nothing-found": 0, "poisoned": 1, "inconclusive": 2}


@contextmanager
def working() -> Iterator[None]:
    """Any failure ends in one line and status 2. A traceback would exit with 1, which means poisoned."""
    from eigentell.core import progress
    from eigentell.core.errors import describe_error
    from eigentell.report.text import printable

    try:
        # A user's architecture file may print, and standard output is for the result alone.
        with progress.shown(), redirect_stdout(sys.stderr):
            yield
    except Exception as error:
        if os.environ.get("EIGENTELL_DEBUG"):
            raise
        typer.echo(f"Error: {printable(describe_error(error))}", err=True)
        raise typer.Exit(ERROR_STATUS) from error


@contextmanager
def sarif_written(file: Path | None, subject: str, *inputs: str | Path | None) -> Iterator[Callable[[Any], None]]:
    """Call what it yields with the result. After an error, the file says that the subject was not cleared."""
    if file is None:
        yield lambda result: None
        return
    from eigentell.core.errors import describe_error
    from eigentell.io.outputs import check_outputs, write_files
    from eigentell.report.sarif import failure_sarif, render_sarif

    check_outputs([file], inputs)
    try:
        yield lambda result: write_files({file: render_sarif(result).encode()})
    except Exception as error:
        write_files({file: failure_sarif(subject, describe_error(error)).encode()})
        raise


def check_folder(out: Path | None, *inputs: str | Path | None, also: Sequence[str] = ()) -> None:
    from eigentell.io.outputs import check_outputs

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
