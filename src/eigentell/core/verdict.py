"""The one function that turns findings and gaps into a verdict, for every kind of scan."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, model_validator

from eigentell.core.findings import Acceptable, Check, Finding, Gap
from eigentell.core.record import Result

Verdict = Literal["poisoned", "nothing-found", "inconclusive"]


class Judgement(Result, ABC):
    """What every kind of scan reports. A subclass narrows `findings` to its own kind, and words its summary."""

    verdict: Verdict
    summary: str
    score: float
    threshold: float
    checks: list[Check]
    findings: Sequence[Finding]
    gaps: list[Gap] = Field(default_factory=list)

    @property
    @abstractmethod
    def owner(self) -> str:
        """What the ids belong to: the hash of a model's weights, or nothing for data."""

    @abstractmethod
    def summarise(self, findings: Sequence[Any]) -> str:
        """A sentence on these findings, which all have one confidence, or on there being none."""

    @property
    def acceptables(self) -> list[Acceptable]:
        return [*self.findings, *self.gaps]

    @property
    def open_findings(self) -> list[Any]:
        return [finding for finding in self.findings if finding.accepted is None]

    @model_validator(mode="after")
    def _give_ids(self) -> Self:
        """To new findings, and to those of results that were stored without ids."""
        taken = {one.id for one in self.acceptables}
        for one in self.acceptables:
            owner = self.owner
            while not one.id:  # findings that are described alike must still be accepted one by one
                owner = one.id_within(owner)
                one.id = "" if owner in taken else owner
            taken.add(one.id)
        return self


Judged = TypeVar("Judged", bound=Judgement)


def decide(result: Judged, accepted: Mapping[str, str]) -> Judged:
    """A copy with its verdict and summary. `accepted` maps ids to reasons, and replaces any that the result had."""

    def marked(items: Sequence[Acceptable]) -> list[Any]:
        return [one.model_copy(update={"accepted": accepted.get(one.id)}) for one in items]

    result = result.model_copy(update={"findings": marked(result.findings), "gaps": marked(result.gaps)})
    confirmed = [finding for finding in result.open_findings if finding.confidence == "confirmed"]
    gaps = [gap for gap in result.gaps if gap.accepted is None]
    if confirmed:
        result.verdict, result.summary = "poisoned", result.summarise(confirmed)
    elif result.open_findings:
        result.verdict, result.summary = "inconclusive", result.summarise(result.open_findings)
    elif gaps:
        result.verdict, result.summary = "inconclusive", gaps[0].detail
    else:
        result.verdict, result.summary = "nothing-found", _passed(result)
    return result


def _passed(result: Judgement) -> str:
    count = len(result.acceptables)
    accepted = f"Nothing was found beyond the {count} accepted {'item' if count == 1 else 'items'}."
    skipped = ", ".join(check.name for check in result.checks if check.status == "skipped")
    passed = accepted if count else result.summarise([])
    return passed + (f" These checks were skipped: {skipped}." if skipped else "")
