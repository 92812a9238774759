"""`scan`, `repair`, `spectrum` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

import eigentell
from eigentell.cli import options as shared
from eigentell.cli.running import SCAN_STATUS, check_folder, print_result, working

if TYPE_CHECKING:
    from collections.abc import Callable

    from eigentell.loading.model import Model

app = typer.Typer()

Effort = Annotated[Literal["quick", "standard", "thorough"], Option(help="Trade time for reach.")]
Suspect = Annotated[Path | None, Option("--trigger", help="Also test this picture, a trigger that you suspect.")]
REPAIR_STATUS = {"nothing-found": 0, "repaired": 0, "not-repaired": 1, "inconclusive": 2}


@app.command()
def scan(
    model: shared.ModelArgument,
    data: shared.Data,
    arch: shared.Arch = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    size: shared.Size = None,
    key: shared.Key = None,
    trigger: Suspect = None,
    effort: Effort = "standard",
    reference: shared.Reference = None,
    out: shared.Out = None,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
) -> None:
    """Is this image classifier poisoned?

    Exits with 0 if nothing is found, 1 if it is poisoned, and 2 if the scan is inconclusive or fails.
    """
    load = shared.loader(arch, key, mean, std, size)
    with working():
        check_folder(out, data, trigger)
        loaded, clean = load(model), _references(reference, load)
        result = eigentell.scan(loaded, data, trigger=trigger, effort=effort, reference=clean, seed=seed, device=device)
        page = out and eigentell.save_report(result, out)
    print_result(result, page, json)
    raise typer.Exit(SCAN_STATUS[result.verdict])


@app.command()
def repair(
    model: shared.ModelArgument,
    data: shared.Data,
    out: Annotated[Path, Option(help="A folder for the repaired model, result.json and report.html.")],
    arch: shared.Arch = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    size: shared.Size = None,
    key: shared.Key = None,
    scanned: Annotated[Path | None, Option("--from", help="Reuse the result.json of a scan of this model.")] = None,
    max_drop: Annotated[float, Option(help="The most accuracy that may be lost, in percentage points.")] = 2.0,
    method: Annotated[
        Literal["weights", "project", "subtract", "blur"], Option(help="Edit the weights, or build an input filter.")
    ] = "weights",
    guide: Annotated[Literal["trigger", "eigenvector"], Option(help="What an input filter removes.")] = "trigger",
    pixels: Annotated[int | None, Option(help="How many pixels to blur round; by default the elbow decides.")] = None,
    trigger: Suspect = None,
    effort: Effort = "standard",
    reference: shared.Reference = None,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
) -> None:
    """Scan, remove each backdoor found, and scan again.

    Exits with 0 if nothing is found or all is repaired within the budget, 1 if not, and 2 if the scan is inconclusive
    or fails.
    """
    load = shared.loader(arch, key, mean, std, size)
    with working():
        from eigentell.outputs import check_outputs

        loaded, clean = load(model), _references(reference, load)
        check_outputs([out / "model.safetensors"], loaded.files)
        check_folder(out, data, trigger)
        result = eigentell.repair(
            loaded,
            data,
            scan=scanned,
            max_drop=max_drop,
            method=method,
            guide=guide,
            pixels=pixels,
            trigger=trigger,
            effort=effort,
            reference=clean,
            seed=seed,
            device=device,
        )
        page = eigentell.save_report(result, out)
    print_result(result, page, json)
    raise typer.Exit(REPAIR_STATUS[result.outcome])


@app.command()
def spectrum(
    model: shared.ModelArgument,
    data: shared.Data,
    arch: shared.Arch = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    size: shared.Size = None,
    key: shared.Key = None,
    top: Annotated[int, Option(help="How many eigenpairs.")] = 10,
    wrt: Annotated[Literal["inputs", "weights"], Option(help="What to differentiate in.")] = "inputs",
    loss: Literal["cross-entropy", "squared-error"] = "cross-entropy",
    tolerance: Annotated[float, Option(help="The largest residual, as a share of the largest eigenvalue.")] = 1e-3,
    rank: Annotated[int | None, Option(help="Use the quicker Gauss-Newton matrix of this many rival classes.")] = None,
    direction: Annotated[Path | None, Option(help="An .npy direction along which to measure the loss.")] = None,
    reach: Annotated[float, Option(help="How far to go either way along the direction.")] = 1.0,
    limit: Annotated[int | None, Option(help="Use this many images, drawn at random.")] = None,
    out: shared.Out = None,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
) -> None:
    """The Hessian's top eigenpairs, its spectral density and the mean gradient."""
    load = shared.loader(arch, key, mean, std, size)
    with working():
        check_folder(out, data, direction)
        result = eigentell.spectrum(
            load(model),
            data,
            top=top,
            wrt=wrt,
            loss=loss,
            tolerance=tolerance,
            rank=rank,
            direction=direction,
            reach=reach,
            limit=limit,
            seed=seed,
            device=device,
        )
        page = out and eigentell.save_report(result, out)
    print_result(result, page, json)


@app.command()
def demo(
    out: Annotated[Path, Option(help="A folder for the models and reports.")] = Path("eigentell-demo"),
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
) -> None:
    """Plant a backdoor in a small model, find it and repair it. Needs no download."""
    with working():
        from eigentell.lab.demo import run_demo
        from eigentell.report.summaries import show_demo

        result = run_demo(out, seed, device)
    if json:
        print(result.to_json())
    else:
        show_demo(result, out)
    raise typer.Exit(0 if result.as_expected else 1)


def _references(folder: Path | None, load: "Callable[[Path], Model]") -> "list[Model]":
    from eigentell.loading.model_sources import models_in

    return [] if folder is None else [load(path) for path in models_in(folder)]
