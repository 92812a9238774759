"""`report` and `schema`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eigentell.cli import options as shared
from eigentell.cli.running import print_result, working

app = typer.Typer()


@app.command()
def report(
    file: Annotated[Path, Argument(help="A result.json, or the folder that holds it.")],
    out: Annotated[Path | None, Option(help="A folder for the page; by default the result's own.")] = None,
    sarif: shared.Sarif = None,
    json: shared.Json = False,
) -> None:
    """Draw the page of a saved result again."""
    with working():
        from eigentell.core.errors import InputError
        from eigentell.core.results.batch import BatchResult
        from eigentell.core.results.stored import read_result
        from eigentell.io.outputs import check_outputs, write_files
        from eigentell.report.folder import pages_of
        from eigentell.report.sarif import Scanned, render_sarif

        result, folder = read_result(file), out or (file if file.is_dir() else file.parent)
        files = {folder / name: content for name, content in pages_of(result).items()}
        if sarif:
            if not isinstance(result, Scanned | BatchResult):
                raise InputError("Only the result of a scan can be written as SARIF.")
            files[sarif] = render_sarif(result).encode()
        check_outputs(files, [file, file / "result.json"])
        write_files(files)
    print_result(result, folder / "report.html", json)


@app.command()
def schema() -> None:
    """Print the JSON Schema of result.json."""
    from eigentell.core.results.kinds import json_schema

    print(json_schema(), end="")
