"""Find groups of rows that share one shift of their features, and whose nearest neighbours have other labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from eigentell.core import progress
from eigentell.datasets.shifts.membership import Membership, refine, wider_seed
from eigentell.datasets.shifts.neighbours import VARIED, Neighbourhood
from eigentell.datasets.shifts.proposals import SMALLEST_GROUP, Proposal, propose
from eigentell.datasets.shifts.ridge import Ridge

LEAST_SEPARATION = 5.5
LEAST_DISAGREEMENT, NARROW_DISAGREEMENT, DOUBTFUL_DISAGREEMENT = 0.45, 0.48, 0.76
MANY_ROWS = 50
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
class ShiftSearch:
    most_failures: int = 12  # groups are tested in order of promise, until this many have come to nothing
    most_confirmed: int = 8  # groups that look like their label and are put to `confirm`

    def run(
        self,
        views: Mapping[str, np.ndarray],
        appearance: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
        seeds: Mapping[str, np.ndarray] | None = None,
        confirm: Callable[[np.ndarray], float] | None = None,
    ) -> Shifts:
        """The views are overwritten. `seeds` ranks the rows for a view, in place of their label disagreement.

        `confirm` scores a group that does look like its label, from other evidence.
        """
        neighbourhood = Neighbourhood(appearance, labels, rng)
        suspicion = neighbourhood.row_disagreement()
        ridges, proposals = [], []
        with progress.stage("Searching for shared patterns", len(views)) as advance:
            for view, features in views.items():
                ridges.append(ridge := Ridge(features))
                for label in np.flatnonzero(np.bincount(labels) >= 2 * SMALLEST_GROUP):
                    sides = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
                    ranking = (seeds or {}).get(view, suspicion)
                    proposals += [(view, one) for one in propose(ridge, *sides, ranking, rng)]
                advance()
        proposals = _distinct(proposals, labels)
        suspects = [
            (view, one)
            for view, one in proposals
            if neighbourhood.may_disagree(one.rows, one.separation, WORTH_REFINING)
        ]
        groups: list[Shifted] = []
        taken, top, untested = np.zeros(len(labels), bool), 0.0, 0

        def try_each(chosen: list[tuple[str, Proposal]], judge: Callable[[Membership], float], disagrees: bool) -> None:
            nonlocal top, untested
            failures, tried = 0, np.zeros(len(labels), bool)
            for view, proposal in chosen:
                if taken[proposal.rows].mean() > 0.3 or tried[proposal.rows].mean() > 0.8:
                    continue
                tried[proposal.rows] = True
                if failures == self.most_failures:
                    untested += 1
                    continue
                members, score = _best_form(ridges, proposal.rows, labels == labels[proposal.rows[0]], judge)
                score *= members is not None and taken[members.rows].mean() < 0.5
                top, failures = max(top, score), failures + (score < 1)
                if members and score >= 1:
                    groups[:] = [one for one in groups if np.isin(one.members.rows, members.rows).mean() < 0.8]
                    groups.append(Shifted(members, view, score, disagrees))
                    taken[members.rows] = True

        with progress.stage("Testing the groups"):
            suspects.sort(key=lambda one: -_promise(one[1], neighbourhood))
            try_each(suspects, lambda members: _judge(members, neighbourhood), disagrees=True)
            # Where poison fills half of a class, a part of it disagrees no more than the class does.
            mixed = labels == np.bincount(labels, suspicion).argmax()
            try_each(_largest_parts(proposals, mixed), lambda members: _judge(members, neighbourhood), disagrees=True)
            if confirm is not None:
                varied = [
                    one for one in proposals if neighbourhood.spread(one[1].rows) > 0.4 and not taken[one[1].rows].any()
                ]
                try_each(varied[: self.most_confirmed], lambda members: confirm(members.rows), disagrees=False)
        suspicion /= 2
        for group in groups:
            in_class = labels == labels[group.members.rows[0]]
            suspicion = np.maximum(suspicion, in_class * group.members.scores.clip(0, 1))
        agreement = neighbourhood.agreement / max(neighbourhood.agreement.mean(), 1e-9)
        return Shifts(groups, top, suspicion, agreement, untested)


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
    least = max(MANY_ROWS, in_class.sum() / 10)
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
            NARROW_DISAGREEMENT if len(rows) >= MANY_ROWS else DOUBTFUL_DISAGREEMENT,
        )
    needed = np.interp(members.separation, SEPARATIONS, NEEDED_Z)
    return max(0.0, min(members.separation / LEAST_SEPARATION, disagreement.share / least, disagreement.z / needed))
