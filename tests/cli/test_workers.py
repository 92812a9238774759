"""Several models on a cluster, which a stand-in for Ray plays: its nodes start elsewhere, and can die."""

import sys
from contextlib import chdir, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

import eigentell
from eigentell.batch import scan_models
from eigentell.core.workers import run_jobs


class Cluster:
    class RayError(Exception):
        pass

    class RayTaskError(RayError):
        pass

    def __init__(self, home):
        self.home, self.exceptions = home, self

    def init(self, **options):
        return nullcontext()

    def cluster_resources(self):
        return {}

    def remote(self, **needs):
        return lambda work: SimpleNamespace(remote=lambda job: (work, job))

    def wait(self, tasks):
        return tasks[:1], tasks[1:]

    def get(self, task):
        work, job = task
        if job == "crash":
            raise self.RayError("The worker died.")
        with chdir(self.home):
            return work(job)


@pytest.fixture(autouse=True)
def cluster(tmp_path, monkeypatch):
    for place in "caller", "node":
        (tmp_path / place).mkdir()
        (tmp_path / place / "model.pt").write_text(f"the {place}'s model")
    monkeypatch.chdir(tmp_path / "caller")
    monkeypatch.setitem(sys.modules, "ray", Cluster(tmp_path / "node"))


def name_the_file(source):
    raise eigentell.InputError(Path(source).read_text())


def test_a_node_reads_the_callers_file_and_a_crash_fails_one_model():
    result = scan_models(["crash", "model.pt"], name_the_file, ray="stand-in")
    assert result.verdict == "inconclusive"
    assert ("crashed" in result.models[0].error, result.models[1].error) == (True, "the caller's model")


def test_a_crash_stops_jobs_that_have_no_outcome_for_it():
    with pytest.raises(Cluster.RayError):
        list(run_jobs(str, ["crash"], ray="stand-in"))
