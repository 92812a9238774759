"""Find groups of rows that share one shift of their features, and that do not look like their label."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from eigentell.core import progress
from eigentell.datasets.membership import Membership, settle, wider_seed
from eigentell.datasets.neighbours import VARIED, Neighbourhood
from eigentell.datasets.proposals import SMALLEST_GROUP, Proposal, propose
from eigentell.datasets.ridge import Ridge

LEAST_SEPARATION = 5.5
LEAST_FOREIGNNESS, NARROW_FOREIGNNESS, DOUBTFUL_FOREIGNNESS = 0.45, 0.48, 0.76
MANY_ROWS = 50
WORTH_SETTLING = 0.3  # of foreignness
# The further a group stands apart, the fewer such groups there are to look foreign by chance.
SEPARATIONS, NEEDED_Z = (6, 12, 25), (3.6, 2.4, 2.0)
FEW_ROWS = 16  # a few rows that are alike are copies of one mislabelled picture
DISSENTING = 0.65  # of the usual agreement with neighbours
WIDENINGS, WORTH_WIDENING = 3, 0.5
MOST_FAILURES = 12
MOST_CONFIRMED = 8
LARGEST_TRIED = 2


@dataclass(frozen=True)
class Shifted:
    members: Membership
    view: str
    score: float  # 1 at the threshold
    foreign: bool


@dataclass(frozen=True)
class ShiftSearch:
    groups: list[Shifted]
    score: float
    doubt: np.ndarray
    agreement: np.ndarray  # of each row with its neighbours, as a share of the usual


def find_shifts(
    views: Mapping[str, np.ndarray],
    appearance: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    seeds: Mapping[str, np.ndarray] | None = None,
    confirm: Callable[[np.ndarray], float] | None = None,
) -> ShiftSearch:
    """The views are used up. `seeds` ranks the rows for a view in place of their dissent.

    `confirm` scores a group that does look like its label, from other evidence.
    """
    neighbourhood = Neighbourhood(appearance, labels, rng)
    doubt = neighbourhood.dissent()
    ridges, proposals = [], []
    with progress.stage("Searching for shared patterns", len(views)) as advance:
        for view, features in views.items():
            ridges.append(ridge := Ridge(features))
            for label in np.flatnonzero(np.bincount(labels) >= 2 * SMALLEST_GROUP):
                sides = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
                proposals += [(view, one) for one in propose(ridge, *sides, (seeds or {}).get(view, doubt), rng)]
            advance()
    proposals = _distinct(proposals, labels)
    foreign = [neighbourhood.may_be_foreign(one.rows, one.separation, WORTH_SETTLING) for _, one in proposals]
    groups: list[Shifted] = []
    taken, top = np.zeros(len(labels), bool), 0.0

    def try_each(chosen: list[tuple[str, Proposal]], judge: Callable[[Membership], float], foreign: bool) -> None:
        nonlocal top
        failures, tried = 0, np.zeros(len(labels), bool)
        for view, proposal in chosen:
            if taken[proposal.rows].mean() > 0.3 or tried[proposal.rows].mean() > 0.8 or failures == MOST_FAILURES:
                continue
            tried[proposal.rows] = True
            members, score = _best_form(ridges, proposal.rows, labels == labels[proposal.rows[0]], judge)
            score *= members is not None and taken[members.rows].mean() < 0.5
            top, failures = max(top, score), failures + (score < 1)
            if members and score >= 1:
                groups[:] = [one for one in groups if np.isin(one.members.rows, members.rows).mean() < 0.8]
                groups.append(Shifted(members, view, score, foreign))
                taken[members.rows] = True

    with progress.stage("Testing the groups"):
        suspects = [one for one, passes in zip(proposals, foreign, strict=True) if passes]
        suspects.sort(key=lambda one: -_promise(one[1], neighbourhood))
        try_each(suspects, lambda members: _judge(members, neighbourhood), foreign=True)
        # Part of a group that fills half of its class looks no more foreign than the class, until the rest has joined.
        mixed = labels == np.bincount(labels, doubt).argmax()
        try_each(_largest_parts(proposals, mixed), lambda members: _judge(members, neighbourhood), foreign=True)
        if confirm is not None:
            varied = [
                one for one in proposals if neighbourhood.spread(one[1].rows) > 0.4 and not taken[one[1].rows].any()
            ]
            try_each(varied[:MOST_CONFIRMED], lambda members: confirm(members.rows), foreign=False)
    doubt /= 2
    for group in groups:
        in_class = labels == labels[group.members.rows[0]]
        doubt = np.maximum(doubt, in_class * group.members.scores.clip(0, 1))
    return ShiftSearch(groups, top, doubt, neighbourhood.agreement / max(neighbourhood.agreement.mean(), 1e-9))


def _best_form(
    ridges: list[Ridge], rows: np.ndarray, in_class: np.ndarray, judge: Callable[[Membership], float]
) -> tuple[Membership | None, float]:
    """The group with its score, widened for as long as that leaves it about as suspicious."""
    members = settle(ridges, rows, in_class)
    score = judge(members) if members else 0.0
    for _ in range(WIDENINGS):
        if not members or score < WORTH_WIDENING or (seed := wider_seed(members, in_class)) is None:
            break
        rival = settle(ridges, seed, in_class)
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
    """The weakest of a group's qualities, each as a share of what a verdict takes."""
    rows, echoes, agreement = members.rows, members.echoes, neighbourhood.agreement
    # Label noise puts pictures of one class in another, but leaves far more of them at home.
    if len(echoes) > 2 * len(rows) and agreement[echoes].mean() > DISSENTING * agreement.mean():
        return 0.0
    varied = neighbourhood.spread(rows) >= VARIED
    if len(rows) < FEW_ROWS and not varied:
        return 0.0
    foreignness, least = neighbourhood.foreignness(rows, members.separation), LEAST_FOREIGNNESS
    # An odd style, or a flaw such as a frame, looks foreign once its signature is hidden. But its rows are alike, or it
    # occurs in other classes too. Such a group must be foreign as it is, or very foreign without the signature.
    if (not varied or len(echoes) > len(rows) / 4) and foreignness.share < DOUBTFUL_FOREIGNNESS:
        foreignness, least = (
            neighbourhood.foreignness(rows, 0),
            NARROW_FOREIGNNESS if len(rows) >= MANY_ROWS else DOUBTFUL_FOREIGNNESS,
        )
    needed = np.interp(members.separation, SEPARATIONS, NEEDED_Z)
    return max(0.0, min(members.separation / LEAST_SEPARATION, foreignness.share / least, foreignness.z / needed))
