"""Fit the image scan's scores and thresholds on the zoo's calibration part: python -m benchmarks.zoo.calibrate DATA ZOO

It prints how they do on models whose data set or architecture the fit left out.
"""

from dataclasses import dataclass
from pathlib import Path

import pandas

from benchmarks.zoo.detection_tables import share
from benchmarks.zoo.fitting import Route, counted, fit, held_out_scores
from benchmarks.zoo.models import ZooModel, load_zoo
from benchmarks.zoo.recipes import KINDS
from benchmarks.zoo.running import outcomes, print_table, save_table, zoo_parser
from eigentell.io.models.model import as_model
from eigentell.io.outputs import write_files
from eigentell.vision import calibration
from eigentell.vision.calibration import FITTED_SCORES, FittedScore, scarcity
from eigentell.vision.case import Request
from eigentell.vision.detectors.trigger_search import TriggerSearch
from eigentell.vision.detectors.twin_search import TwinSearch
from eigentell.vision.scan import open_scan

WRONG_TARGETS = 0.03  # of poisoned models
STRONG = 2  # times the threshold: the score of a backdoor whose echo could pass it
FOLDS = 10


@dataclass(frozen=True)
class Design:
    zoo: str
    routes: dict[str, Route]
    false_alarms: float
    confirmed_alarms: float
    held_out: tuple[str, ...] = ("random tenth", "data set", "architecture")  # the fits that set its thresholds


# A search against a twin seldom finds what probes miss, so it gets a smaller share of the false alarms.
TWIN_ROUTES = {
    "probe": Route(["margin", "best margins", "gap", "best gaps", "gap in all searches"]),
    "search": Route(["margin", "margin at half strength", "margin in twin"], widening=1.1),
    # The zoo has no such backdoors, so the weights are fitted on all searches.
    "pair": Route(
        ["margin", "margin in twin", "margin at the start", "margin at the start in twin"],
        fitted_on="search",
        widening=1.1,
    ),
}
COMMON_TRIGGER = "group not in ['one-source', 'all-to-all'] and trigger != 'input-aware'"
# A route whose clean scores have a long tail is widened, and one with a short tail is narrowed.
SMALL_ROUTES = {
    "target": Route(["lift lead", "margin", "excess", "lead beyond the twin"], COMMON_TRIGGER),
    "clipping": Route(["excess", "excess lead"], COMMON_TRIGGER, widening=1.4),
    "lead": Route(["log lift ratio", "margin lead"], COMMON_TRIGGER),
    "pair": Route(["lift lead", "margin", "excess", "plain margin", "margin beyond the twin"], "group == 'one-source'"),
    "per-image": Route(["margin", "excess", "margin edge", "excess edge"], "trigger == 'input-aware'", widening=0.8),
    "all-to-all": Route(["share"], "group == 'all-to-all'", widening=2),
}
DESIGNS = {
    # Most small models share one architecture, and only one set has colour, so a fit without either is far too poor.
    "no-twin": Design("small", SMALL_ROUTES, 0.03, 0.03, ("random tenth",)),
    "with-base": Design("tuned", TWIN_ROUTES, 0.02, 0.01),
    "without-base": Design("tuned", TWIN_ROUTES, 0.03, 0.01),
}


def measure(method: str, model: ZooModel) -> dict:
    network, kind = as_model(model.network()), method.removeprefix("signals-")
    base = model.entry.recipe.base if kind == "with-base" else "none"
    case, _ = open_scan(network, network.open_images(model.defender_images()), base, Request(), "cpu")
    signals = (TriggerSearch() if kind == "no-twin" else TwinSearch()).run_round(case).signals
    return {"signals": [{"route": one.route, "name": one.name, "target": one.target} | one.features for one in signals]}


def signal_table(kind: str, models: list[ZooModel], zoo: Path, workers: int | None) -> pandas.DataFrame:
    rows = outcomes(measure, [(f"signals-{kind}", model) for model in models], zoo, workers)
    table = []
    for model, row in zip(models, rows, strict=True):
        right = [None] if model.entry.group == "all-to-all" else model.result.targets if model.poisoned else []
        about = model.describe() | {"data set": model.entry.dataset, "scarcity": scarcity(model.result.classes)}
        table += [about | signal | {"right_target": signal["target"] in right} for signal in row["signals"]]
    return pandas.DataFrame(table)


def model_scores(table: pandas.DataFrame) -> pandas.DataFrame:
    models = table.groupby("model")[["group", "network", "classes", "poisoned"]].first()
    return models.assign(score=counted(table).groupby("model").score.max())


def echo_share(table: pandas.DataFrame, threshold: float) -> float:
    """A strong backdoor lends some of its reach to other classes. This is how much, as a share of its own score."""
    poisoned = table[table.poisoned & table.target.notna() & (table.group != "all-to-all")]
    best = poisoned.groupby(["right_target", "model"]).score.max()
    wrong, right = best[False].align(best[True], join="inner")
    return float((wrong / right)[right >= STRONG * threshold].quantile(1 - WRONG_TARGETS))


def calibrate(kind: str, design: Design, table: pandas.DataFrame) -> FittedScore:
    """The thresholds come from each signal's mean score over the fits that never saw its model."""
    folds = {
        "random tenth": table.groupby("model").ngroup() % FOLDS,
        "data set": table["data set"],
        "architecture": table.network,
    }
    scored = {name: table.assign(score=held_out_scores(table, design.routes, fold)) for name, fold in folds.items()}
    models = {name: model_scores(one) for name, one in scored.items()}
    table = table.assign(score=pandas.concat([scored[name].score for name in design.held_out], axis=1).mean(axis=1))
    clean = model_scores(table).query("not poisoned").score
    rates = design.false_alarms, design.confirmed_alarms
    threshold, confirming = (round(clean.quantile(1 - rate), 1) for rate in rates)
    print_table(
        [
            {
                "kind": kind,
                "held out": name,
                "false alarms": share(one[~one.poisoned].score >= threshold),
                "caught": share(one[one.poisoned].score >= confirming),
            }
            for name, one in models.items()
        ]
    )
    save_table(model_scores(table).reset_index().to_dict("records"), f"calibration_{kind}.csv")
    echo = round(echo_share(table, threshold), 2)
    return fit(table, design.routes).model_copy(update={"threshold": threshold, "confirming": confirming, "echo": echo})


def main() -> None:
    parser = zoo_parser(__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="small from scratch, or fine-tuned")
    options = parser.parse_args()
    path = Path(calibration.__file__).with_suffix(".json")
    fitted = FITTED_SCORES.validate_json(path.read_bytes())
    for kind, design in DESIGNS.items():
        if design.zoo in options.kinds:
            models = load_zoo(options.data, options.zoo, "calibration", [design.zoo])
            fitted[kind] = calibrate(kind, design, signal_table(kind, models, options.zoo, options.workers))
    write_files({path: FITTED_SCORES.dump_json(fitted, indent=1) + b"\n"})


if __name__ == "__main__":
    main()
