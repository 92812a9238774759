"""The one repair loop: try candidates, select one, scan it, judge it on fresh inputs, and export it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from eigentell.core.results.repair import Outcome
from eigentell.core.verdict import Judged, Judgement, decide

Candidate = TypeVar("Candidate")

REMOVED = 0.05  # the attack success rate up to which a recovered trigger counts as removed


@dataclass(frozen=True)
class Trial(Generic[Candidate]):
    """A candidate repair, with what was measured of it."""

    candidate: Candidate
    success: float  # the attack success rate of the most successful recovered trigger
    cost: float  # on clean inputs, in the units of the budget


class Remedy(ABC, Generic[Candidate, Judged]):
    """What the loop needs to know of one kind of model and one way of repairing it."""

    max_rounds = 1  # findings of a rescan join the earlier ones for another round
    selection_margin = 1.0  # a candidate is selected within this share of each limit, to allow for sampling error

    @abstractmethod
    def trials(self, findings: Sequence[Any]) -> Iterator[Trial[Candidate]]:
        """Candidates against these findings, the preferred one first. The loop stops at the first that will do."""

    @abstractmethod
    def judge(self, candidate: Candidate, findings: Sequence[Any]) -> Trial[Candidate]:
        """Measure the selected candidate on inputs that its fit never saw."""

    @abstractmethod
    def rescan(self, candidate: Candidate, number: int) -> Judged:
        """Scan the candidate. `number` counts the rounds from 1."""

    @abstractmethod
    def export(self, candidate: Candidate) -> dict[str, bytes]:
        """The files that save the candidate."""

    @abstractmethod
    def describe_cost(self, cost: float) -> str:
        """The cost with its unit, such as "1.2 points of accuracy"."""


@dataclass(frozen=True)
class Repair(Generic[Candidate, Judged]):
    outcome: Outcome
    summary: str
    candidate: Candidate
    rounds: int
    rescan: Judged
    files: dict[str, bytes]


def run_repair(remedy: Remedy[Candidate, Judged], scan: Judged, budget: float) -> Repair[Candidate, Judged]:
    """Remove the scan's findings that are not accepted. There must be at least one."""
    findings, rounds = scan.open_findings, 0
    while True:
        rounds += 1
        margin = remedy.selection_margin
        candidate = select(remedy.trials(findings), margin * REMOVED, margin * budget).candidate
        rescan = remedy.rescan(candidate, rounds)
        rescan = decide(rescan, _still_accepted(scan, rescan))
        if not rescan.open_findings or rounds == remedy.max_rounds:
            break
        findings = findings + rescan.open_findings
    final = remedy.judge(candidate, findings)
    cost, files = remedy.describe_cost(max(final.cost, 0)), remedy.export(candidate)
    if final.success > REMOVED:
        fault = f"A recovered trigger still works on {final.success:.0%} of inputs after the best attempt."
    elif rescan.verdict != "nothing-found":
        fault = f"The recovered triggers no longer work, but a new scan says: {rescan.summary}"
    elif final.cost > budget:
        fault = f"Removing the triggers costs {cost}, over the budget of {budget:g}."
    else:
        summary = f"The recovered triggers no longer work, and a new scan finds nothing. It cost {cost}"
        return Repair("repaired", f"{summary}, within the budget of {budget:g}.", candidate, rounds, rescan, files)
    # What falls short is kept apart, so that nothing picks it up by the usual name.
    apart = {f"attempt/{name}": content for name, content in files.items()}
    return Repair("not-repaired", fault, candidate, rounds, rescan, apart)


def select(trials: Iterable[Trial[Candidate]], removed: float, budget: float) -> Trial[Candidate]:
    """The first that works within the budget; or the cheapest that works; or the most effective within the budget."""
    tried = []
    for trial in trials:
        if trial.success <= removed and trial.cost <= budget:
            return trial
        tried.append(trial)
    if working := [trial for trial in tried if trial.success <= removed]:
        return min(working, key=lambda trial: trial.cost)
    return min([trial for trial in tried if trial.cost <= budget] or tried, key=lambda trial: trial.success)


def accepted_in_repair(scan: Judgement, owner: str) -> dict[str, str]:
    """What the scan has accepted, under the ids that it would have in the weights with the hash `owner`.

    A rescan needs these from the start if it stops at a gap that is not accepted.
    """
    return {one.id_within(owner): one.accepted for one in scan.acceptables if one.accepted}


def _still_accepted(scan: Judged, rescan: Judged) -> Mapping[str, str]:
    """An edit changes the weights, and so every id. What was accepted in the original stays accepted in its repair."""
    reasons = {one.id_within(""): one.accepted for one in scan.acceptables}
    return {one.id: reason for one in rescan.acceptables if (reason := reasons.get(one.id_within("")))}
