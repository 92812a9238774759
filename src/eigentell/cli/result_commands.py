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
    force: shared.Force = False,
    json: shared.Json = False,
) -> None:
    """Draw the page of a saved result again."""
    with working():
        from eigentell.cli.delivery import delivering
        from eigentell.core.errors import InputError
        from eigentell.core.results.batch import BatchResult
        from eigentell.core.results.stored import read_result, result_file
        from eigentell.report.earlier import PAGE
        from eigentell.report.folder import inputs_of, pages_of
        from eigentell.report.places import ReportFolder
        from eigentell.report.sarif import Scanned

        file = result_file(file)
        folder = out or file.parent
        with delivering(None, [file], force, sarif=sarif, subjects=[file], others=[folder / PAGE]) as delivery:
            result = read_result(file)
            if sarif and not isinstance(result, Scanned | BatchResult):
                raise InputError("Only the result of a scan can be written as SARIF.")
            pages = pages_of(result)
            delivery.others = [folder / name for name in pages]
            delivery.check(*inputs_of(result))
            ReportFolder(folder, delivery.inputs, force).reports.write(pages)
            delivery(result)
    print_result(result, folder / PAGE, json)


@app.command()
def schema() -> None:
    """Print the JSON Schema of result.json."""
    from eigentell.core.results.kinds import json_schema

    print(json_schema(), end="")
