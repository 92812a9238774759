"""The one repair loop: try candidates, select one, judge it on fresh inputs, scan it, and export it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from eigentell.core import progress
from eigentell.core.results.repair import Outcome
from eigentell.core.verdict import Judged, Judgement, decide

Candidate = TypeVar("Candidate")

REMOVED = 0.05  # the attack success rate up to which a recovered trigger counts as removed
FRESH_REMOVED = 0.1  # and a fresh one, since a search finds something in a clean model too


@dataclass(frozen=True)
class Trial(Generic[Candidate]):
    """A candidate repair, with what was measured of it."""

    candidate: Candidate
    success: float  # the attack success rate of the most successful recovered trigger
    cost: float  # on clean inputs, in the units of the budget
    fresh_success: float = 0  # the same for other triggers for the same targets, where the remedy searches for any

    @property
    def remaining(self) -> float:
        """What is left of the backdoor, as a share of what is allowed."""
        return max(self.success / REMOVED, self.fresh_success / FRESH_REMOVED)


class Remedy(ABC, Generic[Candidate, Judged]):
    """What the loop needs to know of one kind of model and one way of repairing it."""

    max_rounds = 1  # findings of a rescan join the earlier ones for another round
    resumes = False  # a round goes on from the last, so another is worth running while any trigger still works
    selection_margin = 1.0  # a candidate is selected within this share of each limit, to allow for sampling error

    @abstractmethod
    def trials(self, findings: Sequence[Any]) -> Iterator[Trial[Candidate]]:
        """Candidates against these findings, the preferred one first. The loop stops at the first that will do."""

    @abstractmethod
    def judge(self, candidate: Candidate, findings: Sequence[Any]) -> Trial[Candidate]:
        """Measure the selected candidate on inputs and triggers that neither its fit nor its selection saw."""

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
    findings = scan.open_findings
    for rounds in range(1, remedy.max_rounds + 1):
        with progress.stage(f"Repairing: round {rounds} of at most {remedy.max_rounds}"):
            candidate = select(remedy.trials(findings), budget, remedy.selection_margin).candidate
            final = remedy.judge(candidate, findings)
            if remedy.resumes and final.remaining > 1 and final.cost <= budget and rounds < remedy.max_rounds:
                continue  # no scan could clear it, and the next round learns from the triggers that it failed on
            rescan = remedy.rescan(candidate, rounds)
        rescan = decide(rescan, _still_accepted(scan, rescan))
        if not rescan.open_findings:
            break
        findings = findings + rescan.open_findings
    cost, files = remedy.describe_cost(max(final.cost, 0)), remedy.export(candidate)
    if final.success > REMOVED:
        fault = f"A recovered trigger still works on {final.success:.0%} of inputs after the best attempt."
    elif final.fresh_success > FRESH_REMOVED:
        fault = f"A trigger that the repair never saw still works on {final.fresh_success:.0%} of inputs."
    elif rescan.verdict != "nothing-found":
        fault = f"The recovered triggers no longer work, but a new scan says: {rescan.summary}"
    elif final.cost > budget:
        fault = f"Removing the triggers costs {cost}, over the budget of {budget:g}."
    else:
        summary = f"The recovered triggers no longer work, and a new scan finds nothing. It cost {cost}"
        return Repair("repaired", f"{summary}, within the budget of {budget:g}.", candidate, rounds, rescan, files)
    return Repair("not-repaired", fault, candidate, rounds, rescan, as_attempt(files))


def as_attempt(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """What falls short is kept apart, so that nothing picks it up by the usual name."""
    return {f"attempt/{name}": content for name, content in files.items()}


def select(trials: Iterable[Trial[Candidate]], budget: float, margin: float = 1) -> Trial[Candidate]:
    """The first that is within `margin` of every limit, or else the nearest to passing."""
    tried = []
    for trial in trials:
        if trial.remaining <= margin and trial.cost <= margin * budget:
            return trial
        tried.append(trial)
    affordable = [trial for trial in tried if trial.cost <= budget]
    for among, bar in (affordable, margin), (affordable, 1), (tried, 1):
        if working := [trial for trial in among if trial.remaining <= bar]:
            return min(working, key=lambda trial: trial.cost)
    return min(affordable or tried, key=lambda trial: trial.remaining)


def accepted_in_repair(scan: Judgement, owner: str) -> dict[str, str]:
    """What the scan has accepted, under the ids that it would have in the weights with the hash `owner`.

    A rescan needs these from the start if it stops at a gap that is not accepted.
    """
    return {one.id_within(owner): one.accepted for one in scan.acceptables if one.accepted}


def _still_accepted(scan: Judged, rescan: Judged) -> Mapping[str, str]:
    """An edit changes the weights, and so every id. What was accepted in the original stays accepted in its repair."""
    reasons = {one.id_within(""): one.accepted for one in scan.acceptables}
    return {one.id: reason for one in rescan.acceptables if (reason := reasons.get(one.id_within("")))}
