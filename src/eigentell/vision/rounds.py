"""One round of searching and verifying, and the scores that several rounds add up to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from statistics import fmean, median
from typing import Any

from eigentell.core.calibration import Calibration
from eigentell.core.findings import Check
from eigentell.vision.calibration import Scoring
from eigentell.vision.plan import Search
from eigentell.vision.triggers import Trigger


@dataclass(frozen=True)
class Signal:
    """What was measured of one trigger."""

    route: str  # which weights turn its features into a value
    check: str  # which, with the route, names its null
    features: dict[str, float]
    search: Search
    size: float
    trigger: Trigger
    target: int | None = None
    source: int | None = None
    leads_to: dict[int, int] | None = None  # for an all-to-all map, in place of a target

    @property
    def name(self) -> str:
        return f"{self.route}: {self.check}"

    def value(self, scoring: Scoring) -> float:
        return scoring.value(self.route, self.features)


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


def score_rounds(rounds: Sequence[Round], scoring: Scoring) -> list[Scored]:
    """Highest first."""
    repeats: dict[tuple[str, int | None, int | None], list[tuple[float, Signal]]] = defaultdict(list)
    for done in rounds:
        # A round can reach one aim by two ways, and then the better counts.
        ranked = sorted(((scoring.score(one.name, one.value(scoring)), one) for one in done.signals), key=itemgetter(0))
        for aim, best in {(one.name, one.target, one.source): (score, one) for score, one in ranked}.items():
            repeats[aim].append(best)
    scored = []
    for same in repeats.values():
        scores = [score for score, _ in same]
        scored.append(Scored(fmean(scores), median(scores), max(same, key=itemgetter(0))[1]))
    return sorted(scored, key=lambda one: -one.score)


def peaks_of(signals: Iterable[Signal], scoring: Scoring) -> dict[str, float]:
    return dict(sorted((signal.name, signal.value(scoring)) for signal in signals))
