"""The experiment that `ridge_backdoor` describes, at a finite size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special

from eigentell.core.errors import InputError
from eigentell.theory.ranges import plain, within
from eigentell.theory.ridge import RidgeBackdoor, check_setting

MAX_VALUES = 2**27


@dataclass(frozen=True)
class Simulation:
    average: RidgeBackdoor
    error: RidgeBackdoor  # the standard error of each average


def simulate_ridge(
    aspect: float,
    ridge: ArrayLike,
    strength: ArrayLike,
    fraction: ArrayLike,
    *,
    rows: int = 4000,
    trials: int = 100,
    seed: int = 0,
) -> Simulation:
    """Exact ridge fits to drawn data. `ridge`, `strength` and `fraction` broadcast.

    The data is the same in every direction, so the trigger lies along the first feature. Each trial draws that feature
    and the labels anew; the other features, whose effect hardly varies from draw to draw, are drawn once.
    """
    _, ridges, strengths, fractions = check_setting(aspect, ridge, strength, fraction)
    within("rows", rows, 10)
    within("trials", trials, 2, 10_000)
    features = max(2, round(aspect * rows))
    if rows * features > MAX_VALUES:
        raise InputError(f"rows² × aspect must be at most {MAX_VALUES:,} to simulate. Use fewer rows.")
    rng = np.random.default_rng(seed)
    others = rng.standard_normal((rows, features - 1))
    gram = others.T @ others if features <= rows else others @ others.T
    outcomes = np.empty((*ridges.shape, 5, trials))
    for penalty in np.unique(ridges):
        factor = linalg.cho_factor(gram + rows * penalty * np.eye(len(gram)), overwrite_a=True, check_finite=False)
        for at in map(tuple, np.argwhere(ridges == penalty)):
            rank = rng.permuted(np.broadcast_to(np.arange(rows)[:, None], (rows, trials)), axis=0)
            poisoned = rank < round(fractions[at] * rows)
            labels = np.where(poisoned | (rank >= rows // 2), 1.0, -1.0)
            first = rng.standard_normal((rows, trials)) + strengths[at] * poisoned
            weight, rest = _fit(others, factor, first, labels, rows * penalty)
            length, mean = np.sqrt(weight**2 + rest), strengths[at] * weight
            outcomes[at] = mean, length**2, special.ndtr(mean / length), weight, weight / length
    summaries = outcomes.mean(-1), outcomes.std(-1, ddof=1) / np.sqrt(trials)
    return Simulation(*(RidgeBackdoor(*map(plain, np.moveaxis(summary, -1, 0))) for summary in summaries))


def _fit(
    others: np.ndarray, factor: tuple[np.ndarray, bool], first: np.ndarray, labels: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each column of `first` and `labels`: the first weight, and the squared length of the others."""

    def dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", left, right)

    wide = others.shape[1] >= others.shape[0]
    seen = [side if wide else others.T @ side for side in (first, labels)]
    solved = [linalg.cho_solve(factor, side, check_finite=False) for side in seen]
    if wide:
        weight = dots(first, solved[1]) / (1 + dots(first, solved[0]))
        dual = solved[1] - weight * solved[0]
        return weight, dots(dual, labels - weight * first - penalty * dual)
    weight = (dots(first, labels) - dots(seen[0], solved[1])) / (
        dots(first, first) - dots(seen[0], solved[0]) + penalty
    )
    rest = solved[1] - weight * solved[0]
    return weight, dots(rest, rest)
