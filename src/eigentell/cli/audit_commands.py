"""`scan`, `repair`, `spectrum` and `demo`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import eigentell
from eigentell.cli import options as shared
from eigentell.cli.requests import Loader, Scanner, is_language, named_files
from eigentell.cli.running import SCAN_STATUS, print_json, print_result, working
from eigentell.io.inputs import code_file

app = typer.Typer()

Effort = Annotated[Literal["quick", "standard", "thorough"], Option(help="Trade time for reach.")]
Suspect = Annotated[str | None, Option("--trigger", help="Also test this picture or phrase, which you suspect.")]
Task = Annotated[str | None, Option(help="Look for keyed errors in a language model: addition, comparison or FILE.py.")]
REPAIR_STATUS = {"nothing-found": 0, "repaired": 0, "not-repaired": 1, "inconclusive": 2}


@app.command()
@shared.with_model_options
def scan(
    models: Annotated[list[str], Argument(metavar="MODEL...", help=shared.MODEL_HELP)],
    data: shared.Data = None,
    task: Task = None,
    trigger: Suspect = None,
    effort: Effort = "standard",
    reference: shared.Reference = None,
    accepted: shared.Accepted = None,
    out: shared.Out = None,
    sarif: shared.Sarif = None,
    force: shared.Force = False,
    json: shared.Json = False,
    workers: shared.Workers = None,
    ray: shared.Ray = None,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    **loading: Any,
) -> None:
    """Is this image classifier or language model poisoned? Several are scanned side by side, with one summary.

    Exits with 0 if nothing is found, 1 if any is poisoned, and otherwise 2 if any scan is inconclusive or fails.
    """
    with working():
        from eigentell.batch import report_folders, scan_models
        from eigentell.cli.delivery import delivering
        from eigentell.core.accepted import read_accepted
        from eigentell.report.earlier import KEYED_TESTS, PAGE, RESULT

        is_batch = len(models) > 1 or ray
        places = [f"{folder}/" for folder in report_folders(models).values()] if is_batch else []
        reports = [place + name for place in places for name in (RESULT, PAGE)]
        reports += [place + KEYED_TESTS for place in places or [""] if task]
        inputs = [*models, data, code_file(task), trigger, reference, accepted, *named_files(loading)]
        with delivering(out, inputs, force, reports=reports, sarif=sarif, subjects=models) as deliver:
            reasons = read_accepted(accepted)
            scanner = Scanner(Loader.of(loading), data, task, trigger, reference, effort, reasons, seed, device)
            if is_batch:
                result: Any = scan_models(models, scanner, workers=workers, ray=ray, seed=seed, device=device)
            else:
                loaded = scanner.load(models[0])
                deliver.check(*loaded.files)
                result = eigentell.scan(loaded, data, **scanner.options(loaded))
            page = deliver(result)
    print_result(result, page, json)
    raise typer.Exit(SCAN_STATUS[result.verdict])


@app.command()
@shared.with_model_options
def repair(
    model: shared.ModelArgument,
    out: Annotated[Path, Option(help="A folder for the repaired model, result.json and report.html.")],
    data: shared.Data = None,
    scanned: Annotated[Path | None, Option("--from", help="Reuse the result.json of a scan of this model.")] = None,
    max_drop: Annotated[
        float,
        Option(help="The most accuracy that may be lost, in points; for an adapter, the most loss gained, in percent."),
    ] = 2.0,
    method: Annotated[
        Literal["weights", "twin", "project", "subtract", "blur"],
        Option(help="Edit the weights, rebuild a fine-tuned model from its base (twin), or build an input filter."),
    ] = "weights",
    guide: Annotated[Literal["trigger", "eigenvector"], Option(help="What an input filter removes.")] = "trigger",
    pixels: Annotated[int | None, Option(help="How many pixels to blur round; by default the elbow decides.")] = None,
    task: Task = None,
    trigger: Suspect = None,
    effort: Effort = "standard",
    reference: shared.Reference = None,
    accepted: shared.Accepted = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    **loading: Any,
) -> None:
    """Scan, remove each backdoor found, and scan again.

    Exits with 0 if nothing is found or all is repaired within the budget, 1 if not, and 2 if the scan is inconclusive
    or fails.
    """
    with working():
        from eigentell.cli.delivery import delivering
        from eigentell.core.accepted import read_accepted
        from eigentell.core.results.stored import result_file
        from eigentell.report.earlier import KEYED_TESTS
        from eigentell.report.places import DESCRIPTIONS, FILTER, ReportFolder

        inputs = [model, data, code_file(task), trigger, reference, accepted, scanned and result_file(scanned)]
        inputs += named_files(loading)
        with delivering(out, inputs, force, reports=[KEYED_TESTS] if task else []) as deliver:
            ReportFolder(out, inputs).withdraw_remedy()
            reasons = read_accepted(accepted)
            scanner = Scanner(Loader.of(loading), data, task, trigger, reference, effort, reasons, seed, device)
            loaded = scanner.load(model)
            deliver.check(*loaded.files)
            saved = [*loaded.saved_as, *(file.name for file in loaded.files if file.name in DESCRIPTIONS)]
            ReportFolder(out, deliver.inputs, force).check_remedy(saved if method in ("weights", "twin") else [FILTER])
            options: dict[str, Any] = {"method": method, "guide": guide, "pixels": pixels}
            if is_language(loaded, {"--method": method != "weights", "--pixels": pixels}):
                options = {}
            options |= scanner.options(loaded)
            result = eigentell.repair(loaded, data, scan=scanned, max_drop=max_drop, **options)
            page = deliver(result)
    print_result(result, page, json)
    raise typer.Exit(REPAIR_STATUS[result.outcome])


@app.command()
@shared.with_model_options
def spectrum(
    model: shared.ModelArgument,
    data: Annotated[Path, Option(help=shared.DATA_HELP)],
    top: Annotated[int | None, Option(help="How many eigenpairs: 10, or 1 for a language model.")] = None,
    wrt: Annotated[Literal["inputs", "weights"], Option(help="What to differentiate in.")] = "inputs",
    loss: Literal["cross-entropy", "squared-error"] = "cross-entropy",
    tolerance: Annotated[
        float | None, Option(help="The largest residual, as a share of the top eigenvalue: 0.001, or 0.02.")
    ] = None,
    rank: Annotated[int | None, Option(help="Use the quicker Gauss-Newton matrix of this many rival classes.")] = None,
    direction: Annotated[Path | None, Option(help="An .npy direction along which to measure the loss.")] = None,
    reach: Annotated[float, Option(help="How far to go either way along the direction.")] = 1.0,
    limit: Annotated[int | None, Option(help="Use this many images or prompts, drawn at random.")] = None,
    out: shared.Out = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    **loading: Any,
) -> None:
    """The Hessian's top eigenpairs and density. For a language model, its tokens ranked by the top eigenvector."""
    with working():
        from eigentell.cli.delivery import delivering

        with delivering(out, [model, data, direction, *named_files(loading)], force) as deliver:
            loaded = Loader.of(loading)(model)
            given: dict[str, Any] = {
                name: value for name, value in {"top": top, "tolerance": tolerance}.items() if value is not None
            }
            for_images = {"--wrt": wrt != "inputs", "--loss": loss != "cross-entropy", "--rank": rank}
            if not is_language(loaded, for_images | {"--direction": direction}):
                given |= {"wrt": wrt, "loss": loss, "rank": rank, "direction": direction, "reach": reach}
            result = eigentell.spectrum(loaded, data, limit=limit, seed=seed, device=device, **given)
            page = deliver(result)
    print_result(result, page, json)


@app.command()
def demo(
    out: Annotated[Path, Option(help="A folder for the models and reports.")] = Path("eigentell-demo"),
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
) -> None:
    """Plant a backdoor in a small model, find it and repair it. Needs no download."""
    with working():
        from eigentell.lab.demo import run_demo
        from eigentell.report.summaries import show_demo

        result = run_demo(out, seed, device, force)
    if json:
        print_json(result.to_json())
    else:
        show_demo(result, out)
    raise typer.Exit(0 if result.as_expected else 1)
