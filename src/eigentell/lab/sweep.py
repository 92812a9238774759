"""Run many recipes, keep one result file for each, and pick up where a killed sweep stopped."""

import hashlib
import itertools
import math
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from eigentell.core import progress
from eigentell.core.errors import InputError, explained
from eigentell.core.hardware import choose_device
from eigentell.core.workers import run_jobs
from eigentell.io.destination import check_writable
from eigentell.io.fingerprints import fingerprint
from eigentell.io.models.adapters import adapter_weights
from eigentell.io.models.checkpoints import serialise_weights
from eigentell.io.outputs import write_files
from eigentell.lab.datasets import read_split
from eigentell.lab.experiment import RunResult, run_experiment
from eigentell.lab.language.experiment import LanguageRunResult, read_rows, run_language
from eigentell.lab.language.recipe import LanguageRecipe
from eigentell.lab.language.tiny import tiny_base
from eigentell.lab.recipe import Recipe, Settings

MAX_RUNS = 100_000


class SweepFile(Settings):
    lab: Literal["vision", "language"] = "vision"
    data: Path | None = None
    test: Path | None = None
    keep_weights: bool = False
    fixed: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any]]


@dataclass(frozen=True)
class Job:
    recipe: Recipe | LanguageRecipe
    data: Path | None = None
    test: Path | None = None
    keep_weights: bool = False
    device: str = "auto"


class StoredRun(BaseModel):
    """What a run's file holds. A run that could not finish, such as one that diverged, keeps its reason."""

    schema_version: int = 1
    name: str
    data_sha256: str
    recipe: Recipe | LanguageRecipe
    result: RunResult | LanguageRunResult | None = None
    error: str | None = None


def read_sweep(path: Path, device: str = "auto") -> list[Job]:
    with explained(f"{path} is not a valid sweep"):
        sweep = SweepFile(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
        if not 0 < (count := math.prod(map(len, sweep.grid.values()))) <= MAX_RUNS:
            raise InputError(f"The grid in {path} has {count:,} runs; it must have from 1 to {MAX_RUNS:,}.")
        points = (dict(zip(sweep.grid, values, strict=True)) for values in itertools.product(*sweep.grid.values()))
        kind = Recipe if sweep.lab == "vision" else LanguageRecipe
        recipes = dict.fromkeys(kind(**sweep.fixed | point) for point in points)
        if sweep.data is None and kind is Recipe:
            raise InputError(f"{path} must name its data.")
    folder = path.absolute().parent
    data, test = (given and folder / given for given in (sweep.data, sweep.test))
    return [Job(recipe, data, test, sweep.keep_weights, device) for recipe in recipes]


def run_sweep(jobs: Sequence[Job], folder: Path, workers: int | None = None, ray: str | None = None) -> list[StoredRun]:
    """The stored run of each job, in order. Only jobs that have no file in `folder/runs` are run."""
    check_writable(folder / "runs")
    sources = {(job.data, job.test) for job in jobs}
    digests = {source: "+".join(fingerprint(path) for path in source if path) for source in sources}
    stored = {(run.data_sha256, run.recipe): run for run in read_runs(folder)}

    def key(job: Job) -> tuple[str, Recipe | LanguageRecipe]:
        return digests[job.data, job.test], job.recipe

    def is_done(job: Job) -> bool:
        run = stored.get(key(job))
        return run is not None and (not job.keep_weights or not run.result or weights_path(folder, run).exists())

    remaining = [job for job in jobs if not is_done(job)]
    for job in remaining:
        if isinstance(job.recipe, LanguageRecipe) and job.recipe.base is None:
            tiny_base(job.recipe, choose_device(job.device))  # once, before workers would each train their own
    with progress.stage(f"Running {len(remaining)} of {len(jobs)} recipes", len(remaining)) as advance:
        for job, (outcome, weights) in run_jobs(_work, remaining, workers, ray):
            digest, recipe = key(job)
            name = hashlib.sha256(f"{digest} {recipe.model_dump_json()}".encode()).hexdigest()[:16]
            ending = {"error": outcome} if isinstance(outcome, str) else {"result": outcome}
            run = stored[digest, recipe] = StoredRun.model_validate(
                {"name": name, "data_sha256": digest, "recipe": recipe, **ending}
            )
            files = {weights_path(folder, run): weights} if weights else {}
            write_files(files | {folder / "runs" / f"{name}.json": run.model_dump_json(indent=1).encode()})
            advance()
    return [stored[key(job)] for job in jobs]


def read_runs(folder: Path) -> list[StoredRun]:
    runs = []
    for path in sorted((folder / "runs").glob("*.json")):
        with explained(f"{path} is not a run's result"):
            runs.append(StoredRun.model_validate_json(path.read_bytes()))
    return runs


def weights_path(folder: Path, run: StoredRun) -> Path:
    return folder / "runs" / f"{run.name}.safetensors"


_read_split_once = lru_cache(maxsize=3)(read_split)


def _work(job: Job) -> tuple[RunResult | LanguageRunResult | str, bytes | None]:
    """Bad data stops the sweep. A recipe that fails is only one run's error."""
    if isinstance(job.recipe, LanguageRecipe):
        rows = read_rows(job.data)
    else:
        split = _read_split_once(job.data, job.test)
    try:
        if isinstance(job.recipe, LanguageRecipe):
            tuned = run_language(job.recipe, rows, job.device)
            return tuned.result, adapter_weights(tuned.model.network) if job.keep_weights else None
        run = run_experiment(job.recipe, *split, job.device)
    except InputError as error:
        return str(error), None
    return run.result, serialise_weights(run.network.state_dict()) if job.keep_weights else None
