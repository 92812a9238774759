"""What happens round every command: progress, errors, the output and the exit status."""

import io
import json as jsonlib
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup

if TYPE_CHECKING:
    from eigentell.core.record import Record

ERROR_STATUS = 2
SCAN_STATUS = {"nothing-found": 0, "poisoned": 1, "inconclusive": 2}


class Program(TyperGroup):
    """Status 1 means poisoned. Python gives it to a traceback, and Typer and Rich to a closed pipe, so those get 2."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().main(*arguments, **options)
        except SystemExit as ending:
            chosen = isinstance(ending.__context__, typer.Exit)  # by a command, or by Typer for Ctrl-C
            status = ending.code if chosen else ERROR_STATUS
        except Exception as error:
            _report(error)
            status = ERROR_STATUS
        sys.exit(status if _flushed() else ERROR_STATUS)


@contextmanager
def working() -> Iterator[None]:
    """Show progress, and end any failure in one line and status 2."""
    from eigentell.core import progress

    try:
        # A user's architecture file may print, and standard output is for the result alone.
        with progress.shown(), redirect_stdout(sys.stderr):
            yield
    except typer.BadParameter:
        raise
    except (Exception, SystemExit) as error:  # a user's code may also exit, with a status that is not a verdict
        _report(error)
        raise typer.Exit(ERROR_STATUS) from error


def print_json(text: str) -> None:
    """With JSON's own escapes for all but ASCII, so that it is valid in any code page."""
    print(re.sub(r"[^\x00-\x7f]+", lambda match: jsonlib.dumps(match[0])[1:-1], text))


def print_result(result: "Record", page: Path | None, json: bool, saved: Path | None = None) -> None:
    """`saved` is the result's file, where that does not lie beside the page."""
    if json:
        print_json(result.to_json())
        return
    from eigentell.report.summaries import show, show_how_to_accept
    from eigentell.report.terminal import say

    show(result)
    show_how_to_accept(result, saved or (page and page.with_name("result.json")))
    say(f"  Report: {page}" if page else "  Add --out DIR for a report.")


def _report(error: BaseException) -> None:
    with suppress(Exception):  # standard error may be what failed
        if os.environ.get("EIGENTELL_DEBUG"):
            traceback.print_exception(error)
        else:
            from eigentell.core.errors import describe_error
            from eigentell.report.text import printable

            typer.echo(f"Error: {printable(describe_error(error))}", err=True)


def _flushed() -> bool:
    """Whether all output was delivered. What was not is dropped, or Python would try again and exit with 120."""
    delivered = True
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            delivered = False
    return delivered
