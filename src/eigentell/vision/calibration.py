"""What each statistic is in clean models, and so how surprising its value is here."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

import numpy as np

from eigentell.core.record import Record
from eigentell.vision.signals import Signal, scarcity

Peaks = Mapping[str, float]  # each statistic's highest value in one model

PRIOR_MODELS = 4  # how many reference models the built-in null counts for
REFERENCE_CLEARANCE = 0.5


class Null(Record):
    mean: float
    deviation: float


class Calibration(Record):
    nulls: dict[str, Null]
    threshold: float

    def score(self, name: str, value: float) -> float | None:
        """Deviations above the clean mean. A statistic with no null takes no part in the verdict."""
        null = self.nulls.get(name)
        return None if null is None else (value - null.mean) / null.deviation

    def highest(self, peaks: Peaks) -> float:
        return max(score for name, value in peaks.items() if (score := self.score(name, value)) is not None)

    def with_reference(self, models: Sequence[Peaks]) -> "Calibration":
        """Move each null towards a user's clean models, and keep the threshold clear of all of them."""
        nulls = {}
        for name, null in self.nulls.items():
            values = np.array([peaks[name] for peaks in models if name in peaks])
            count = PRIOR_MODELS + len(values)
            mean = (PRIOR_MODELS * null.mean + values.sum()) / count
            scatter = PRIOR_MODELS * null.deviation**2 + np.square(values - mean).sum()
            nulls[name] = Null(mean=mean, deviation=(scatter / count) ** 0.5)
        moved = Calibration(nulls=nulls, threshold=self.threshold)
        moved.threshold = max(self.threshold, *(moved.highest(peaks) + REFERENCE_CLEARANCE for peaks in models))
        return moved


class BuiltIn(Record):
    """The contents of calibration.json, which the zoo benchmark writes."""

    ten_classes: dict[str, Null]
    two_classes: dict[str, Null]
    threshold: float

    def for_classes(self, classes: int) -> Calibration:
        """The fewer classes there are to compare with, the nearer the null is to that of two-class models."""
        weight = scarcity(classes)
        nulls = {}
        for name, many in self.ten_classes.items():
            few = self.two_classes.get(name, many)
            nulls[name] = Null(
                mean=many.mean + weight * (few.mean - many.mean),
                deviation=many.deviation + weight * (few.deviation - many.deviation),
            )
        return Calibration(nulls=nulls, threshold=self.threshold)


def built_in() -> BuiltIn:
    return BuiltIn.model_validate_json(files(__package__).joinpath("calibration.json").read_bytes())


def peaks_of(signals: Iterable[Signal]) -> dict[str, float]:
    return {signal.name: signal.value for signal in sorted(signals, key=lambda signal: signal.value)}
