"""Fit the score for fine-tuned models on the calibration part: python -m benchmarks.zoo.calibrate_twin DATA ZOO

With --refit, it reads the committed table of margins, and needs no zoo.
"""

import json
from pathlib import Path

import numpy as np
import pandas
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from benchmarks.zoo.detection_tables import share
from benchmarks.zoo.models import ZooModel, load_zoo
from benchmarks.zoo.running import RESULTS, outcomes, print_table, save_table, zoo_parser
from eigentell.core.calibration import Null
from eigentell.io.models.model import as_model
from eigentell.io.outputs import write_files
from eigentell.vision import calibration
from eigentell.vision.calibration import TwinScore
from eigentell.vision.case import Request
from eigentell.vision.contrast import find_candidates
from eigentell.vision.plan import TWIN_PLANS
from eigentell.vision.scan import open_scan
from eigentell.vision.verifying import verify

TABLE = "twin_margins.csv"
# Most of the zoo's backdoors answer to a random probe. The second route is for those that only a search can wake.
ROUTES = {
    "probe": ["probe", "probe in twin", "trigger", "trigger in twin"],
    "search": ["trigger", "trigger in twin", "half"],
}
WEIGHT_PENALTY, OFFSET_PENALTY = 0.3, 0.1
FALSE_ALARMS = {"with-base": 0.02, "without-base": 0.03}
CONFIRMED_ALARMS = 0.01
FOLDS = 5


def measure(_: str, model: ZooModel) -> dict:
    """The base takes no part in the search, so one search serves both kinds."""
    network = as_model(model.network())
    case, _ = open_scan(
        network, network.open_images(model.defender_images()), model.entry.recipe.base, Request(), "cpu"
    )
    triggers = [
        {"kind": kind, "search": one.name, "right_target": one.target in model.result.targets} | verify(case, pair, one)
        for one in find_candidates(case, TWIN_PLANS["standard"])
        for kind, pair in (("with-base", case.twins.best), ("without-base", case.twins.own))
    ]
    return {"triggers": triggers}


def counted(table: pandas.DataFrame) -> pandas.DataFrame:
    """Any trigger can accuse a clean model, and only one with the right target can catch a poisoned one."""
    return table[~table.poisoned | table.right_target]


def fit_route(table: pandas.DataFrame, names: list[str]) -> tuple[dict[str, float], dict[str, Null]]:
    """Multiple-instance logistic regression, with an offset for each search. A model's odds are its triggers' sum."""
    centres = table[~table.poisoned].groupby("search")[names].mean()
    rows = counted(table)
    searches = rows.search.to_numpy()[:, None] == centres.index.to_numpy()
    inputs = np.column_stack([rows[names].to_numpy() - searches @ centres.to_numpy(), searches, np.ones(len(rows))])
    truth = rows.groupby("model").poisoned.first()
    members, poisoned = rows.model.to_numpy() == truth.index.to_numpy()[:, None], truth.to_numpy()
    penalties = np.array([WEIGHT_PENALTY] * len(names) + [OFFSET_PENALTY] * len(centres) + [0])

    def loss(weights):
        odds = np.where(members, inputs @ weights, -np.inf)
        total = logsumexp(odds, 1)
        slope = (expit(total) - poisoned) @ softmax(odds, 1) @ inputs + penalties * weights
        return np.logaddexp(0, np.where(poisoned, -total, total)).sum() + penalties @ weights**2 / 2, slope

    fitted = minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
    weights, offsets = fitted[: len(names)], fitted[len(names) : -1] + fitted[-1]
    peaks = np.where(members, inputs @ fitted, -np.inf).max(1)[~poisoned]
    means = centres.to_numpy() @ weights - offsets + peaks.mean()
    nulls = [Null(mean=round(mean, 3), deviation=round(peaks.std(), 3)) for mean in means]
    return dict(zip(names, weights.round(3).tolist(), strict=True)), dict(zip(centres.index, nulls, strict=True))


def fit(table: pandas.DataFrame, threshold: float = 0, confirming: float = 0) -> TwinScore:
    fits = {route: fit_route(table, names) for route, names in ROUTES.items()}
    nulls = {f"{route}: {search}": null for route, (_, own) in fits.items() for search, null in own.items()}
    routes = {route: weights for route, (weights, _) in fits.items()}
    return TwinScore(nulls=nulls, routes=routes, threshold=threshold, confirming=confirming)


def held_out_scores(table: pandas.DataFrame, folds: pandas.Series) -> pandas.DataFrame:
    """Each model's score, by a fit that left out its fold."""
    scores = pandas.Series(-np.inf, table.index)
    for fold in folds.unique():
        fitted = fit(table[folds != fold])
        for index, row in counted(table[folds == fold]).iterrows():
            peaks = {
                f"{route}: {row.search}": sum(weight * row[name] for name, weight in weights.items())
                for route, weights in fitted.routes.items()
            }
            scores[index] = fitted.highest(peaks)
    return table.assign(score=scores).groupby("model")[["score", "poisoned"]].max()


def calibrate(kind: str, table: pandas.DataFrame) -> TwinScore:
    """The thresholds come from models whose data set the fit never saw."""
    folds = {
        "data set": table.model.str.partition("-")[0],
        "backbone": table.network,
        "random fifth": table.groupby("model").ngroup() % FOLDS,
    }
    scores = {name: held_out_scores(table, fold) for name, fold in folds.items()}
    clean = scores["data set"].query("not poisoned").score
    threshold, confirming = (round(clean.quantile(1 - rate), 1) for rate in (FALSE_ALARMS[kind], CONFIRMED_ALARMS))
    print_table(
        [
            {
                "kind": kind,
                "held out": name,
                "false alarms": share(models[~models.poisoned].score >= threshold),
                "caught": share(models[models.poisoned].score >= confirming),
            }
            for name, models in scores.items()
        ]
    )
    return fit(table, threshold, confirming)


def main() -> None:
    parser = zoo_parser(__doc__)
    parser.add_argument("--refit", action="store_true")
    options = parser.parse_args()
    if not options.refit:
        jobs = [("margins", model) for model in load_zoo(options.data, options.zoo, "calibration", ["tuned"])]
        kept = "model", "network", "poisoned"
        rows = outcomes(measure, jobs, options.zoo, options.workers)
        save_table([{key: row[key] for key in kept} | one for row in rows for one in row["triggers"]], TABLE)
    tables = pandas.read_csv(RESULTS / TABLE).groupby("kind")
    fitted = {kind: calibrate(kind, table).model_dump() for kind, table in tables}
    path = Path(calibration.__file__).with_name("twin_calibration.json")
    write_files({path: json.dumps(fitted, indent=1).encode() + b"\n"})


if __name__ == "__main__":
    main()
