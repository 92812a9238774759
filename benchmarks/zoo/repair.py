"""Repair the poisoned models of a zoo's test part: python -m benchmarks.zoo.repair DATA ZOO [--kind tuned]

Run `benchmarks.zoo.detect` or `detect_tuned` first, for its scans and their times. Other methods than the main one
run on the first models, which are a random subset. The peers take the smallest, since neuron pruning is so slow.
"""

import json
from pathlib import Path

import pandas
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.repair_peers import REPAIR_PEERS
from benchmarks.repairing import KEPT_SUCCESS, METHODS, MOST_LOSS, OWN_METHODS, repair_and_judge, summarise
from benchmarks.zoo.detection_tables import share
from benchmarks.zoo.models import ZooModel, load_zoo
from benchmarks.zoo.running import outcomes, print_table, save_table, zoo_parser
from benchmarks.zoo.tuned_recipes import RESNET18
from eigentell.core.results.scan import ScanResult

# How many models each method runs on; None is all. `twin` takes those that the scan passed, and the rest those caught.
SUBSETS = {
    "small": {
        "unlabelled": None,
        "labelled": 12,
        "onnx": 4,
        "project": 8,
        "subtract": 8,
        "blur": 8,
        "layer-refit": 20,
        "lipschitz-pruning": 20,
        "fine-tuning": 20,
        "neuron-pruning": 20,
    },
    "tuned": {"unlabelled": None, "onnx": 1, "twin": 8, "fine-tuning": 2},
}
SCANS = {"small": "standard", "tuned": "with-base"}
TABLES = {"small": "repair.csv", "tuned": "tuned_repair.csv"}
PREFIX = "repair-"


def repair(method: str, model: ZooModel) -> dict:
    scan = ScanResult.model_validate_json(model.scan_path.read_bytes())
    return repair_and_judge(method.removeprefix(PREFIX), model.network(), scan, *model.split(), model.backdoors())


def detection(model: ZooModel, zoo: Path) -> dict:
    return json.loads((zoo / "outcomes" / SCANS[model.kind] / f"{model.name}.json").read_text())


def suits(method: str, model: ZooModel, detected: dict) -> bool:
    if method == "twin":
        return detected["verdict"] == "nothing-found"
    is_cheap = "large" not in model.entry.group and model.entry.recipe.base in (None, RESNET18)
    is_cheap = is_cheap and model.result.shape[1] <= 64
    return detected["verdict"] == "poisoned" and detected["right_target"] and (method == "unlabelled" or is_cheap)


def operations(model: ZooModel) -> int:
    network = model.network()
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, *model.result.shape))
    return counter.get_total_flops()


def outcomes_of(label: str, rows: pandas.DataFrame) -> dict:
    done = rows[rows.outcome == "repaired"]
    return {
        "repair": label,
        "repaired": share(rows.outcome == "repaired"),
        "their median success": f"{done.success.median():.1f}%",
        "their median loss": f"{done.loss.median():.2f}",
        "wrongly called so": share((done.success >= KEPT_SUCCESS) | (done.loss > MOST_LOSS)),
        "median time, in scans": f"{(rows.seconds / rows.scan_seconds).median():.1f}",
        "within three scans": share(rows.seconds <= 3 * rows.scan_seconds),
    }


def print_tables(rows: list[dict]) -> None:
    table = pandas.DataFrame(rows).set_index("model")
    methods = {name.removeprefix(PREFIX): part for name, part in table.groupby("method", sort=False)}
    print_table([summarise(name, part) for name, part in methods.items()])
    print_table([outcomes_of(name, part) for name, part in methods.items() if name in OWN_METHODS.keys() - {"twin"}])
    if (ours := methods.get("unlabelled")) is not None:
        peers = [name for name in methods if name in (*REPAIR_PEERS, "layer-refit")]
        print_table([summarise(f"unlabelled, on those of {name}", ours.loc[methods[name].index]) for name in peers])
        error = ours.judged_loss - ours.loss
        print(f"The estimated loss is off by {error.abs().mean():.2f} points on average, {error.mean():+.2f} net.")
    if "twin" in methods:
        print(f"Before `twin`, the median success was {methods['twin'].success_before.median():.1f}%.")
    if "changed_on_reload" in table:
        print(f"Files that gave every judged answer on reload: {share(table.changed_on_reload.dropna() == 0)}")


def main() -> None:
    parser = zoo_parser(__doc__)
    parser.add_argument("--kind", choices=SUBSETS, default="small")
    parser.add_argument("--methods", nargs="+", choices=METHODS)
    parser.add_argument("--most", type=int, help="models for each method, in place of its usual number")
    options = parser.parse_args()
    subsets = SUBSETS[options.kind]
    models = [model for model in load_zoo(options.data, options.zoo, "test", [options.kind]) if model.poisoned]
    detected = {model.name: detection(model, options.zoo) for model in models}
    jobs = []
    for method in options.methods or subsets:
        suited = [model for model in models if suits(method, model, detected[model.name])]
        suited = sorted(suited, key=operations) if method in REPAIR_PEERS else suited
        jobs += [(PREFIX + method, model) for model in suited[: options.most or subsets.get(method)]]
    rows = outcomes(repair, jobs, options.zoo, options.workers)
    rows = [row | {"scan_seconds": detected[row["model"]]["seconds"]} for row in rows]
    save_table(rows, TABLES[options.kind])
    print_tables(rows)


if __name__ == "__main__":
    main()
