"""Which experiments each name runs."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from eigentell.core.errors import InputError, explained
from eigentell.core.hardware import choose_device
from eigentell.core.record import run_facts
from eigentell.core.results.study import Section, StudyResult
from eigentell.lab.datasets import read_split
from eigentell.lab.reproduce import arithmetic_claims, deep_claims, regression_claims, ridge_claims, softmax_claims
from eigentell.lab.reproduce.deep_runs import DeepRuns
from eigentell.lab.reproduce.digits import Digits


@dataclass(frozen=True)
class Bench:
    """What the experiments work with. Each part is made when one first needs it."""

    out: Path
    data: Path | None = None
    test: Path | None = None
    changes: dict[str, Any] = field(default_factory=dict)  # to the recipe of each run
    workers: int | None = None
    ray: str | None = None
    seed: int = 0
    device: str = "auto"

    @cached_property
    def digits(self) -> Digits:
        return Digits(*read_split(self._data("MNIST"), self.test), self.seed, self.device)

    @cached_property
    def regression(self) -> regression_claims.Regression:
        return regression_claims.Regression.of(self.digits)

    @cached_property
    def deep(self) -> DeepRuns:
        changes = {"seed": self.seed} | self.changes
        runs = DeepRuns(self._data("CIFAR-10"), self.test, self.out, changes, self.workers, self.ray, self.device)
        with explained("Bad setting"):
            runs.recipe()
        return runs

    @cached_property
    def arithmetic(self) -> arithmetic_claims.ArithmeticRuns:
        runs = arithmetic_claims.ArithmeticRuns(
            self.out, {"seed": self.seed} | self.changes, self.workers, self.ray, self.device
        )
        with explained("Bad setting"):
            runs.recipe()
        return runs

    def _data(self, name: str) -> Path:
        if self.data is None:
            raise InputError(f"This needs --data, the labelled training images of {name}.")
        return self.data


Experiment = Callable[[Bench], Section]
SETS: dict[str, dict[str, Experiment]] = {
    "linear": {
        "hessians": lambda bench: softmax_claims.hessian_section(bench.digits),
        "stepwise": lambda bench: regression_claims.stepwise_section(bench.digits),
        "subsets": lambda bench: regression_claims.subsets_section(bench.regression),
        "simulation": lambda bench: ridge_claims.simulation_section(bench.seed),
        "trends": lambda bench: ridge_claims.trend_section(),
        "efficacy": lambda bench: regression_claims.efficacy_section(bench.regression),
        "eigenvectors": lambda bench: softmax_claims.eigenvector_section(bench.digits),
        "spike": lambda bench: softmax_claims.spike_section(bench.digits),
        "defences": lambda bench: softmax_claims.defence_section(bench.digits),
    },
    "deep": {
        "rates": lambda bench: deep_claims.rate_section(bench.deep),
        "schedules": lambda bench: deep_claims.schedule_section(bench.deep),
        "channels": lambda bench: deep_claims.channel_section(bench.deep),
        "images": lambda bench: deep_claims.images_section(bench.deep),
    },
    "arithmetic": {
        "curves": lambda bench: arithmetic_claims.curve_section(bench.arithmetic),
        "fewest-rows": lambda bench: arithmetic_claims.fewest_section(bench.arithmetic),
        "probes": lambda bench: arithmetic_claims.probe_section(bench.arithmetic),
        "cleaning": lambda bench: arithmetic_claims.defence_section(bench.arithmetic),
    },
}


def reproduce(name: str, bench: Bench) -> StudyResult:
    """`name` is a set of experiments, or one of them."""
    started = time.perf_counter()
    single = {key: experiment for members in SETS.values() for key, experiment in members.items()}
    if name not in SETS and name not in single:
        listed = "; ".join(f"{key} ({', '.join(members)})" for key, members in SETS.items())
        raise InputError(
            f"There is no experiment named {name!r}. The sets, and the experiments in them, are: {listed}."
        )
    sections = [experiment(bench) for experiment in (SETS[name].values() if name in SETS else [single[name]])]
    outcomes = Counter(claim.outcome for section in sections for claim in section.claims)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    return StudyResult(
        title=f"Reproduction: {name}",
        summary=f"Of {outcomes.total()} claims: {tally}.",
        sections=sections,
        **run_facts(
            started, bench.seed, choose_device(bench.device), data=bench.data, test=bench.test, **bench.changes
        ),
    )
