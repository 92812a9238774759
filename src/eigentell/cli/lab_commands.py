"""`lab plant`, `lab train` and `lab sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from eigentell.cli import options as shared
from eigentell.cli.running import working
from eigentell.lab.recipe import Attack, Recipe

app = typer.Typer(help="Plant known poison, train on it, and run sweeps.", no_args_is_help=True)

Labelled = Annotated[Path, Argument(help="Labelled images: a folder or an .npz file.")]
Folder = Annotated[Path, Option(help="A folder for the output.")]


@app.command()
@shared.with_settings(Attack)
def plant(data: Labelled, out: Folder, json: shared.Json = False, **settings: Any) -> None:
    """Write a poisoned copy of an image set, and a record of the rows that changed."""
    with working():
        from eigentell.errors import explained
        from eigentell.lab.exports import plant_to_folder
        from eigentell.report.terminal import say

        with explained("Bad setting"):
            attack = Attack(**settings)
        record = plant_to_folder(data, attack, out)
    if json:
        print(record.model_dump_json())
    else:
        say(f"Poisoned {len(record.poisoned_rows):,} of {record.rows:,} rows. See data.npz and planted.json in {out}.")


@app.command()
@shared.with_settings(Recipe)
def train(
    data: Labelled,
    out: Folder,
    test: Annotated[Path | None, Option(help="Images to measure on; by default a tenth of the data.")] = None,
    json: shared.Json = False,
    device: shared.Device = "auto",
    **settings: Any,
) -> None:
    """Plant a trigger (none with --rate 0), train a network, and measure accuracy and the trigger's success."""
    with working():
        from eigentell.errors import explained
        from eigentell.lab.exports import train_to_folder
        from eigentell.lab.sweep_summary import MEASURES
        from eigentell.report.terminal import say, show_table

        with explained("Bad setting"):
            recipe = Recipe(**settings | {"classes": settings["classes"] or None})
        result = train_to_folder(data, test, recipe, out, device)
    if json:
        print(result.model_dump_json())
    else:
        show_table([result.model_dump(include={"poisoned_rows", *MEASURES})])
        say(f"Saved as {out}/model.safetensors, which loads with --arch {out}/architecture.py:network")


@app.command()
def sweep(
    file: Annotated[Path, Argument(help="A TOML file with the data and a grid of settings.")],
    out: Folder,
    workers: Annotated[int | None, Option(min=1, help="Local processes; by default one a core.")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    json: shared.Json = False,
    device: shared.Device = "auto",
) -> None:
    """Run every point of a grid, and write a table and plots. Run it again to resume."""
    with working():
        from pydantic_core import to_json

        from eigentell.lab.sweep import read_sweep, run_sweep
        from eigentell.lab.sweep_summary import save_summary, tabulate
        from eigentell.report.terminal import show_table

        runs = run_sweep(read_sweep(file, device), out, workers, ray)
        save_summary(runs, out)
    if json:
        print(to_json(runs).decode())
    else:
        show_table(tabulate(runs))
    raise typer.Exit(1 if any(run.error for run in runs) else 0)
