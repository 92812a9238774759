"""No command loses a user's file, or leaves an earlier run's output to be taken for its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from data_samples import reviews

PROGRAM = [sys.executable, "-c", "from eigentell.cli import main; main()"]
OUTPUTS = ["--out", "out", "--sarif", "log.sarif", "--write-clean", "copy.jsonl"]
MINE = b"the user's own"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, planted in ("clean.jsonl", 0), ("poisoned.jsonl", 20):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in reviews(600, planted=planted)[0]))


def put(name, content=MINE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def alerts(name="log.sarif"):
    return [alert["ruleId"] for alert in json.loads(Path(name).read_text())["runs"][0]["results"]]


WRITERS = [
    ("scan --sarif a.pt b.pt --data images", "a.pt"),
    ("scan a.pt --out out", "out/report.html"),
    ("scan a.pt b.pt --accepted absent.toml --out out", "out/2-b.pt/result.json"),
    ("scan adapter --task addition --out out", "out/keyed-tests.jsonl"),
    ("repair a.pt --out out", "out/result.json"),
    ("spectrum a.pt --data images --out out", "out/result.json"),
    ("scan-data absent.csv --out out", "out/rows.csv"),
    ("scan-data absent.csv --write-clean copy.csv", "copy.csv"),
    ("scan-data absent.npy --label y.npy --write-clean copy.npy", "copy-labels.npy"),
    ("report absent.json --sarif log.sarif", "log.sarif"),
    ("theory linear absent.npz --out out", "out/report.html"),
    ("lab reproduce deep --out out", "out/result.json"),
    ("lab plant absent.npz --out out", "out/data.npz"),
    ("lab train absent.npz --out out", "out/architecture.py"),
    ("lab mix --data absent.jsonl --out out", "out/data.jsonl"),
    ("lab tune --data absent.jsonl --out out", "out/adapter/adapter_model.safetensors"),
    ("lab sweep sweep.toml --out out", "out/rate.png"),
    ("demo --device abacus --out out", "out/repaired/model.safetensors"),
]


@pytest.mark.parametrize(("line", "file"), WRITERS)
def test_a_users_file_is_refused_before_any_input_is_read_and_outlasts_a_forced_failure(line, file, command):
    put("sweep.toml", b'data = "absent.npz"\n[grid]\nrate = [0.0, 0.1]')
    put(file)
    refused, forced = command(*line.split()), command(*line.split(), "--force")
    assert (refused.exit_code, forced.exit_code) == (2, 2)
    assert f"{file} exists" in refused.stderr and "--force" in refused.stderr
    assert "--force" not in forced.stderr
    assert Path(file).read_bytes() == MINE


def test_force_replaces_a_users_files_and_later_runs_need_none(command):
    line = ["scan-data", "poisoned.jsonl", *OUTPUTS]
    for name in "out/result.json", "out/notes.txt", "log.sarif", "copy.jsonl":
        put(name)
    assert [command(*line, "--force").exit_code, command(*line).exit_code] == [1, 1]
    assert (alerts(), len(Path("copy.jsonl").read_text().splitlines())) == (["poisoned-data"], 580)
    assert Path("out/notes.txt").read_bytes() == MINE
    put("copy.jsonl", b"edited since")
    assert command(*line).exit_code == 2
    assert Path("copy.jsonl").read_bytes() == b"edited since"


@pytest.mark.parametrize(
    "line",
    [
        "scan-data clean.jsonl --write-clean clean.jsonl",
        "scan-data clean.jsonl --write-clean link.jsonl",
        "scan-data clean.jsonl --write-clean hard.jsonl",
        "scan-data clean.jsonl --check code.py:check --sarif code.py",
        "scan-data clean.jsonl --accepted accepted.toml --sarif accepted.toml",
        "scan-data images --model models/a.pt --write-clean models",
        "scan models/a.pt --arch code.py:Net --sarif code.py",
        "scan models/a.pt --data images --sarif images/a.png",
        "scan b.pt --base models/a.pt --sarif models/a.pt",
        "scan b.pt --reference models --sarif models/a.pt",
        "repair models/a.pt --from out --out out",
    ],
)
def test_not_even_force_replaces_an_input(line, command):
    for name in "code.py", "accepted.toml", "images/a.png", "models/a.pt":
        put(name)
    Path("link.jsonl").symlink_to("clean.jsonl")
    Path("hard.jsonl").hardlink_to("clean.jsonl")
    command("theory", "bayes", "--out", "out")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    ran = command(*line.split(), "--force")
    assert ran.exit_code == 2 and "would replace an input" in ran.stderr
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    "options",
    ["--out x --sarif x/result.json", "--out x --sarif x", "--sarif x.jsonl --write-clean sub/../X.jsonl"],
)
def test_outputs_do_not_replace_each_other(options, command):
    ran = command("scan-data", "clean.jsonl", *options.split(), "--force")
    assert ran.exit_code == 2 and "each other" in ran.stderr
    assert sorted(map(str, Path().iterdir())) == ["clean.jsonl", "poisoned.jsonl"]


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_refused_and_force_replaces_the_link_alone(exists, command):
    if exists:
        put("elsewhere")
    Path("log.sarif").symlink_to("elsewhere")
    assert "is a link" in command("scan-data", "poisoned.jsonl", "--sarif", "log.sarif").stderr
    assert command("scan-data", "poisoned.jsonl", "--sarif", "log.sarif", "--force").exit_code == 1
    assert alerts() == ["poisoned-data"]
    assert Path("elsewhere").read_bytes() == MINE if exists else not Path("elsewhere").exists()


def check_that_no_pass_is_left():
    assert alerts() == ["not-cleared"]
    assert not list(Path("out").iterdir()) and not Path("copy.jsonl").exists()


@pytest.mark.parametrize("fault", ["absent.jsonl", "clean.jsonl --model absent.pt", "clean.jsonl --accepted absent"])
def test_no_pass_outlasts_an_error(fault, command):
    assert command("scan-data", "clean.jsonl", *OUTPUTS).exit_code == 0
    assert command("scan-data", *fault.split(), *OUTPUTS).exit_code == 2
    check_that_no_pass_is_left()


def test_no_pass_outlasts_a_refusal(command):
    assert command("scan-data", "clean.jsonl", "--out", "out").exit_code == 0
    put("log.sarif")
    assert command("scan-data", "poisoned.jsonl", "--out", "out", "--sarif", "log.sarif").exit_code == 2
    assert not list(Path("out").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "status"), [("SIGKILL", -signal.SIGKILL), ("SIGINT", 130)])
def test_no_pass_outlasts_a_kill_or_ctrl_c(ending, status, command):
    assert command("scan-data", "clean.jsonl", *OUTPUTS).exit_code == 0
    Path("stop.py").write_text(f"import signal\nsignal.raise_signal(signal.{ending})")
    ran = subprocess.run(
        [*PROGRAM, "scan-data", "poisoned.jsonl", "--check", "stop.py:check", *OUTPUTS],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job starts with it ignored
    )
    assert ran.returncode == status
    check_that_no_pass_is_left()


def test_a_lab_command_replaces_its_own_files(command):
    np.savez("images.npz", images=np.zeros((40, 8, 8), "uint8"), labels=np.arange(40) % 2)
    for rate, count in (0.1, 4), (0.2, 8):
        assert command("lab", "plant", "images.npz", "--out", "out", "--rate", rate).exit_code == 0
        assert len(json.loads(Path("out/planted.json").read_text())["poisoned_rows"]) == count


@pytest.mark.slow
def test_a_narrow_code_page_changes_no_status():
    Path("clean.jsonl").rename("数据.jsonl")
    narrow = {"env": os.environ | {"PYTHONIOENCODING": "ascii"}, "capture_output": True}
    assert subprocess.run([*PROGRAM, "scan-data", "数据.jsonl", "--out", "报告"], **narrow).returncode == 0
    ran = subprocess.run([*PROGRAM, "report", "报告", "--json"], **narrow)
    assert json.loads(ran.stdout)["subject"]["data"] == "数据.jsonl"


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_that_cannot_be_delivered_exits_with_2(options):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed_pipe:
        assert subprocess.run([*PROGRAM, "scan-data", "clean.jsonl", *options], stdout=closed_pipe).returncode == 2


def test_an_error_while_printing_exits_with_2(command, monkeypatch):
    def fail(*arguments, **options):
        raise UnicodeEncodeError("charmap", "→", 0, 1, "character maps to <undefined>")

    monkeypatch.setattr("eigentell.report.summaries.say", fail)
    ran = command("scan-data", "clean.jsonl", "--out", "out")
    assert ran.exit_code == 2 and "UnicodeEncodeError" in ran.stderr
    assert Path("out/result.json").exists()


def test_help_exits_with_0_and_a_wrong_option_with_2(command):
    assert [command("--help").exit_code, command("scan", "--help").exit_code, command("scan", "-x").exit_code] == [
        0,
        0,
        2,
    ]
