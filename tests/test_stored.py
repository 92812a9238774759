"""What version 0.1.0 wrote still opens whole, and counts as eigentell's own."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch

import eigentell
from eigentell.core.accepted import read_accepted
from eigentell.core.results.kinds import AnyResult
from eigentell.core.results.stored import read_result
from eigentell.core.verdict import decide
from eigentell.lab.demo import CLASS_NAMES, DATA
from eigentell.lab.experiment import RunResult
from eigentell.lab.folder import TRAIN_FILES, lab_folder
from eigentell.lab.language.experiment import LanguageRunResult
from eigentell.lab.sweep import read_runs, read_sweep
from eigentell.report.text import scans_in

pytestmark = pytest.mark.usefixtures("stored")

POISONED = ["scan", "repair", "filter", "scan-data", "language-scan", "language-repair", "batch"]
RESULTS = [*POISONED, "inconclusive", "spectrum", "token-spectrum", "study"]
MODEL = ["run/model.safetensors", "--arch", "run/architecture.py:network"]


def check_whole(record, path):
    def within(old, new):
        if isinstance(old, dict):
            return {key: within(value, new.get(key)) for key, value in old.items()}
        return [within(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new

    old = json.loads(Path(path).read_bytes())
    assert within(old, json.loads(record.model_dump_json())) == old


def small_images(rows):
    data = np.load(DATA)
    return data["images"][rows].reshape(-1, 14, 2, 14, 2).mean((2, 4)).astype("uint8"), data["labels"][rows]


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("[!.]*.*")}


def test_there_is_a_sample_of_every_kind():
    assert {type(read_result(name)) for name in RESULTS} == set(get_args(AnyResult))


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_opens_whole_and_draws_its_page(name, command):
    result = read_result(name)
    check_whole(result, f"{name}/result.json")
    assert command("report", name).exit_code == 0
    page = Path(name, "report.html").read_text()
    assert f"eigentell {result.kind}" in page
    assert all(one.id in page for scan in scans_in(result) for one in scan.acceptables)


@pytest.mark.parametrize("name", POISONED)
def test_its_finding_reaches_sarif_and_can_be_accepted(name, command):
    assert command("report", name, "--sarif", "scan.sarif").exit_code == 0
    alert = json.loads(Path("scan.sarif").read_text())["runs"][0]["results"][0]
    assert alert["ruleId"] == ("poisoned-data" if name == "scan-data" else "poisoned-model")
    found = alert["fingerprints"]["eigentell/v1"]
    assert command("accept", name, found, "--reason", "ours", "--accepted", "accepted.toml").exit_code == 0
    assert decide(scans_in(read_result(name))[0], read_accepted("accepted.toml")).verdict == "nothing-found"


def test_an_inconclusive_result_is_not_cleared(command):
    assert "Inconclusive" in command("report", "inconclusive", "--sarif", "scan.sarif").stdout
    assert json.loads(Path("scan.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "not-cleared"


def test_a_lab_run_loads_with_its_architecture_and_its_filter_removes_the_trigger():
    check_whole(RunResult.model_validate_json(Path("run/run.json").read_bytes()), "run/run.json")
    check_whole(LanguageRunResult.model_validate_json(Path("tuned/run.json").read_bytes()), "tuned/run.json")
    network = eigentell.load_model(MODEL[0], MODEL[2]).network.eval()
    images, labels = small_images(slice(3000, 3300))
    assert (network(torch.tensor(images)[:, None] / 255).argmax(1).numpy() == labels).mean() > 0.7
    examples = read_result("filter").findings[0].examples
    triggered = torch.tensor(np.stack([one.triggered for one in examples])).permute(0, 3, 1, 2) / 255
    guard = eigentell.load_filter("filter/attempt/filter.safetensors")
    assert (network(triggered).argmax(1) == 2).any() and (network(guard(triggered)).argmax(1) != 2).all()


def test_a_sweep_opens_whole_and_would_resume():
    runs = read_runs(Path("sweep"))
    for run in runs:
        check_whole(run, f"sweep/runs/{run.name}.json")
    assert {run.recipe for run in runs} == {job.recipe for job in read_sweep(Path("sweep.toml"))}


def test_lab_commands_replace_their_earlier_files(command):
    assert command("lab", "mix", "--out", "mix", "--rows", 30).exit_code == 0
    assert len(Path("mix/data.jsonl").read_text().splitlines()) == 30
    assert "images.npz" in command("lab", "sweep", "sweep.toml", "--out", "sweep").stderr
    assert not Path("sweep/table.csv").exists()
    for name in "run", "tuned":
        lab_folder(Path(name)).claim(TRAIN_FILES)
        assert not files_in(name)


@pytest.mark.parametrize("name", ["scan-data", "language-scan"])
def test_a_new_result_leaves_nothing_of_the_earlier_one(name):
    eigentell.save_report(read_result("token-spectrum"), name)
    assert files_in(name) == {"result.json", "report.html"}


def failed_repair():
    return read_result("filter").model_copy(update={"files": {"attempt/model.safetensors": b"weights"}})


def test_no_earlier_model_stays_beside_a_failed_repair():
    eigentell.save_report(failed_repair(), "repair")
    assert files_in("repair") == {"result.json", "report.html", "attempt/model.safetensors"}
    mended = read_result("language-repair").model_copy(update={"files": {"adapter_model.safetensors": b"weights"}})
    eigentell.save_report(mended, "repair")
    assert files_in("repair") == {"result.json", "report.html", "keyed-tests.jsonl", "adapter_model.safetensors"}


def test_a_model_that_the_user_has_changed_since_is_kept():
    Path("repair/model.safetensors").write_bytes(b"tuned further")
    with pytest.raises(eigentell.InputError, match="force=True"):
        eigentell.save_report(failed_repair(), "repair")
    assert Path("repair/model.safetensors").read_bytes() == b"tuned further"


def test_a_repaired_model_outlasts_a_redrawn_report_and_a_scan_but_not_a_failed_repair(command):
    eigentell.save_report(read_result("repair"), "repair")
    eigentell.save_report(read_result("scan"), "repair")
    assert "model.safetensors" in files_in("repair")
    assert command("repair", "absent.pt", "--out", "repair").exit_code == 2
    assert not files_in("repair")


def test_a_filter_replaces_only_a_filter():
    guard = eigentell.load_filter("filter/attempt/filter.safetensors")
    guard.save("filter/attempt/filter.safetensors")
    with pytest.raises(eigentell.InputError, match="force=True"):
        guard.save("run/model.safetensors")
    guard.save("new/filter.safetensors")
    result = read_result("filter").model_copy(update={"files": {"filter.safetensors": guard.serialise()}})
    assert eigentell.save_report(result, "new").exists()


@pytest.mark.slow
def test_a_stored_scan_can_be_repaired_or_accepted(command):
    images, labels = small_images(slice(3000))
    np.savez("images.npz", images=images, labels=labels)
    line = ["repair", *MODEL, "--data", "images.npz", "--effort", "quick", "--from", "scan", "--out", "repair"]
    assert command(*line, "--method", "project", "--max-drop", 0).exit_code == 1
    assert files_in("repair") == {"result.json", "report.html", "attempt/filter.safetensors"}
    eigentell.accept("scan", read_result("scan").findings[0].id, "ours", "accepted.toml")
    assert command(*line, "--accepted", "accepted.toml").exit_code == 0
    assert files_in("repair") == {"result.json", "report.html"}


@pytest.mark.slow
def test_a_batch_takes_accepted_ids_and_reports_the_labels_names(command):
    images, labels = small_images(slice(3000))
    np.savez("images.npz", images=images, labels=np.array(CLASS_NAMES)[labels])
    eigentell.accept("batch", read_result("scan").findings[0].id, "ours", "accepted.toml")
    options = ["--data", "images.npz", "--effort", "quick", "--workers", 1, "--accepted", "accepted.toml"]
    ran = command("scan", "repair/model.safetensors", *MODEL, *options, "--out", "batch")
    assert ran.exit_code == 0 and "to class 2 (pullover)" in ran.stdout and ": ours" in ran.stdout
