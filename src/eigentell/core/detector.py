"""The contract that every detector keeps, whatever its subject."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from eigentell.core.findings import Check, Finding, Gap

Case = TypeVar("Case")
Found = TypeVar("Found", bound=Finding)


@dataclass(frozen=True)
class Evidence(Generic[Found]):
    """What a detector hands back. `first | second` is the evidence of both."""

    checks: list[Check] = field(default_factory=list)
    findings: list[Found] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    score: float | None = None  # the highest, on the scale of the scan's threshold

    def __or__(self, other: "Evidence[Found]") -> Self:
        return replace(
            self,
            checks=self.checks + other.checks,
            findings=self.findings + other.findings,
            gaps=self.gaps + other.gaps,
            score=max((one.score for one in (self, other) if one.score is not None), default=None),
        )

    def fields(self) -> dict[str, Any]:
        """The fields of a `Judgement` that has yet to go through `decide`, and so cannot pass."""
        found = {"checks": self.checks, "findings": self.findings, "gaps": self.gaps, "score": self.score or 0.0}
        return found | {"verdict": "inconclusive", "summary": ""}


class Detector(ABC, Generic[Case, Found]):
    """One way of looking for poison. A subclass is a frozen dataclass, and its fields are its settings."""

    name: ClassVar[str]

    def applies(self, case: Case) -> bool:
        """Whether it has any bearing on the case. If it has, and cannot run, `detect` says so."""
        return True

    @abstractmethod
    def detect(self, case: Case) -> Evidence[Found]:
        """Examine the case. The evidence has at least one check."""

    def ran(self, detail: str) -> Check:
        return Check(name=self.name, status="ran", detail=detail)

    def skipped(self, reason: str) -> Check:
        return Check(name=self.name, status="skipped", detail=reason)

    def gap(self, cause: str, detail: str) -> Gap:
        return Gap(check=self.name, cause=cause, detail=detail)


Gathered = TypeVar("Gathered", bound=Evidence[Any])


def run_detectors(detectors: Iterable[Detector[Case, Any]], case: Case, evidence: Gathered) -> Gathered:
    """`evidence`, with that of each detector that applies added to it."""
    for detector in detectors:
        if detector.applies(case):
            found = detector.detect(case)
            if not found.checks:
                raise RuntimeError(f"The detector {detector.name!r} did not say what it covered.")
            evidence |= found
    return evidence
