"""One round of searching and verifying, and the scores that several rounds add up to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

from eigentell.core.calibration import Calibration
from eigentell.core.findings import Check
from eigentell.vision.plan import Search
from eigentell.vision.triggers import Trigger


@dataclass(frozen=True)
class Signal:
    """A statistic of one trigger, measured on images that its search never saw."""

    name: str  # of its null
    value: float
    search: Search
    size: float
    trigger: Trigger
    target: int | None = None
    source: int | None = None
    leads_to: dict[int, int] | None = None  # for an all-to-all map, in place of a target


@dataclass(frozen=True)
class Round:
    signals: list[Signal]
    checks: list[Check]
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Scored:
    score: float  # the mean over the rounds
    median: float
    signal: Signal  # from the round in which it scored best

    def confirms(self, calibration: Calibration) -> bool:
        """A mean that one lucky round has carried past the threshold does not."""
        return min(self.score, self.median) >= calibration.confirming


def score_rounds(rounds: Sequence[Round], calibration: Calibration) -> list[Scored]:
    """Highest first."""
    repeats: dict[tuple[str, int | None, int | None], list[Signal]] = defaultdict(list)
    for signal in (signal for done in rounds for signal in done.signals):
        repeats[signal.name, signal.target, signal.source].append(signal)
    scored = []
    for same in repeats.values():
        scores = [calibration.score(signal.name, signal.value) for signal in same]
        scored.append(Scored(fmean(scores), median(scores), max(same, key=lambda signal: signal.value)))
    return sorted(scored, key=lambda one: -one.score)


def peaks_of(signals: Iterable[Signal]) -> dict[str, float]:
    return {signal.name: signal.value for signal in sorted(signals, key=lambda signal: signal.value)}
