"""One round of look, search and verify, and the scores that several rounds add up to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from eigentell.core.results.spectrum import Curvature
from eigentell.vision.calibration import Calibration
from eigentell.vision.case import Case
from eigentell.vision.look import measure_curvature
from eigentell.vision.plan import Plan
from eigentell.vision.readings import Reading, gather
from eigentell.vision.shortlist import shortlist
from eigentell.vision.signals import Signal, signals


@dataclass(frozen=True)
class Round:
    curvature: Curvature
    shortlists: dict[str, list[int]]
    readings: list[Reading]
    signals: list[Signal]


@dataclass(frozen=True)
class Scored:
    score: float
    signal: Signal


def run_round(case: Case, plan: Plan, seed: int) -> Round:
    curvature = measure_curvature(case, seed)
    shortlists = shortlist(case, plan)
    readings = gather(case, plan, shortlists, torch.from_numpy(curvature.eigenvectors).to(case.searching.images))
    return Round(
        curvature, shortlists, readings, [signal for reading in readings for signal in signals(reading, case.classes)]
    )


def score_rounds(rounds: Sequence[Round], calibration: Calibration) -> list[Scored]:
    """Each signal's mean score over the rounds, highest first, with the round's copy that scored best."""
    repeats: dict[tuple[str, int | None, int | None], list[Scored]] = defaultdict(list)
    for signal in (signal for done in rounds for signal in done.signals):
        if (score := calibration.score(signal.name, signal.value)) is not None:
            repeats[signal.name, signal.target, signal.source].append(Scored(score, signal))
    means = [
        Scored(sum(one.score for one in same) / len(same), max(same, key=lambda one: one.score).signal)
        for same in repeats.values()
    ]
    return sorted(means, key=lambda one: -one.score)
