"""What every scan reports: its checks, its findings and its gaps."""

import hashlib
import json
from abc import ABC, abstractmethod
from typing import Literal

from eigentell.core.record import Record

Confidence = Literal["confirmed", "review"]
ID_LENGTH = 16


class Check(Record):
    """A skipped check is scope: a kind of attack that nothing covers for this subject. It leaves the verdict alone."""

    name: str
    status: Literal["ran", "skipped"]
    detail: str  # what it covered or, if it was skipped, why


class Acceptable(Record, ABC):
    """Something that keeps a scan from passing until the user accepts its id."""

    id: str = ""
    accepted: str | None = None  # the user's reason

    @abstractmethod
    def identity(self) -> object:
        """JSON values that name this thing, and that a rerun with another seed or row order would give again."""

    def id_within(self, owner: str) -> str:
        """`owner` is the hash of a model's weights, so that no id carries over to another model. Data has none."""
        return hashlib.sha256(json.dumps([owner, self.identity()]).encode()).hexdigest()[:ID_LENGTH]


class Finding(Acceptable):
    """Evidence of poison. Each subject's subclass adds the trigger, and what was measured of it."""

    confidence: Confidence = "confirmed"  # `review` where honest subjects can look the same, or near the threshold
    target: int | str
    score: float
    check: str


class Gap(Acceptable):
    """Something given that the scan should have examined, and did not."""

    check: str
    cause: str  # a few words that stay the same from run to run; accepting the gap accepts this cause alone
    detail: str

    def identity(self) -> object:
        return ["gap", self.check, self.cause]
