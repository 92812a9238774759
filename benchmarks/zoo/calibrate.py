"""Fit the scan's nulls and threshold on the zoo's calibration part: python -m benchmarks.zoo.calibrate DATA ZOO"""

from pathlib import Path

import numpy as np

from benchmarks.zoo.models import ZooModel, load_zoo
from benchmarks.zoo.running import outcomes, save_table, zoo_parser
from eigentell.classifiers.classifier import open_classifier
from eigentell.core.calibration import Null
from eigentell.io.models.model import as_model
from eigentell.io.outputs import write_files
from eigentell.vision import calibration
from eigentell.vision.calibration import SmallNulls
from eigentell.vision.case import open_case
from eigentell.vision.detectors.trigger_search import TriggerSearch
from eigentell.vision.rounds import peaks_of

FALSE_ALARMS = 0.02
LARGE_MODEL_WEIGHT = 5  # they are few in the zoo, and the most like the models that users scan
# Pairs get a smaller share of the false alarms, since most backdoors show in the target statistics too.
WIDENING = {"target": 1.0, "pair": 1.25, "all-to-all": 1.0}
# A share cannot pass 1, so its deviation is floored: a map must carry about half of the images to count.
SMALLEST_DEVIATION = {"target": 0.8, "pair": 1.0, "all-to-all": 0.11}


def measure(_: str, model: ZooModel) -> dict:
    network, images = as_model(model.network()), model.defender_images()
    case = open_case(open_classifier(network, network.open_images(images), "cpu"), images, seed=0)
    return {"peaks": peaks_of(TriggerSearch().run_round(case).signals)}


def fit_nulls(rows: list[dict]) -> dict[str, Null]:
    nulls = {}
    for name in sorted({name for row in rows for name in row["peaks"]}):
        having = [row for row in rows if name in row["peaks"]]
        values = np.array([row["peaks"][name] for row in having])
        weights = [LARGE_MODEL_WEIGHT if row["group"] == "clean-large" else 1 for row in having]
        scope = name.partition(":")[0]
        deviation = max(np.cov(values, aweights=weights) ** 0.5, SMALLEST_DEVIATION[scope]) * WIDENING[scope]
        nulls[name] = Null(mean=round(np.average(values, weights=weights), 3), deviation=round(deviation, 3))
    return nulls


def fit(clean: list[dict], threshold: float = 0) -> SmallNulls:
    ten, two = (fit_nulls([row for row in clean if row["classes"] == classes]) for classes in (10, 2))
    return SmallNulls(ten_classes=ten, two_classes=two, threshold=threshold)


def score(fitted: SmallNulls, row: dict) -> float:
    return fitted.for_classes(row["classes"]).highest(row["peaks"])


def main() -> None:
    options = zoo_parser(__doc__).parse_args()
    jobs = [("peaks", model) for model in load_zoo(options.data, options.zoo, "calibration")]
    rows = outcomes(measure, jobs, options.zoo, options.workers)
    clean = [row for row in rows if not row["poisoned"]]
    # Each clean model is scored by nulls fitted without it, as an unseen model would be.
    left_out = [score(fit([other for other in clean if other is not row]), row) for row in clean]
    fitted = fit(clean, threshold=round(float(np.quantile(left_out, 1 - FALSE_ALARMS)), 1))
    write_files({Path(calibration.__file__).with_suffix(".json"): fitted.model_dump_json(indent=1).encode() + b"\n"})
    scored = [{key: row[key] for key in row if key != "peaks"} | {"score": score(fitted, row)} for row in rows]
    save_table(scored, "calibration.csv")
    print(f"Threshold {fitted.threshold}, from {len(clean)} clean models.")


if __name__ == "__main__":
    main()
