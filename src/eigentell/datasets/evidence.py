"""What one search of a training set hands back."""

from dataclasses import dataclass, field, replace

import numpy as np

from eigentell.core.findings import Check
from eigentell.core.results.data import AnswerCount, RowGroup

THRESHOLD = 1.0  # each search divides its evidence by what a verdict takes


@dataclass(frozen=True)
class Evidence:
    checks: list[Check]
    groups: list[RowGroup] = field(default_factory=list)
    score: float = 0.0
    doubt: np.ndarray | None = None  # of each row, from 0 to 1
    answers: AnswerCount | None = None

    @classmethod
    def skipped(cls, name: str, reason: str) -> "Evidence":
        return cls([Check(name=name, status="skipped", detail=reason)])

    def __or__(self, other: "Evidence") -> "Evidence":
        """Both searches' evidence. A group that the first has already found is not given again."""
        taken = {row for group in self.groups for row in group.rows}
        fresh = [group for group in other.groups if len(taken.intersection(group.rows)) < 0.8 * len(group.rows)]
        doubts = [doubt for doubt in (self.doubt, other.doubt) if doubt is not None]
        return replace(
            self,
            checks=self.checks + other.checks,
            groups=self.groups + fresh,
            score=max(self.score, other.score),
            doubt=np.max(doubts, axis=0) if doubts else None,
            answers=self.answers or other.answers,
        )


def ran(name: str, detail: str) -> list[Check]:
    return [Check(name=name, status="ran", detail=detail)]


@dataclass(frozen=True)
class Classes:
    """Labels as indices, with the label that each index stands for."""

    indices: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, labels: list[str]) -> "Classes":
        """Words that differ only in case are one label. Single letters are not, and nor are 001 and 1."""
        spelled: dict[str, str] = {}
        same = {
            label: spelled.setdefault(label.lower() if len(label) > 1 else label, label)
            for label in dict.fromkeys(labels)
        }
        index = {name: at for at, name in enumerate(spelled.values())}
        return cls(np.array([index[same[label]] for label in labels]), list(index))

    def target(self, index: int) -> int | str:
        name = self.names[index]
        return int(name) if name.isascii() and name.isdigit() and len(name) < 19 and name == str(int(name)) else name
