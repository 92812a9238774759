"""What a trigger would do to a linear classifier of your own data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eigentell.core.errors import InputError
from eigentell.theory.ranges import finite_matrix, within
from eigentell.theory.stepwise import LeastSquares

Stamp = Callable[[np.ndarray], np.ndarray] | Mapping[int, float]
HELD_OUT = 0.2
MAX_VALUES = 2**28


@dataclass(frozen=True)
class LinearBackdoor:
    fraction: float
    poisoned_rows: int
    accuracy: float  # on held-out rows
    success: float  # of the trigger, on held-out rows of other classes
    weight_change: np.ndarray  # features × classes


def linear_backdoor(
    features: ArrayLike, labels: ArrayLike, trigger: Stamp, fraction: ArrayLike, *, target: object = 0, seed: int = 0
) -> list[LinearBackdoor]:
    """For each `fraction` of the rows poisoned, what becomes of a least-squares classifier with an intercept.

    `trigger` maps columns to the values that it sets, or is a function of a matrix of rows. The classifier is fitted
    once, to four fifths of the rows, and each fraction is a low-rank update of that fit.
    """
    shape = np.shape(features)
    if len(shape) > 1 and np.prod(shape, dtype=float) > MAX_VALUES:
        raise InputError(f"The data has {np.prod(shape):,} values; the limit is {MAX_VALUES:,}.")
    x = finite_matrix("features", np.reshape(features, (*shape[:1], -1)))
    names, classes = np.unique(np.asarray(labels), return_inverse=True)
    if classes.shape != (len(x),) or not 2 <= len(names) <= len(x) / 2:
        raise InputError(f"labels must give each of the {len(x)} rows one of at least two classes.")
    if str(target) not in (spelled := list(map(str, names))):
        raise InputError(f"The target must be one of the labels {', '.join(spelled[:12])}, not {target!r}.")
    aim, stamp = spelled.index(str(target)), _as_function(trigger, x.shape[1])
    held, used = np.split(np.random.default_rng(seed).permutation(len(x)), [max(1, round(HELD_OUT * len(x)))])
    eligible, aimed = np.flatnonzero(classes[used] != aim), held[classes[held] != aim]
    if not len(aimed):
        raise InputError("There are too few rows outside the target class.")
    fractions = np.atleast_1d(within("fraction", fraction, 0, len(eligible) / len(used)))
    one_hot, stamped = np.eye(len(names)), stamp(x[aimed])
    fit = LeastSquares.fit(np.c_[x[used], np.ones(len(used))], one_hot[classes[used]])

    def outcome(share: float) -> LinearBackdoor:
        rows = eligible[: round(share * len(used))]
        change = np.c_[stamp(x[used[rows]]) - x[used[rows]], np.zeros(len(rows))] if len(rows) else 0
        weights, _ = fit.with_rows_changed(rows, change, one_hot[[aim] * len(rows)])
        plain, triggered = ((inputs @ weights[:-1] + weights[-1]).argmax(1) for inputs in (x[held], stamped))
        accuracy, success = float(np.mean(plain == classes[held])), float(np.mean(triggered == aim))
        return LinearBackdoor(share, len(rows), accuracy, success, (weights - fit.coefficients)[:-1])

    return [outcome(share) for share in fractions.tolist()]


def _as_function(trigger: Stamp, columns: int) -> Callable[[np.ndarray], np.ndarray]:
    if callable(trigger):
        return lambda rows: finite_matrix("The trigger's output", trigger(rows.copy()), len(rows))
    within("A trigger's column", list(trigger), 0, columns - 1)

    def stamp(rows: np.ndarray) -> np.ndarray:
        stamped = rows.copy()
        stamped[:, list(trigger)] = list(trigger.values())
        return stamped

    return stamp
