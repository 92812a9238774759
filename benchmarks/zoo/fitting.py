"""Fit a score to a table of signals: one row for each, with its model, its null's name, its features and the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas
from scipy.optimize import minimize
from scipy.special import expit

from eigentell.core.calibration import Null
from eigentell.vision.calibration import Fit, FittedScore

WEIGHT_PENALTY, OFFSET_PENALTY, SCARCITY_PENALTY = 0.3, 0.1, 3.0
POOLED = 0.5  # of each search's variance is the route's, so that a search that is quiet by chance is not too keen


@dataclass(frozen=True)
class Route:
    features: list[str]
    backdoors: str = "poisoned"  # a query for the poisoned models that its weights are fitted on
    widening: float = 1  # of its nulls, to give it a smaller share of the false alarms
    fitted_on: str | None = None  # another route, whose signals its weights are fitted on


def counted(table: pandas.DataFrame) -> pandas.DataFrame:
    """Any signal can accuse a clean model, and only one with the right target can catch a poisoned one."""
    return table[~table.poisoned | table.right_target]


def fit_weights(table: pandas.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Multiple-instance logistic regression, with an offset for each search. A model's odds are its signals' sum.

    The result has the features' weights for ten classes, and then for two.
    """
    rows = counted(table)
    centred = (rows[names] - table[~table.poisoned].groupby("name")[names].mean().loc[rows.name].to_numpy()).to_numpy()
    searches, scarcity = pandas.get_dummies(rows.name).to_numpy(), rows[["scarcity"]].to_numpy()
    inputs = np.column_stack([centred, scarcity * centred, searches, scarcity, np.ones(len(rows))])
    penalties = np.repeat(
        [WEIGHT_PENALTY, SCARCITY_PENALTY, OFFSET_PENALTY, 0], [len(names), len(names), searches.shape[1] + 1, 1]
    )
    bags = pandas.factorize(rows.model)[0]
    poisoned = rows.groupby(bags).poisoned.first().to_numpy()

    def loss(weights):
        odds = inputs @ weights
        np.logaddexp.at(total := np.full(len(poisoned), -np.inf), bags, odds)
        slope = ((expit(total) - poisoned)[bags] * np.exp(odds - total[bags])) @ inputs + penalties * weights
        return np.logaddexp(0, np.where(poisoned, -total, total)).sum() + penalties @ weights**2 / 2, slope

    fitted = minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
    return fitted[: 2 * len(names)].reshape(2, -1).cumsum(0)


def fit_nulls(clean: pandas.DataFrame, values: np.ndarray, widening: float) -> list[dict[str, Null]]:
    """Of each search's highest value in a clean model, for ten classes and for two.

    Means and deviations are linear in the scarcity of classes, with slopes that are shrunk towards a common one.
    """
    peaks = clean.assign(value=values).groupby(["name", "model"])[["value", "scarcity"]].max()
    names = peaks.index.get_level_values("name")
    centred = peaks - peaks.groupby("name").transform("mean")
    moments = centred.mul(centred.scarcity, axis=0).groupby("name").sum()
    slopes = (moments.value + moments.value.sum() / (moments.scarcity.sum() + 1)) / (moments.scarcity + 1)
    errors = centred.value - centred.scarcity * names.map(slopes)
    means = (peaks.value - peaks.scarcity * names.map(slopes)).groupby("name").mean()
    deviations = ((1 - POOLED) * (errors**2).groupby("name").mean() + POOLED * (errors**2).mean()) ** 0.5
    sizes = errors.abs() / names.map(deviations)
    growth = sizes.cov(peaks.scarcity) / (peaks.scarcity.var() + 0.02) / sizes.mean()
    # A route with more searches has more chances, so each is scaled by its own highest score in clean models.
    highest = (errors / names.map(deviations) / (1 + growth * peaks.scarcity)).groupby("model").max()
    ends = []
    for scarcity in 0, 1:
        spreads = deviations * (1 + growth * scarcity)
        centres, spreads = means + scarcity * slopes + highest.mean() * spreads, widening * highest.std() * spreads
        ends.append(
            {name: Null(mean=round(centres[name], 3), deviation=round(spreads[name], 3)) for name in means.index}
        )
    return ends


def fit(table: pandas.DataFrame, routes: Mapping[str, Route]) -> FittedScore:
    """With no thresholds yet."""
    ends = [Fit(weights={}, nulls={}) for _ in range(2)]
    for name, route in routes.items():
        rows = table[table.route == (route.fitted_on or name)].query(f"not poisoned or ({route.backdoors})")
        clean = table[(table.route == name) & ~table.poisoned]
        weights = fit_weights(rows, route.features).round(3) if len(route.features) > 1 else np.ones((2, 1))
        ten, two = weights @ clean[route.features].to_numpy().T
        nulls = fit_nulls(clean, ten + clean.scarcity.to_numpy() * (two - ten), route.widening)
        for end, own_weights, own_nulls in zip(ends, weights, nulls, strict=True):
            end.weights[name] = dict(zip(route.features, own_weights.tolist(), strict=True))
            end.nulls.update(own_nulls)
    return FittedScore(ten_classes=ends[0], two_classes=ends[1], threshold=0, confirming=0, echo=0)


def scores_of(table: pandas.DataFrame, fitted: FittedScore) -> pandas.Series:
    """By the scan's own arithmetic."""
    scores = []
    for classes, part in table.groupby("classes"):
        scoring = fitted.for_classes(classes)
        for route, rows in part.groupby("route"):
            scores += [scoring.score(name, values) for name, values in scoring.value(route, rows).groupby(rows.name)]
    return pandas.concat(scores)


def held_out_scores(table: pandas.DataFrame, routes: Mapping[str, Route], folds: pandas.Series) -> pandas.Series:
    """Each signal's score, by a fit that left out its model's fold. A search that only that fold ran has none."""
    scores = []
    for fold in folds.unique():
        fitted = fit(table[folds != fold], routes)
        scores.append(scores_of(table[(folds == fold) & table.name.isin(fitted.ten_classes.nulls)], fitted))
    return pandas.concat(scores)
