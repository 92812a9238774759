"""What each statistic is in clean subjects, and so how surprising its value is here."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from eigentell.core.record import Record

Peaks = Mapping[str, float]  # each statistic's highest value in one subject

PRIOR_SUBJECTS = 4  # how many references the built-in null counts for
REFERENCE_CLEARANCE = 0.5


class Null(Record):
    mean: float
    deviation: float


class Calibration(Record):
    nulls: dict[str, Null]
    threshold: float  # from this score up there is a finding
    confirming: float  # and from this one up it can be confirmed

    def score(self, name: str, value: float) -> float:
        """Deviations above the clean mean."""
        if name not in self.nulls:
            raise LookupError(f"The statistic {name!r} has no null. Calibrate it before it takes part in a verdict.")
        return (value - self.nulls[name].mean) / self.nulls[name].deviation

    def highest(self, peaks: Peaks) -> float:
        return max(self.score(name, value) for name, value in peaks.items())

    def with_reference(self, references: Sequence[Peaks]) -> Self:
        """Move each null towards a user's clean subjects, and keep the thresholds clear of all of them."""
        nulls = {}
        for name, null in self.nulls.items():
            values = np.array([peaks[name] for peaks in references if name in peaks])
            count = PRIOR_SUBJECTS + len(values)
            mean = (PRIOR_SUBJECTS * null.mean + values.sum()) / count
            scatter = PRIOR_SUBJECTS * null.deviation**2 + np.square(values - mean).sum()
            nulls[name] = Null(mean=mean, deviation=(scatter / count) ** 0.5)
        moved = self.model_copy(update={"nulls": nulls})
        rise = max(0, *(moved.highest(peaks) + REFERENCE_CLEARANCE - self.threshold for peaks in references))
        return moved.model_copy(update={"threshold": self.threshold + rise, "confirming": self.confirming + rise})
