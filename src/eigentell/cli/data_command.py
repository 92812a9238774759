"""`scan-data`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import eigentell
from eigentell.cli import options as shared
from eigentell.cli.requests import Loader, named_files
from eigentell.cli.running import SCAN_STATUS, print_result, working
from eigentell.io.inputs import code_file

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
    write_clean: Annotated[
        Path | None, Option(help="Write the set here, without the rows of confirmed findings.")
    ] = None,
    accepted: shared.Accepted = None,
    out: shared.Out = None,
    sarif: shared.Sarif = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    **loading: Any,
) -> None:
    """Which rows of this training set are poisoned?

    Exits with 0 if nothing is found, 1 if it is poisoned, and 2 if the scan is inconclusive or fails.
    """
    with working():
        from eigentell.cli.delivery import delivering
        from eigentell.datasets.clean_copy import CleanCopy, copy_paths
        from eigentell.report.earlier import ROWS

        inputs = [path, label, code_file(check), model, accepted, *named_files(loading)]
        copies = copy_paths(write_clean, label) if write_clean else []
        with delivering(out, inputs, force, reports=[ROWS], sarif=sarif, subjects=[path], others=copies) as deliver:
            if write_clean:  # the earlier copy goes now, in case the model fails to load
                CleanCopy(path, write_clean, label, force, inputs)
            result = eigentell.scan_data(
                path,
                label=label,
                text=text or (),
                check=check,
                model=Loader.of(loading)(model) if model else None,
                accepted=accepted,
                write_clean=write_clean,
                force=force,
                seed=seed,
                device=device,
            )
            page = deliver(result)
    print_result(result, page, json)
    if write_clean:
        typer.echo(f"Wrote {result.subject.rows - len(result.dropped_rows):,} rows to {write_clean}.", err=True)
    raise typer.Exit(SCAN_STATUS[result.verdict])
