"""The detector contract, as the detectors of a training set keep it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eigentell.core.detector import Detector, Evidence
from eigentell.core.findings import Confidence
from eigentell.core.results.data import AnswerCount, RowGroup
from eigentell.datasets.training_sets import TrainingSet

THRESHOLD = 1.0  # each detector divides its statistic by the value that a finding takes
ROW_SPREAD = 0.5  # of a score from one row: a group's standard error is about this over the root of its size
REPEATED = {"confirmed": 0.8, "review": 0.25}  # a group with this share of its rows in earlier ones is the same poison

DataDetector = Detector[TrainingSet, RowGroup]


@dataclass(frozen=True)
class DataEvidence(Evidence[RowGroup]):
    suspicion: np.ndarray | None = None  # of each row, from 0 to 1
    answers: AnswerCount | None = None

    def __or__(self, other: Evidence[RowGroup]) -> Self:
        """Leaves out the groups of `other` that repeat confirmed ones of this evidence."""
        taken = {row for group in self.findings if group.confidence == "confirmed" for row in group.rows}
        fresh = [
            one
            for one in other.findings
            if len(taken.intersection(one.rows)) < REPEATED[one.confidence] * len(one.rows)
        ]
        both = super().__or__(replace(other, findings=fresh))
        if not isinstance(other, DataEvidence):
            return both
        known = [scores for scores in (self.suspicion, other.suspicion) if scores is not None]
        return replace(both, suspicion=np.max(known, axis=0) if known else None, answers=self.answers or other.answers)


def confidence_of(score: float, rows: int) -> Confidence:
    """A group within a standard error of the threshold is for review: small natural subgroups score there too."""
    return "confirmed" if score >= THRESHOLD + ROW_SPREAD / rows**0.5 else "review"
