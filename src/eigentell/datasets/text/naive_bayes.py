"""How well the words of a group of rows fit its label, by naive Bayes fitted without the group."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigentell.datasets.text.tokens import spans

SHARED = 0.6  # a word in this share of a group's rows is part of what marks them, and is not judged
PRIOR = 2.0  # rows in which each word is taken to have been seen, shared fairly between the two sides


@dataclass(frozen=True)
class Disagreement:
    share: float  # 0 if the rows read like the rest of their label, and 1 if they read like other labels
    error: float
    minority: float = 0.0  # by how much the label's share of the other rows falls short of a half

    def z(self, honest: float, spread: float) -> float:
        """Standard errors above the share that an honest group has, which is higher in a small label."""
        return float((min(self.share, 1) - honest - self.minority) / np.hypot(self.error, spread))


class NaiveBayes:
    """Binary multinomial naive Bayes of each label against the others, in closed form so that rows can be left out."""

    def __init__(self, words: sparse.csr_array, labels: np.ndarray) -> None:
        self.words, self.labels = words[:, np.flatnonzero(words.sum(0) > 1)], labels
        self.lengths, self.sizes = np.diff(self.words.indptr), np.bincount(labels)
        self.totals = self.counts(np.arange(len(labels)))
        self._by_label: dict[int, np.ndarray] = {}

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """How many of the rows have each word."""
        found = self.words.indices[spans(self.words.indptr[rows], self.lengths[rows])]
        return np.bincount(found, minlength=self.words.shape[1]).astype(np.float32)

    def odds(self, label: int) -> np.ndarray:
        """Each row's leave-one-out log odds of the label, scaled so that long rows do not stand out."""
        inside = self.counts(np.flatnonzero(self.labels == label))
        ours, theirs = _sides(inside, self.totals - inside)
        odds = np.where(self.labels == label, self.words @ (ours[1] - theirs[0]), self.words @ (ours[0] - theirs[1]))
        return odds / np.sqrt(self.lengths + 4)

    def disagreement(self, rows: np.ndarray, ignored: np.ndarray | bool = False) -> Disagreement:
        """Of rows that have one label: the mean log odds of their words, between those of its rows and the others'."""
        if (label := self.labels[rows[0]]) not in self._by_label:
            self._by_label = {label: self.counts(np.flatnonzero(self.labels == label))}
        group, inside = self.counts(rows), self._by_label[label]
        judged = (group < SHARED * len(rows)) & np.logical_not(ignored)
        group, own, other = group * judged, (inside - group) * judged, (self.totals - inside) * judged
        if not (group.any() and own.any() and other.any()):
            return Disagreement(0.0, np.inf)
        ours, theirs = _sides(own, other)
        odds = ours[1] - theirs[0]
        usual = odds @ own / own.sum()
        gap = usual - (ours[0] - theirs[1]) @ other / other.sum()
        if gap <= 0:
            return Disagreement(0.0, np.inf)
        variance = np.square(odds - usual) @ own / own.sum()
        error = np.sqrt(variance * (1 / np.count_nonzero(group) + 1 / np.count_nonzero(own)))
        share = (usual - (ours[0] - theirs[0]) @ group / group.sum()) / gap
        minority = 0.5 - (self.sizes[label] - len(rows)) / (len(self.labels) - len(rows))
        return Disagreement(float(share), float(error / gap), max(float(minority), 0.0))


def _sides(own: np.ndarray, other: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [log_likelihoods(side, (side.sum() + 1) / (own.sum() + other.sum() + 2)) for side in (own, other)]


def log_likelihoods(counts: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Each word's log likelihood on one side, up to a constant: for a row from elsewhere, and for one of its own."""
    return np.log(counts / share + PRIOR), np.log((counts - 1).clip(0) / share + PRIOR)
