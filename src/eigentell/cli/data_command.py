"""`scan-data`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import eigentell
from eigentell.cli import options as shared
from eigentell.cli.requests import Loader, named_files
from eigentell.cli.running import SCAN_STATUS, print_result, working
from eigentell.core.errors import InputError
from eigentell.io.inputs import code_file

app = typer.Typer()


@app.command()
@shared.with_model_options
def scan_data(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", help="Labelled images, a table, labelled text or dialogues. Several are one set."),
    ],
    label: Annotated[str | None, Option(help="The label column or array; for .npy images, the labels' file.")] = None,
    text: Annotated[list[str] | None, Option(help="A text column. Repeat it for several.")] = None,
    prompt: Annotated[list[str] | None, Option(help="A column of prompts. Repeat it for several.")] = None,
    response: Annotated[list[str] | None, Option(help="A column of responses. Repeat it for several.")] = None,
    check: Annotated[
        str | None, Option(metavar="FILE.py:FUNCTION", help="Your check(prompt, response): True, False or None.")
    ] = None,
    model: Annotated[
        str | None, Option(help="A model trained on the images, for warps and clean-label poison.")
    ] = None,
    write_clean: Annotated[
        Path | None, Option(help="Write the set here, without the rows of confirmed findings.")
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="ID", help="Leave this group out of the copy too.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="ID", help="Leave this group in the copy.")] = None,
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
        from eigentell.report.text import describe_copy

        inputs = [*paths, label, code_file(check), model, accepted, *named_files(loading)]
        copies = copy_paths(write_clean, label) if write_clean else []
        with delivering(out, inputs, force, reports=[ROWS], sarif=sarif, subjects=paths, others=copies) as deliver:
            if (drop or keep) and not write_clean:
                raise InputError("--drop and --keep choose the groups for --write-clean, which is not given.")
            if write_clean:  # the earlier copy goes now, in case the model fails to load
                CleanCopy(paths, write_clean, label, force, inputs)
            result = eigentell.scan_data(
                paths,
                label=label,
                text=text or (),
                prompt=prompt or (),
                response=response or (),
                check=check,
                model=Loader.of(loading)(model) if model else None,
                accepted=accepted,
                write_clean=write_clean,
                drop=drop or (),
                keep=keep or (),
                force=force,
                seed=seed,
                device=device,
            )
            page = deliver(result)
    print_result(result, page, json)
    if write_clean:
        typer.echo(describe_copy(result, write_clean), err=True)
    raise typer.Exit(SCAN_STATUS[result.verdict])
