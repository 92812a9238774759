"""Repair the poisoned models of the zoo's test part: python -m benchmarks.zoo.repair DATA ZOO

Run `benchmarks.zoo.detect` first, for its scans. Slow methods run on the first models, which are a random subset.
"""

import pandas

from benchmarks.repairing import METHODS, repair_and_judge, summarise
from benchmarks.zoo.models import ZooModel, load_zoo
from benchmarks.zoo.running import outcomes, print_table, save_table, zoo_parser
from eigentell.core.results.scan import ScanResult

SUBSETS = {"labelled": 12, "neuron-pruning": 6}
PREFIX = "repair-"


def repair(method: str, model: ZooModel) -> dict:
    scan = ScanResult.model_validate_json(model.scan_path.read_bytes())
    return repair_and_judge(method.removeprefix(PREFIX), model.network(), scan, *model.split(), model.backdoors())


def main() -> None:
    parser = zoo_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options = parser.parse_args()
    models = [model for model in load_zoo(options.data, options.zoo, "test") if model.poisoned]
    jobs = [(PREFIX + method, model) for method in options.methods for model in models[: SUBSETS.get(method)]]
    rows = outcomes(repair, jobs, options.zoo, options.workers)
    save_table(rows, "repair.csv")
    table = pandas.DataFrame(rows).set_index("model")
    methods = {name.removeprefix(PREFIX): part for name, part in table.groupby("method", sort=False)}
    ours = methods["unlabelled"]
    lines = [summarise("unlabelled, where the scan caught it", ours[ours.caught])]
    for name, part in methods.items():
        lines.append(summarise(name, part))
        if name in SUBSETS:
            lines.append(summarise("unlabelled, same models", ours.loc[part.index]))
    print_table(lines)
    for name in methods.keys() & {"unlabelled", "labelled"}:
        print_table([summarise(f"{name}: {outcome}", part) for outcome, part in methods[name].groupby("outcome")])


if __name__ == "__main__":
    main()
