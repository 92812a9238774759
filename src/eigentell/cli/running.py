"""What happens round every command: progress, errors and the exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import typer

ERROR_STATUS = 2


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
