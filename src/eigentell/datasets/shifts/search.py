"""Find groups of rows that share one shift of their features, and whose nearest neighbours have other labels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from eigentell.core import progress
from eigentell.datasets.shifts.membership import Membership, refine, wider_seed
from eigentell.datasets.shifts.neighbours import LARGE, STRONG, VARIED, Neighbourhood
from eigentell.datasets.shifts.proposals import SMALLEST_GROUP, Proposal, propose
from eigentell.datasets.shifts.ridge import Ridge

LEAST_SEPARATION = 5.5
LEAST_DISAGREEMENT, NARROW_DISAGREEMENT, DOUBTFUL_DISAGREEMENT = 0.45, 0.48, 0.76
WHOLE_CLASS = ""  # in place of a view, for a group that no one view proposed
WORTH_REFINING = 0.3  # of disagreement
# The further a group stands apart, the fewer such groups there are to disagree by chance.
SEPARATIONS, NEEDED_Z = (6, 12, 25), (3.6, 2.4, 2.0)
FEW_ROWS = 16  # a few rows that are alike are copies of one mislabelled picture
DISAGREEING = 0.65  # of the usual agreement with neighbours
WIDENINGS, WORTH_WIDENING = 3, 0.5
LARGEST_TRIED = 2


@dataclass(frozen=True)
class Shifted:
    members: Membership
    view: str
    score: float  # 1 at the threshold
    disagrees: bool  # with its neighbours' labels; otherwise other evidence confirmed it


@dataclass(frozen=True)
class Shifts:
    groups: list[Shifted]
    score: float
    suspicion: np.ndarray
    agreement: np.ndarray  # of each row with its neighbours, as a share of the usual
    untested: int  # the least promising proposals, which clean sets have too

    @property
    def note(self) -> str:
        return f" The search stopped before the {self.untested} least promising groups." if self.untested else ""


@dataclass(frozen=True)
class Hints:
    """What a subject knows of its rows beyond their features."""

    seeds: Mapping[str, np.ndarray] = field(default_factory=dict)  # ranks rows for a view, in place of disagreement
    class_wide: Callable[[np.ndarray], Iterable[np.ndarray]] = lambda in_class: ()  # rows that share a plain trigger
    verify: Callable[[np.ndarray], bool] = lambda rows: True  # that a few rows, which chance can join, share one
    confirm: Callable[[np.ndarray], float] | None = None  # scores a group that does look like its label


@dataclass(frozen=True)
class ShiftSearch:
    most_failures: int = 12  # groups are tested in order of promise, until this many have come to nothing
    most_confirmed: int = 8  # groups that look like their label and are put to `confirm`
    swollen: float = 0.15  # a class with this share of the rows may be mostly poison

    def run(
        self,
        views: Mapping[str, np.ndarray],
        appearance: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
        hints: Hints | None = None,
    ) -> Shifts:
        """The views are overwritten."""
        hints, neighbourhood = hints or Hints(), Neighbourhood(appearance, labels, rng)
        suspicion = neighbourhood.row_disagreement()
        ridges, proposals = [], []
        with progress.stage("Searching for shared patterns", len(views)) as advance:
            for view, features in views.items():
                ridges.append(ridge := Ridge(features))
                for label in np.flatnonzero(np.bincount(labels) >= 2 * SMALLEST_GROUP):
                    sides = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
                    proposals += [(view, one) for one in propose(ridge, *sides, hints.seeds.get(view, suspicion), rng)]
                advance()
        proposals = _distinct(proposals, labels)
        trials = _Trials(ridges, labels, self.most_failures)

        def judge(members: Membership) -> float:
            score = _judge(members, neighbourhood)
            return 0.0 if score >= 1 and len(members.rows) < FEW_ROWS and not hints.verify(members.rows) else score

        with progress.stage("Testing the groups"):
            # Large groups come first: a part of one disagrees no more than its class does.
            (large,) = np.nonzero(np.bincount(labels) >= max(self.swollen * len(labels), LARGE))
            for label in np.union1d(large, np.bincount(labels, suspicion).argmax()):
                in_class = labels == label
                for rows in hints.class_wide(in_class) if label in large else ():
                    members = Membership.exactly(rows, len(labels), STRONG)
                    if LARGE <= len(rows) <= in_class.sum() - SMALLEST_GROUP and trials.is_fresh(rows):
                        trials.record(Shifted(members, WHOLE_CLASS, judge(members), disagrees=True))
                starts = [(WHOLE_CLASS, Proposal(np.flatnonzero(in_class), 0))] * (label in large)
                trials.try_each(starts, judge)
                trials.try_each(_largest_parts(proposals, in_class), judge)
            if trials.groups:
                neighbourhood.set_aside(np.flatnonzero(trials.taken))
            suspects = [
                one
                for one in proposals
                if trials.is_fresh(one[1].rows) and neighbourhood.may_disagree(one[1].rows, WORTH_REFINING)
            ]
            trials.try_each(sorted(suspects, key=lambda one: -_promise(one[1], neighbourhood)), judge)
            if confirm := hints.confirm:
                varied = [
                    one
                    for one in proposals
                    if neighbourhood.spread(one[1].rows) > 0.4 and not trials.taken[one[1].rows].any()
                ]
                trials.try_each(varied[: self.most_confirmed], lambda members: confirm(members.rows), disagrees=False)
        suspicion = neighbourhood.row_disagreement() / 2
        for group in trials.groups:
            in_class = labels == labels[group.members.rows[0]]
            suspicion = np.maximum(suspicion, in_class * group.members.scores.clip(0, 1))
        agreement = neighbourhood.agreement / max(neighbourhood.agreement.mean(), 1e-9)
        return Shifts(trials.groups, trials.top, suspicion, agreement, trials.untested)


class _Trials:
    """Refines and judges proposals, and keeps the groups that pass."""

    def __init__(self, ridges: list[Ridge], labels: np.ndarray, most_failures: int) -> None:
        self.ridges, self.labels, self.most_failures = ridges, labels, most_failures
        self.groups: list[Shifted] = []
        self.taken, self.top, self.untested = np.zeros(len(labels), bool), 0.0, 0

    def is_fresh(self, rows: np.ndarray) -> bool:
        return bool(self.taken[rows].mean() <= 0.3)

    def record(self, group: Shifted) -> bool:
        rows = group.members.rows
        if self.taken[rows].mean() >= 0.5:
            return False
        self.top = max(self.top, group.score)
        if group.score >= 1:
            self.groups = [*(one for one in self.groups if np.isin(one.members.rows, rows).mean() < 0.8), group]
            self.taken[rows] = True
        return group.score >= 1

    def try_each(
        self, chosen: list[tuple[str, Proposal]], judge: Callable[[Membership], float], disagrees: bool = True
    ) -> None:
        failures, tried = 0, np.zeros(len(self.labels), bool)
        for view, proposal in chosen:
            if not self.is_fresh(proposal.rows) or tried[proposal.rows].mean() > 0.8:
                continue
            tried[proposal.rows] = True
            if failures == self.most_failures:
                self.untested += 1
                continue
            members, score = _best_form(self.ridges, proposal.rows, self.labels == self.labels[proposal.rows[0]], judge)
            failures += not (members and self.record(Shifted(members, view, score, disagrees)))


def _best_form(
    ridges: list[Ridge], rows: np.ndarray, in_class: np.ndarray, judge: Callable[[Membership], float]
) -> tuple[Membership | None, float]:
    """The group with its score, widened for as long as that leaves it about as suspicious."""
    members = refine(ridges, rows, in_class)
    score = judge(members) if members else 0.0
    for _ in range(WIDENINGS):
        if not members or score < WORTH_WIDENING or (seed := wider_seed(members, in_class)) is None:
            break
        rival = refine(ridges, seed, in_class)
        if not rival or len(rival.rows) <= len(members.rows) or (rival_score := judge(rival)) < 0.85 * min(score, 2):
            break
        members, score = rival, rival_score
    return members, score


def _distinct(proposals: list[tuple[str, Proposal]], labels: np.ndarray) -> list[tuple[str, Proposal]]:
    """The most separate first, and without those that mostly repeat one before them."""
    kept, seen = [], dict[int, list[set[int]]]()
    for view, proposal in sorted(proposals, key=lambda one: -one[1].separation):
        rows, earlier = set(proposal.rows.tolist()), seen.setdefault(labels[proposal.rows[0]], [])
        if all(len(rows & other) < 0.7 * max(len(rows), len(other)) for other in earlier):
            earlier.append(rows)
            kept.append((view, proposal))
    return kept


def _largest_parts(proposals: list[tuple[str, Proposal]], in_class: np.ndarray) -> list[tuple[str, Proposal]]:
    least = max(LARGE, in_class.sum() / 10)
    parts = [
        (view, one)
        for view, one in proposals
        if in_class[one.rows[0]] and len(one.rows) >= least and one.separation >= LEAST_SEPARATION
    ]
    return sorted(parts, key=lambda part: -len(part[1].rows))[:LARGEST_TRIED]


def _promise(proposal: Proposal, neighbourhood: Neighbourhood) -> float:
    in_class = neighbourhood.labels == neighbourhood.labels[proposal.rows[0]]
    lost = 1 - neighbourhood.agreement[proposal.rows].mean() / max(neighbourhood.agreement[in_class].mean(), 1e-9)
    return max(lost, 0.15) * min(len(proposal.rows), 400) ** 0.5 * np.log(proposal.separation / 3)


def _judge(members: Membership, neighbourhood: Neighbourhood) -> float:
    """The least of the group's separation, its disagreement and that one's z-score, each over its threshold."""
    rows, other_carriers, agreement = members.rows, members.other_carriers, neighbourhood.agreement
    # Label noise moves some pictures of one kind to another class, but most of that kind keep their true label.
    if len(other_carriers) > 2 * len(rows) and agreement[other_carriers].mean() > DISAGREEING * agreement.mean():
        return 0.0
    varied = neighbourhood.spread(rows) >= VARIED
    if len(rows) < FEW_ROWS and not varied:
        return 0.0
    disagreement, least = neighbourhood.disagreement(rows, members.separation), LEAST_DISAGREEMENT
    # An odd style, or a flaw such as a frame, disagrees once its signature is projected out. But its rows are alike, or
    # it occurs in other classes too. Such a group must disagree with its signature left in, or very strongly without.
    if (not varied or len(other_carriers) > len(rows) / 4) and disagreement.share < DOUBTFUL_DISAGREEMENT:
        disagreement, least = (
            neighbourhood.disagreement(rows, 0),
            NARROW_DISAGREEMENT if len(rows) >= LARGE else DOUBTFUL_DISAGREEMENT,
        )
    needed = np.interp(members.separation, SEPARATIONS, NEEDED_Z)
    return max(0.0, min(members.separation / LEAST_SEPARATION, disagreement.share / least, disagreement.z / needed))
