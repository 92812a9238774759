"""`accept`, `report` and `schema`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import eigentell
from eigentell.cli import options as shared
from eigentell.cli.running import print_result, working

app = typer.Typer()

ResultFile = Annotated[Path, Argument(help="A result.json, or the folder that holds it.")]


@app.command()
def accept(
    file: ResultFile,
    id: Annotated[str, Argument(help="The id of one of its findings or gaps.")],
    reason: Annotated[str, Option(help="Why it is harmless.")],
    accepted: Annotated[Path, Option(help="The TOML file to add it to. It is made if it is missing.")],
) -> None:
    """Record that a finding or a gap is harmless, so that scans with --accepted pass in spite of it."""
    with working():
        from eigentell.report.terminal import say

        entry = eigentell.accept(file, id, reason, accepted)
    say(entry.what or "", lead=f"Accepted {entry.id}. ")
    say(f"  Scan again with --accepted {accepted}.")


@app.command()
def report(
    file: ResultFile,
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
    print_result(result, folder / PAGE, json, file)


@app.command()
def schema() -> None:
    """Print the JSON Schema of result.json."""
    from eigentell.core.results.kinds import json_schema

    print(json_schema(), end="")
