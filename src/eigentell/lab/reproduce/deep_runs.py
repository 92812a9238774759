"""The first paper's deep networks at a reduced scale, trained on the sweep engine so that a rerun resumes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from eigentell.core.errors import InputError
from eigentell.lab.datasets import read_split
from eigentell.lab.experiment import Labelled, RunResult
from eigentell.lab.networks import build_network
from eigentell.lab.recipe import Recipe
from eigentell.lab.sweep import Job, StoredRun, run_sweep, weights_path

REDUCED = {
    "network": "preact-resnet",
    "depth": 8,
    "head": "average",
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "decay": "steps",
    "batch_size": 128,
    "epochs": 15,
    "rows": 20_000,
    "trigger": "cross",
    "twin": False,
}


@dataclass(frozen=True)
class DeepRuns:
    data: Path
    test: Path | None
    folder: Path
    changes: dict[str, Any]
    workers: int | None
    ray: str | None
    device: str

    def recipe(self, **settings: Any) -> Recipe:
        return Recipe(**REDUCED | self.changes | settings)

    def results(self, points: list[dict[str, Any]]) -> list[RunResult]:
        return [run.result for run in self._stored(points) if isinstance(run.result, RunResult)]

    def network(self, **settings: Any) -> nn.Module:
        (run,) = self._stored([settings])
        assert isinstance(run.result, RunResult)
        network = build_network(run.result.recipe, run.result.shape, run.result.classes)
        network.load_state_dict(safetensors.torch.load_file(weights_path(self.folder, run)))
        return network.eval()

    @cached_property
    def split(self) -> tuple[Labelled, Labelled]:
        return read_split(self.data, self.test)

    @property
    def scale(self) -> str:
        recipe = self.recipe()
        rows = min(recipe.rows or len(self.split[0].labels), len(self.split[0].labels))
        return (
            f"A {recipe.network} of {recipe.depth} layers on {rows:,} rows for {recipe.epochs:g} epochs, "
            "one run a point. The paper trains 110 layers on 50,000 rows for 210 epochs."
        )

    def _stored(self, points: list[dict[str, Any]]) -> list[StoredRun]:
        jobs = [Job(self.recipe(**point), self.data, self.test, True, self.device) for point in points]
        runs = run_sweep(jobs, self.folder, self.workers, self.ray)
        if failed := next((run for run in runs if run.error), None):
            raise InputError(f"The run {failed.name} failed: {failed.error}")
        return runs
