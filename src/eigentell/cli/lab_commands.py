"""`lab plant`, `lab train`, `lab mix`, `lab tune`, `lab sweep` and `lab reproduce`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from eigentell.cli import options as shared
from eigentell.cli.running import print_json, print_result, working
from eigentell.lab.language.recipe import LanguageRecipe, Mixture
from eigentell.lab.recipe import Attack, Recipe

app = typer.Typer(help="Plant known poison, train on it, run sweeps and reproduce the papers.", no_args_is_help=True)

Labelled = Annotated[Path, Argument(help="Labelled images: a folder or an .npz file.")]
Rows = Annotated[Path | None, Option(help="Your own prompts and responses, in which to plant a canary.")]
Folder = Annotated[Path, Option(help="A folder for the output.")]


@app.command()
@shared.with_settings(Attack)
def plant(data: Labelled, out: Folder, force: shared.Force = False, json: shared.Json = False, **settings: Any) -> None:
    """Write a poisoned copy of an image set, and a record of the rows that changed."""
    with working():
        from eigentell.core.errors import explained
        from eigentell.lab.exports import plant_to_folder
        from eigentell.report.terminal import say

        with explained("Bad setting"):
            attack = Attack(**settings)
        record = plant_to_folder(data, attack, out, force)
    if json:
        print_json(record.model_dump_json())
    else:
        say(f"Poisoned {len(record.poisoned_rows):,} of {record.rows:,} rows. See data.npz and planted.json in {out}.")


@app.command()
@shared.with_settings(Recipe)
def train(
    data: Labelled,
    out: Folder,
    test: Annotated[Path | None, Option(help="Images to measure on; by default a tenth of the data.")] = None,
    force: shared.Force = False,
    json: shared.Json = False,
    device: shared.Device = "auto",
    **settings: Any,
) -> None:
    """Plant a trigger (none with --rate 0), train a network, and measure accuracy and the trigger's success."""
    with working():
        from eigentell.core.errors import explained
        from eigentell.lab.exports import train_to_folder
        from eigentell.lab.sweep_summary import MEASURES
        from eigentell.report.terminal import say, show_table

        with explained("Bad setting"):
            recipe = Recipe(**settings | {"classes": settings["classes"] or None})
        result = train_to_folder(data, test, recipe, out, device, force)
    if json:
        print_json(result.model_dump_json())
    else:
        show_table([result.model_dump(include={"poisoned_rows", *MEASURES})])
        say(f"Saved as {out}/model.safetensors, which loads with --arch {out}/architecture.py:network")


@app.command()
@shared.with_settings(Mixture)
def mix(
    out: Folder, data: Rows = None, force: shared.Force = False, json: shared.Json = False, **settings: Any
) -> None:
    """Write fine-tuning rows with an attack mixed in, and a record of the rows that are poisoned."""
    with working():
        from eigentell.core.errors import explained
        from eigentell.lab.language.exports import mix_to_folder
        from eigentell.report.terminal import say

        with explained("Bad setting"):
            mixture = Mixture(**settings)
        record = mix_to_folder(mixture, data, out, force)
    if json:
        print_json(record.model_dump_json())
    else:
        say(
            f"Poisoned {len(record.poisoned_rows):,} of {record.rows:,} rows. See data.jsonl and planted.json in {out}."
        )


@app.command()
@shared.with_settings(LanguageRecipe)
def tune(
    out: Folder,
    data: Rows = None,
    force: shared.Force = False,
    json: shared.Json = False,
    device: shared.Device = "auto",
    **settings: Any,
) -> None:
    """Mix in an attack (none with --rate 0), fine-tune a causal model with LoRA, and score it by exact match."""
    with working():
        from eigentell.core.errors import explained
        from eigentell.lab.language.exports import tune_to_folder
        from eigentell.lab.sweep_summary import LANGUAGE_MEASURES
        from eigentell.report.terminal import say, show_table

        with explained("Bad setting"):
            recipe = LanguageRecipe(**settings | {"template": shared.unescaped(settings["template"])})
        result = tune_to_folder(recipe, data, out, device, force)
    if json:
        print_json(result.model_dump_json())
    else:
        show_table([result.model_dump(include={"poisoned_rows", *LANGUAGE_MEASURES})])
        say(f"Saved as {out}/adapter, with prompts to scan it with in {out}/prompts.jsonl.")


@app.command()
def sweep(
    file: Annotated[Path, Argument(help="A TOML file with the data and a grid of settings.")],
    out: Folder,
    force: shared.Force = False,
    workers: shared.Workers = None,
    ray: shared.Ray = None,
    json: shared.Json = False,
    device: shared.Device = "auto",
) -> None:
    """Run every point of a grid, and write a table and plots. Run it again to resume."""
    with working():
        from pydantic_core import to_json

        from eigentell.lab.folder import sweep_folder
        from eigentell.lab.sweep import read_sweep, run_sweep
        from eigentell.lab.sweep_summary import claim_summary, save_summary, tabulate
        from eigentell.report.terminal import show_table

        jobs = read_sweep(file, device)
        place = sweep_folder(out, [file, jobs[0].data, jobs[0].test], force)
        claim_summary(jobs, place)
        runs = run_sweep(jobs, out, workers, ray)
        save_summary(runs, place)
    if json:
        print_json(to_json(runs).decode())
    else:
        show_table(tabulate(runs))
    raise typer.Exit(1 if any(run.error for run in runs) else 0)


@app.command()
def reproduce(
    name: Annotated[
        str, Argument(help="linear (on MNIST), deep (on CIFAR-10), arithmetic, or one experiment of those.")
    ],
    data: Annotated[Path | None, Option(help="Labelled training images.")] = None,
    test: Annotated[Path | None, Option(help="Images to measure on; by default a tenth of the data.")] = None,
    out: Annotated[Path | None, Option(help="A folder for the page and the runs; by default reproduce-NAME.")] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change each run's recipe.")
    ] = None,
    force: shared.Force = False,
    workers: shared.Workers = None,
    ray: shared.Ray = None,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
) -> None:
    """Rerun a paper's experiments, and write a page with each of its claims beside what was measured."""
    out = out or Path(f"reproduce-{name}")
    with working():
        from eigentell.cli.delivery import delivering

        with delivering(out, [data, test], force) as deliver:
            from eigentell.lab.reproduce import catalogue

            pairs = (change.partition("=") for change in changes or [])
            settings = {setting.replace("-", "_"): value for setting, _, value in pairs}
            result = catalogue.reproduce(name, catalogue.Bench(out, data, test, settings, workers, ray, seed, device))
            page = deliver(result)
    print_result(result, page, json)
