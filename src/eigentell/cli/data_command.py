"""`scan-data`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import eigentell
from eigentell.cli import options as shared
from eigentell.cli.requests import Loader
from eigentell.cli.running import SCAN_STATUS, check_folder, print_result, sarif_written, working

app = typer.Typer()


@app.command()
@shared.with_model_options
def scan_data(
    path: Annotated[Path, Argument(help="Labelled images, a table, labelled text or a fine-tuning set.")],
    label: Annotated[str | None, Option(help="The label column or array; for .npy images, the labels' file.")] = None,
    text: Annotated[list[str] | None, Option(help="A text column. Repeat it for several.")] = None,
    check: Annotated[
        str | None, Option(metavar="FILE.py:FUNCTION", help="Your check(prompt, response): True, False or None.")
    ] = None,
    model: Annotated[
        str | None, Option(help="A model trained on the images, for warps and clean-label poison.")
    ] = None,
    write_clean: Annotated[Path | None, Option(help="Write the set here, without the flagged rows.")] = None,
    out: shared.Out = None,
    sarif: shared.Sarif = None,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    **loading: Any,
) -> None:
    """Which rows of this training set are poisoned?

    Exits with 0 if nothing is found, 1 if it is poisoned, and 2 if the scan is inconclusive or fails.
    """
    load = Loader.of(loading)
    with working(), sarif_written(sarif, str(path), path) as write_sarif:
        check_folder(out, path, write_clean, also=["rows.csv"])
        result = eigentell.scan_data(
            path,
            label=label,
            text=text or (),
            check=check,
            model=load(model) if model else None,
            write_clean=write_clean,
            seed=seed,
            device=device,
        )
        page = out and eigentell.save_report(result, out)
        write_sarif(result)
    print_result(result, page, json)
    if write_clean:
        typer.echo(f"Wrote {result.subject.rows - len(result.rows):,} rows to {write_clean}.", err=True)
    raise typer.Exit(SCAN_STATUS[result.verdict])
