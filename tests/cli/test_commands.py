"""The command, as a user types it."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors.torch

import eigentell
from eigentell.core.results.stored import read_result
from eigentell.io.outputs import write_files
from eigentell.lab.experiment import success
from eigentell.lab.networks import build_network


def test_help_does_not_load_pytorch():
    code = "import sys, eigentell.cli; sys.exit(bool({'torch', 'numpy', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("name", "status", "verdict"), [("clean", 0, "nothing-found"), ("poisoned", 1, "poisoned")])
def test_scan_prints_the_result_alone_and_sets_the_status(name, status, verdict, command, on_disk, tmp_path):
    outcome = command("scan", *on_disk(name), "--json", "--out", tmp_path)
    result = json.loads(outcome.stdout)
    assert (outcome.exit_code, result["verdict"], result["schema_version"]) == (status, verdict, 1)
    assert [finding["target"] for finding in result["findings"]] == [3] * status
    assert result == json.loads((tmp_path / "result.json").read_text())
    assert "Searching" in outcome.stderr


def test_a_wrong_normalisation_is_inconclusive(command, on_disk):
    outcome = command("scan", *on_disk("poisoned"), "--std", "255")
    assert outcome.exit_code == 2 and "Inconclusive" in outcome.stdout and "--mean" in outcome.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "missing.npz"], "missing.npz does not exist"),
        (["--arch", "network"], "--arch must be"),
        (["--mean", "0.5,0.5,0.5"], "1 channel"),
        (["--std", "0"], "above zero"),
        (["--size", "0"], "outside the limits"),
        (["--device", "abacus"], "cannot be used"),
        (["--out", Path(__file__) / "below-a-file"], "Cannot write"),
    ],
)
def test_bad_input_is_one_line_and_status_2(options, message, command, on_disk):
    outcome = command("scan", *on_disk("clean"), *options)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    (line,) = outcome.stderr.splitlines()
    assert message in line


def test_spectrum(command, on_disk, tmp_path):
    for wrt in "inputs", "weights":
        outcome = command("spectrum", *on_disk("clean"), "--top", 2, "--wrt", wrt, "--limit", 40, "--out", tmp_path)
        first, second = json.loads((tmp_path / "result.json").read_text())["eigenvalues"]
        assert outcome.exit_code == 0 and first > second > 0 and f"{first:.5g}" in outcome.stdout


def test_repair_writes_weights_that_the_users_code_loads(command, on_disk, poisoned, split, tmp_path):
    arguments = on_disk("poisoned")
    original = arguments[0].read_bytes()
    command("scan", *arguments, "--out", tmp_path)
    outcome = command("repair", *arguments, "--from", tmp_path / "result.json", "--out", tmp_path / "new")
    assert outcome.exit_code == 0 and "Repaired" in outcome.stdout
    network = build_network(poisoned.result.recipe, (1, 28, 28), 10).eval()
    network.load_state_dict(safetensors.torch.load_file(tmp_path / "new" / "model.safetensors"))
    assert success(network, poisoned.backdoors[0], split[2]) < 0.05

    outcome = command("repair", *arguments, "--out", arguments[0].parent)
    assert outcome.exit_code == 2 and "would replace an input" in outcome.stderr
    assert arguments[0].read_bytes() == original


def test_repair_leaves_a_clean_model_alone(command, on_disk, tmp_path):
    outcome = command("repair", *on_disk("clean"), "--out", tmp_path)
    assert outcome.exit_code == 0 and "left alone" in outcome.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"result.json", "report.html"}


def test_an_interrupted_write_leaves_the_old_files(tmp_path, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_bytes(b"old")
    write = Path.write_bytes

    def interrupted(path, content):
        write(path, content[:1])
        if "second" in path.name:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_files({first: b"new", second: b"new"})
    assert list(tmp_path.iterdir()) == [first] and first.read_bytes() == b"old"


@pytest.mark.slow
def test_the_demo_finds_and_repairs_what_it_planted(command, tmp_path):
    outcome = command("demo", "--out", tmp_path)
    assert outcome.exit_code == 0
    assert all(word in outcome.stdout for word in ("Nothing found", "Poisoned", "Planted", "Recovered", "Repaired"))
    assert (tmp_path / "triggers.png").exists() and (tmp_path / "repaired" / "model.safetensors").exists()
    assert "abacus" in command("demo", "--out", tmp_path, "--device", "abacus").stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_reports_may_go_into_the_scanned_models_folder(command, stored, monkeypatch):
    result = read_result("language-scan")
    monkeypatch.setattr(eigentell, "load_model", lambda source, **_: SimpleNamespace(files=[*Path(source).iterdir()]))
    monkeypatch.setattr(eigentell, "scan", lambda *arguments, **options: result)
    for _ in range(2):
        assert command("scan", "run", "--data", "mix", "--out", "run", "--sarif", "run/log.sarif").exit_code == 1


def test_a_base_that_the_scan_has_no_use_for_is_named_as_skipped(command, on_disk, clean, tmp_path):
    earlier = {name: 2 * value for name, value in clean.network.state_dict().items()}
    safetensors.torch.save_file(earlier, base := tmp_path / "base.safetensors")
    result = json.loads(command("scan", *on_disk("clean"), "--base", base, "--effort", "quick", "--json").stdout)
    assert "base" not in result["subject"]
    assert [check["status"] for check in result["checks"] if check["name"] == "base"] == ["skipped"]
