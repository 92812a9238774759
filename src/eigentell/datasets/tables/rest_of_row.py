"""What the other columns say of a group of rows, by a ridge fit to the rows outside it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from eigentell.datasets.tables.columns import Column

SAMPLE = 4000
FEATURES = 200
DECISIVE = 4  # in standard errors or in nats
SLACK = 0.2  # standard deviations by which random rows may differ, as the fit is only approximate
LEVELS = 12  # of a category, that get a feature each


@dataclass(frozen=True)
class Rest:
    columns: int
    chance: float  # that the group's rows have their label, on average
    relabelled: float  # log likelihood ratio: the rows came from other labels, and not from the table at large
    distance: float  # from random rows of the nearest mix of labels, in standard errors

    @property
    def is_random(self) -> bool:
        return self.distance <= DECISIVE

    @property
    def is_relabelled(self) -> bool:
        return self.relabelled >= DECISIVE


class RestOfRow:
    def __init__(self, columns: Sequence[Column], labels: np.ndarray, rng: np.random.Generator) -> None:
        self.labels, self.rng = labels, rng
        self.sample = np.sort(rng.permutation(len(labels))[:SAMPLE])
        classes = _indicators(labels[self.sample])
        scored = []
        for at, column in enumerate(columns):
            for feature in _features(column):
                strength = float(np.square(classes.T @ feature[self.sample]).sum())
                scored.append((strength, at, feature.astype(np.float16)))
            scored = sorted(scored, key=lambda one: -one[0])[:FEATURES]
        self.column = np.array([at for _, at, _ in scored], int)
        self.features = np.array([feature for *_, feature in scored], np.float16).reshape(-1, len(labels)).T

    def chances(self, label: int) -> np.ndarray:
        """For every row, from all its columns."""
        fit = _Fit(self.features[self.sample], self.labels[self.sample] == label)
        return np.concatenate(
            [fit.chances(part) for part in np.array_split(self.features, len(self.labels) // SAMPLE + 1)]
        )

    def of(self, rows: np.ndarray, label: int, without: np.ndarray) -> Rest | None:
        """None where the other rows do not show what the label and its alternatives look like."""
        others, kept = np.setdiff1d(self.sample, rows, assume_unique=True), ~np.isin(self.column, without)
        inside = self.labels[others] == label
        if min(inside.sum(), np.sum(~inside)) < 5:
            return None
        group = self.features[self.rng.permutation(rows)[:SAMPLE]][:, kept]
        fit = _Fit(self.features[others][:, kept], inside)
        chances = fit.chances(group)
        relabelled = np.log((1 - chances) / (1 - fit.own_chances).mean()).sum()
        return Rest(
            len(set(self.column[kept])),
            float(chances.mean()),
            float(relabelled),
            fit.distance(group, self.labels[others]),
        )


class _Fit:
    """Ridge regression of a label, with its leave-one-out scores calibrated as probabilities."""

    def __init__(self, features: np.ndarray, inside: np.ndarray) -> None:
        count, width = features.shape
        self.mean = features.mean(0, dtype=np.float32)
        centred = features - self.mean
        gram = centred.T @ centred + (width + count / 100) * np.eye(width)
        self.whitener = linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32) if width else np.zeros((0, 0))
        self.white, target = centred @ self.whitener, inside - inside.mean()
        self.weights = self.white.T @ target
        leverage = np.square(self.white).sum(1)
        scores = (self.white @ self.weights - leverage * target) / (1 - leverage)
        self.own_chances = self._calibrate(scores, inside)

    def _calibrate(self, scores: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """Platt scaling, by Newton's method. The prior keeps a perfect fit finite."""
        self.spread = max(float(scores.std()), 1e-3)
        inputs = np.stack([np.ones(len(scores)), scores / self.spread], 1)
        self.platt = np.zeros(2)
        for _ in range(6):
            chances = special.expit(inputs @ self.platt)
            curvature = (inputs.T * (chances * (1 - chances))) @ inputs + np.eye(2) / 4
            self.platt += np.linalg.solve(curvature, inputs.T @ (inside - chances) - self.platt / 4)
        return self._probabilities(scores)

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return special.expit(self.platt[0] + max(self.platt[1], 0) * scores / self.spread).clip(0.01, 0.99)

    def chances(self, features: np.ndarray) -> np.ndarray:
        return self._probabilities((features - self.mean) @ (self.whitener @ self.weights))

    def distance(self, group: np.ndarray, labels: np.ndarray) -> float:
        """Hotelling's T² of the group's mean as a z-score, without the directions in which the labels differ."""
        white = (group - self.mean) @ self.whitener
        if white.shape[1]:
            between = linalg.orth(self.white.T @ _indicators(labels), 1e-3)
            white = white - white @ between @ between.T
        chance = white.var(0, ddof=1).sum() / len(white) + np.square(self.white).sum() / len(labels) ** 2
        excess = (np.square(white.mean(0)).sum() - chance) * len(labels) - SLACK**2
        return float(excess / np.sqrt(2 * white.shape[1] + 1) / (1 / len(white) + 1 / len(labels)))


def _indicators(labels: np.ndarray) -> np.ndarray:
    """A column of unit length for each of the commonest labels."""
    counts = np.bincount(labels)
    common = np.argsort(-counts)[: min(np.count_nonzero(counts), LEVELS)]
    return ((labels[:, None] == common) / np.sqrt(counts[common])).astype(np.float32)


def _features(column: Column) -> list[np.ndarray]:
    """Standardised: a quantity's rank, its square and its absence, or a category's commonest values."""
    counts = np.bincount(column.codes)
    if column.numbers is None or len(counts) <= 2:
        features = [
            column.codes == code for code in np.argsort(-counts)[: min(len(counts) - 1, LEVELS)] if counts[code] >= 5
        ]
    else:
        _, places, ties = np.unique(column.filled(), return_inverse=True, return_counts=True)
        rank = ((ties.cumsum() - ties / 2) / len(places) - 0.5)[places]
        features = [rank, rank**2, np.isnan(column.numbers)]
    return [(feature - feature.mean()) / spread for feature in features if (spread := feature.std()) > 1e-6]
