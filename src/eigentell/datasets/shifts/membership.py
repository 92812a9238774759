"""Refine which rows belong to a group, by leave-one-out ridge scores on all the rows and all views of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigentell.datasets.shifts.proposals import SMALLEST_GROUP
from eigentell.datasets.shifts.ridge import Ridge

ROUNDS = 5
LOWEST_CUT, SURE = 0.15, 0.62
BULK = 3.5  # the cut stays this many standard deviations above the class, so that a group cannot absorb the class


@dataclass(frozen=True)
class Membership:
    rows: np.ndarray
    scores: np.ndarray  # of every row: about 1 with the signature and 0 without
    by_view: np.ndarray  # rows × views
    separation: float  # the group's lead, in standard deviations of the other rows' scores
    other_carriers: np.ndarray  # rows of other classes that have the signature too

    @classmethod
    def exactly(cls, rows: np.ndarray, count: int, separation: float) -> "Membership":
        """A group whose rows are already known."""
        scores = np.zeros(count)
        scores[rows] = 1
        return cls(rows, scores, scores[:, None], separation, rows[:0])


def wider_seed(members: Membership, in_class: np.ndarray) -> np.ndarray | None:
    """The group with the rows of its class that outscore other classes in one view, if those are enough to matter."""
    beyond = in_class[:, None] & (members.by_view > np.quantile(members.by_view[~in_class], 0.999, axis=0))
    wider = np.union1d(members.rows, np.flatnonzero(beyond[:, beyond.sum(0).argmax()]))
    return wider if len(wider) > 1.01 * len(members.rows) + 0.005 * in_class.sum() else None


def refine(ridges: Sequence[Ridge], rows: np.ndarray, in_class: np.ndarray) -> Membership | None:
    """Refit and regroup in turn. None if too few rows are left."""
    for _ in range(ROUNDS):
        by_view = np.stack([ridge.left_out_scores(rows) for ridge in ridges], 1)
        scores = _combine(by_view, rows)
        cut = choose_cut(scores, in_class)
        previous, rows = rows, np.flatnonzero(in_class & (scores > max(cut, SURE)))
        if len(rows) < SMALLEST_GROUP:
            return None
        if len(np.setxor1d(rows, previous)) <= len(rows) // 500:
            break
    # Rows below the sure ones are let in without a refit, which a natural subgroup among them would lead astray.
    tail = 1 - np.quantile(scores[rows], 0.1)
    if len(wider := np.flatnonzero(in_class & (scores > max(cut, min(SURE, 1 - 3.5 * tail))))) <= 1.25 * len(rows):
        rows = wider
    low, high = np.quantile(np.delete(scores, rows), [0.16, 0.84]) if len(rows) < len(scores) else (0, 1)
    other_carriers = np.flatnonzero(~in_class & (scores > np.quantile(scores[rows], 0.25)))
    return Membership(rows, scores, by_view, float(2 / max(high - low, 1e-3)), other_carriers)


def choose_cut(scores: np.ndarray, in_class: np.ndarray) -> float:
    """The cut with the fewest expected errors. Other classes show how many rows would pass it by nature."""
    others = np.sort(scores[~in_class])
    if np.sum(others > 0.75) > max(int(np.sum((others > 0.3) & (others < 0.6))), 2):  # they carry the signature too
        return 0.5
    own = np.sort(scores[in_class])
    low, middle = np.quantile(own[own < 0.5], [0.16, 0.5]) if own[0] < 0.5 else (0, 0)
    cuts = np.linspace(np.clip(middle + BULK * (middle - low), LOWEST_CUT, 0.6), 0.95, 81)
    passed = len(own) - np.searchsorted(own, cuts, "right")
    natural = (1 - np.searchsorted(others, cuts, "right") / len(others)) * np.sum(own < 0.5)
    # The class's own clean rows may have a longer tail than other classes', so the cut avoids dense scores.
    crowding = np.searchsorted(own, cuts + 0.05) - np.searchsorted(own, cuts - 0.05)
    gain = passed - 2 * natural - crowding
    return float(np.median(cuts[gain >= gain.max() - 1e-9]))


def _combine(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """One score from a column for each view, weighted by how well each tells the group from the rest."""
    rest = np.delete(scores, rows, axis=0)
    centre = np.median(rest[:: max(1, len(rest) // 4096)], axis=0)
    lead = np.median(scores[rows], axis=0) - centre
    (useful,) = np.nonzero(lead > 0)
    if not len(useful):
        return np.zeros(len(scores))
    scaled = (scores[:, useful] - centre[useful]) / lead[useful]
    errors = np.delete(scaled, rows, axis=0).var(0) + 0.25 * scaled[rows].var(0) + 1e-4
    weights = errors**-1.5
    combined = scaled @ (weights / weights.sum())
    level = np.median(combined[rows])
    return combined / level if level > 0 else np.zeros(len(scores))
