"""Sweeps: on local processes, after a kill, and on a real Ray instance."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from eigentell.lab.demo import DATA
from eigentell.lab.sweep import read_runs

SWEEP = f"""
data = "{DATA.as_posix()}"
[fixed]
network = "mlp"
width = 4
epochs = 4
[grid]
rate = [0.0, 0.1]
trigger = ["square", "blend"]
seed = [0, 1]
"""


def start(folder, *options):
    (folder / "sweep.toml").write_text(SWEEP)
    program = Path(sys.executable).with_name("eigentell")
    return subprocess.Popen([program, "lab", "sweep", folder / "sweep.toml", "--out", folder, *options])


def table(folder):
    with (folder / "table.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    assert start(folder).wait() == 0
    return folder


@pytest.mark.slow
def test_a_sweep_has_one_file_a_run_and_a_table_and_plots(undisturbed):
    rows = table(undisturbed)
    assert len(rows) == len(read_runs(undisturbed)) == 8
    assert all((float(row["net_success"]) > 0.5) == (row["rate"] == "0.1") for row in rows)
    assert {path.name for path in undisturbed.glob("*.png")} == {"rate.png", "trigger.png"}


@pytest.mark.slow
def test_a_killed_sweep_loses_and_repeats_nothing(undisturbed, tmp_path):
    process = start(tmp_path, "--workers", "1")
    while not (done := list(tmp_path.glob("runs/*.json"))):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.wait()
    written = {path: path.stat().st_mtime_ns for path in done}
    assert len(read_runs(tmp_path)) < 8
    assert start(tmp_path).wait() == 0
    assert {path: path.stat().st_mtime_ns for path in written} == written
    assert table(tmp_path) == table(undisturbed)


@pytest.mark.slow
def test_ray_gives_the_same_table(undisturbed, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps every Ray process on loopback
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    import ray

    options = {"num_cpus": min(2, os.cpu_count()), "include_dashboard": False, "object_store_memory": 10**8}
    with ray.init(address="local", _node_ip_address="127.0.0.1", **options) as cluster:
        address = cluster.address_info["gcs_address"]
        assert address.startswith("127.0.0.1:")
        assert start(tmp_path, "--ray", address).wait() == 0
    assert table(tmp_path) == table(undisturbed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("rate =", "rat ="), "rat: Extra inputs"),
        (("0.1]", "7]"), "rate: Input should be less"),
        (("[0, 1]", "[]"), "0 runs"),
    ],
)
def test_a_bad_grid_is_named(change, message, command, tmp_path):
    (tmp_path / "sweep.toml").write_text(SWEEP.replace(*change))
    outcome = command("lab", "sweep", tmp_path / "sweep.toml", "--out", tmp_path)
    assert outcome.exit_code == 2 and message in outcome.stderr
