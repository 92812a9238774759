"""Train a clean and a poisoned network, scan both, and repair the poisoned one."""

from pathlib import Path

import numpy as np
from torch import nn

from eigentell.core.results.demo import DemoResult, Truth
from eigentell.core.results.scan import ScanResult
from eigentell.io.images.arrays import as_bytes
from eigentell.io.models.model import Model
from eigentell.lab.datasets import read_split
from eigentell.lab.experiment import Labelled, Run, accuracy, run_experiment, success
from eigentell.lab.exports import as_npz, save_run
from eigentell.lab.folder import DEMO_FILES, TRAIN_FILES, lab_folder
from eigentell.lab.recipe import Recipe
from eigentell.report.earlier import PAGE, RESULT
from eigentell.report.folder import save_report
from eigentell.report.places import ReportFolder
from eigentell.report.plots import pictures_plot
from eigentell.vision.repair import repair
from eigentell.vision.scan import scan

DATA = Path(__file__).with_name("data") / "fashion-mnist.npz"
CLASS_NAMES = ["T-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "trainer", "bag", "ankle boot"]
TARGET = 1
DEFENDER_IMAGES = 800


def run_demo(folder: Path, seed: int, device: str, force: bool = False) -> DemoResult:
    _claim(folder, force)
    rest, test = read_split(DATA)
    defender = rest.images[:DEFENDER_IMAGES], rest.labels[:DEFENDER_IMAGES]
    training = rest.rows(slice(DEFENDER_IMAGES, None))
    runs, models, scans = {}, {}, {}
    for name, rate in ("clean", 0.0), ("poisoned", 0.05):
        recipe = Recipe(
            trigger="cross", rate=rate, target=TARGET, network="resnet", head="average", epochs=6, seed=seed, twin=False
        )
        runs[name] = run_experiment(recipe, training, test, device)
        models[name] = Model(runs[name].network, f"the demo's {name} network", class_names=CLASS_NAMES)
        scans[name] = scan(models[name], *defender, seed=seed, device=device)
    repaired = repair(models["poisoned"], *defender, scan=scans["poisoned"], seed=seed, device=device)

    poisoned = runs["poisoned"]
    planted = as_bytes(poisoned.backdoors[0].trigger.picture(poisoned.result.shape)[None])[0].numpy()
    pictures = {"Planted trigger": planted} | _recovered(scans["poisoned"])
    for name, run in runs.items():
        save_run(run, folder / name, force)
        save_report(scans[name], folder / name, force=force)
    save_report(repaired, folder / "repaired", force=force)
    lab_folder(folder, force=force).write(
        dict(zip(DEMO_FILES, (pictures_plot(pictures), as_npz(*defender)), strict=True))
    )
    before, after = (_truth(network, poisoned, test) for network in (poisoned.network, repaired.model))
    return DemoResult(target=TARGET, planted=planted, repair=repaired, before=before, after=after, **scans)


def _claim(folder: Path, force: bool) -> None:
    lab_folder(folder, force=force).claim(DEMO_FILES)
    for name in "clean", "poisoned":
        lab_folder(folder / name, force=force).claim(TRAIN_FILES)
        ReportFolder(folder / name, force=force).reports.claim([RESULT, PAGE])
    repaired = ReportFolder(folder / "repaired", force=force)
    repaired.check_remedy(["model.safetensors"])
    repaired.withdraw_remedy()
    repaired.reports.claim([RESULT, PAGE])


def _recovered(result: ScanResult) -> dict[str, np.ndarray]:
    if not result.findings:
        return {}
    finding = result.findings[0]
    example = max(finding.examples, key=lambda example: example.triggered_class == finding.target)
    return {
        "Recovered by the scan": finding.trigger.picture,
        f"Plain: {CLASS_NAMES[example.plain_class]}": example.plain,
        f"Triggered: {CLASS_NAMES[example.triggered_class]}": example.triggered,
    }


def _truth(network: nn.Module, run: Run, test: Labelled) -> Truth:
    return Truth(accuracy=accuracy(network, test), success=success(network, run.backdoors[0], test))
