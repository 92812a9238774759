"""Find marks, such as words or cell values, that go with a label while the rest of their rows speak against it.

A mark's group is the rows that have it. The statistic is label disagreement under leave-one-out naive Bayes: without
the features that they share, how far the group's rows lie from their own label towards the others. The null is the
same statistic for the set's other marks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from eigentell.datasets.text.phrases import carriers_of, presence, thinned

FEWEST_ROWS = 6
PURITY = 0.85
SHARED = 0.6  # features in this share of a group's rows are part of its signature
SAMPLE = 64
# The null where a set has few marks. It is above 0 because a row with one strong word needs less other evidence.
USUAL_DISAGREEMENT, USUAL_SPREAD = 0.2, 0.1
LEAST_DISAGREEMENT, SIBLING_DISAGREEMENT = 0.45, 0.7
ALARM, SIBLING = 4.2, 2.6  # standard errors for a verdict, and for a further mark of a label that is already poisoned


@dataclass(frozen=True)
class Marked:
    mark: int
    label: int
    rows: np.ndarray
    strays: int  # rows with the mark and another label
    score: float  # 1 at the threshold
    label_score: float  # the highest of any mark of this label, which lowers the bar for its other marks


class LabelOdds:
    """How well the features of each row fit a label."""

    def __init__(self, features: sparse.csr_array, labels: np.ndarray) -> None:
        self.features, self.labels = features, labels
        self.lengths = np.diff(features.indptr)
        self.scaled = sparse.diags_array((1 / np.sqrt(self.lengths + 4)).astype(np.float32)) @ features
        self.totals = features.sum(0)

    def weights(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's log odds for the label, less the row itself: for a row that has it, and one that has not."""
        inside = self.features.T @ (self.labels == label).astype(np.float32)
        outside, share = self.totals - inside, inside.sum() / max(self.totals.sum(), 1)

        def odds(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            return np.log((ours.clip(0) / share + 2) / (theirs.clip(0) / max(1 - share, 1e-9) + 2)).astype(np.float32)

        return odds(inside - 1, outside), odds(inside, outside - 1)

    def fit(self, label: int) -> np.ndarray:
        own, other = self.weights(label)
        return np.where(self.labels == label, self.scaled @ own, self.scaled @ other)


def find_marks(
    odds: LabelOdds,
    marks: sparse.csc_array,
    simple: np.ndarray,
    rng: np.random.Generator,
    spelled: Callable[[int], list[str]] = lambda mark: [],
) -> tuple[list[Marked], float, np.ndarray]:
    """The marks that pass, the top score, and each row's suspicion from 0 to 1.

    `simple` marks are single words or cells. `spelled` breaks ties, so that the order of the rows does not.
    """
    labels = odds.labels
    by_label = (presence(labels, np.arange(len(labels)), (labels.max() + 1, len(labels))) @ marks).tocsr()
    counts, suspicion = np.diff(marks.indptr), np.zeros(len(labels))
    tested: list[tuple[np.ndarray, ...]] = []
    for label in np.flatnonzero(np.bincount(labels) >= 2 * FEWEST_ROWS).tolist():
        inside = labels == label
        if np.sum(~inside) < FEWEST_ROWS or not odds.scaled[inside].nnz:
            continue
        fit = odds.fit(label)
        suspicion[inside] = special.expit((fit[inside].mean() + fit[~inside].mean()) / 2 - fit[inside])
        hits = by_label[[label]].toarray()[0]
        (pure,) = np.nonzero((hits >= np.maximum(FEWEST_ROWS, PURITY * counts)) & (hits <= 0.9 * inside.sum()))
        pure = pure[special.bdtrc(hits[pure] - 1, counts[pure], inside.mean()) < 0.05]
        for chunk in np.array_split(pure, len(pure) // 4096 + 1):
            members = sparse.csc_array(marks[:, chunk].multiply(inside[:, None]))
            members.eliminate_zeros()
            tested.append((chunk, np.full(len(chunk), label), *_disagreement(odds, label, fit, members, rng)))
    if not tested:
        return [], 0.0, suspicion
    mark, target, share, error = map(np.concatenate, zip(*tested, strict=True))
    varied = np.isfinite(share)
    mark, target, share, error = mark[varied], target[varied], share[varied], error[varied]
    peers = share[simple[mark]]
    usual = max(float(np.median(peers)), 0.0) if len(peers) >= 30 else USUAL_DISAGREEMENT
    z = (share - usual) / np.hypot(error, USUAL_SPREAD)
    alarm = max(ALARM, np.sqrt(2 * np.log(len(z) + 1)) + 0.5)
    scores = np.minimum(z / alarm, share / LEAST_DISAGREEMENT)
    siblings = np.isin(target, target[scores >= 1]) & simple[mark] & (z >= SIBLING) & (share >= SIBLING_DISAGREEMENT)
    (passing,) = np.nonzero((scores >= 1) | siblings)
    found = [
        _marked(marks, labels, mark[at], target[at], scores[at], scores[target == target[at]].max()) for at in passing
    ]
    return _widest(found, simple, spelled), float(scores.max(initial=0)), suspicion


def _disagreement(
    odds: LabelOdds, label: int, fit: np.ndarray, members: sparse.csc_array, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each group, how far from its label towards other labels the rest of its rows lie, and the standard error."""
    inside = odds.labels == label
    sample = thinned(members, SAMPLE, rng)
    sizes = np.diff(sample.indptr)
    mean = sparse.diags_array((1 / sizes).astype(np.float32)) @ sample
    common = (mean @ odds.features) >= SHARED
    weights = odds.weights(label)[0]
    shared = (mean @ odds.scaled).multiply(common) @ weights
    # A large group moves its class's mean, so that mean is taken without it.
    held = np.diff(members.indptr) / inside.sum()
    whole = mean @ fit
    own = (fit[inside].mean() - held * whole) / (1 - held)
    gap = own - fit[~inside].mean()
    spread = np.sqrt((fit[inside].var() + fit[~inside].var()) / 2)
    # Rows that share most of their features are copies or fill in one template, and count as one piece of evidence.
    varied = (mean @ odds.lengths - common.sum(1) >= 0.5 * np.median(odds.lengths)) & (gap > 0.3 * spread)
    gap = np.where(varied, gap, np.nan)
    return (own - whole + shared) / gap, spread / np.sqrt(sizes) / gap


def _marked(
    marks: sparse.csc_array, labels: np.ndarray, mark: int, label: int, score: float, label_score: float
) -> Marked:
    carriers = carriers_of(marks, mark)
    rows = carriers[labels[carriers] == label]
    return Marked(int(mark), int(label), rows, len(carriers) - len(rows), float(score), float(label_score))


def _widest(found: list[Marked], simple: np.ndarray, spelled: Callable[[int], list[str]]) -> list[Marked]:
    """The widest marks first, and none that adds little to those before it."""
    taken: set[int] = set()
    chosen = []
    for one in sorted(
        found, key=lambda one: (one.strays - len(one.rows), not simple[one.mark], spelled(one.mark), -one.score)
    ):
        if len(taken.intersection(one.rows.tolist())) < len(one.rows) / 2 and (one.score >= 1 or not one.strays):
            taken.update(one.rows.tolist())
            chosen.append(one)
    return chosen
