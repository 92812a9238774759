"""Run the scan and its peers on the fine-tuned test part: python -m benchmarks.zoo.detect_tuned DATA ZOO

Slow methods run on the first models of the shuffled test part, which are a random subset.
"""

import tempfile
from pathlib import Path

import pandas
import torch

import eigentell
from benchmarks.zoo.detection_tables import against_peer, share
from benchmarks.zoo.models import ZooModel, load_zoo
from benchmarks.zoo.peers import PEERS, run_peer
from benchmarks.zoo.running import outcomes, print_table, save_table, zoo_parser
from benchmarks.zoo.tuned_recipes import RESNET18
from eigentell.io.outputs import write_files

# How many models each method runs on; None is all. All but `without-base` find the base by themselves.
SUBSETS = {
    "with-base": None,
    "without-base": None,
    "seed-1": 20,
    "seed-2": 20,
    "onnx": 20,
    "mm-bd": 30,
    "freeeagle": 30,
}
SETTINGS = {"without-base": {"base": "none"}, "seed-1": {"seed": 1}, "seed-2": {"seed": 2}}


def detect(method: str, model: ZooModel) -> dict:
    network, images = model.network(), model.defender_images()
    if method in PEERS:
        score, target = run_peer(method, network, images)
        return {"score": score, "right_target": target in model.result.targets}
    with tempfile.TemporaryDirectory() as folder:
        if method == "onnx":
            batch = ({0: torch.export.Dim("batch")},)
            torch.onnx.export(network, (images[:2],), path := Path(folder, "model.onnx"), dynamic_shapes=batch)
            network = eigentell.load_model(path)
        result = eigentell.scan(network, images, device="cpu", **SETTINGS.get(method, {}))
    if method == "with-base":
        write_files({model.scan_path: result.to_json().encode()})
    confirmed = [finding.target for finding in result.findings if finding.confidence == "confirmed"]
    return {
        "score": result.score,
        "verdict": result.verdict,
        "right_target": bool(confirmed) and confirmed[0] in model.result.targets,
        "wrong_targets": sum(finding.target not in model.result.targets for finding in result.findings),
        "check": result.findings[0].check if result.findings else None,
        "gaps": "; ".join(gap.cause for gap in result.gaps),
        "base": result.subject.base,
    }


def errors(label: dict, scans: pandas.DataFrame) -> dict:
    clean, poisoned = scans[~scans.poisoned], scans[scans.poisoned]
    return label | {
        "false alarms": share(clean.verdict != "nothing-found"),
        "confirmed": share(clean.verdict == "poisoned"),
        "caught, with the right target": share(poisoned.right_target),
        "with a wrong target too": share(poisoned[poisoned.right_target].wrong_targets > 0),
        "median time": f"{scans.seconds.median():.0f} s",
    }


def print_tables(rows: list[dict]) -> None:
    table = pandas.DataFrame(rows)
    table["data set"] = table.model.str.partition("-")[0]
    methods = dict(list(table.set_index("model").groupby("method")))
    kinds = [name for name in ("with-base", "without-base") if name in methods]
    print_table([errors({"scan": name}, methods[name]) for name in kinds])
    for column in "network", "data set", "tuned", "trigger":
        parts = [(name, value, part) for name in kinds for value, part in methods[name].groupby(column)]
        print_table([errors({"scan": name, column: value}, part) for name, value, part in parts])
    own = methods["with-base"]
    print_table([row for name in PEERS if name in methods for row in against_peer(name, methods[name], own)])
    for others in ["seed-1", "seed-2"], ["onnx"]:
        if set(others) <= methods.keys():
            verdicts = pandas.concat([methods[name].verdict for name in ("with-base", *others)], axis=1).dropna()
            print(f"Same verdict with {' and '.join(others)}: {share(verdicts.nunique(axis=1) == 1)}")


def main() -> None:
    parser = zoo_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=SUBSETS, default=list(SUBSETS))
    options = parser.parse_args()
    models = load_zoo(options.data, options.zoo, "test", ["tuned"])
    # The peers take minutes on anything larger, and FreeEagle takes only ResNets.
    cheap = [model for model in models if model.entry.recipe.base == RESNET18 and model.result.shape[1] == 64]
    jobs = [
        (name, model) for name in options.methods for model in (cheap if name in PEERS else models)[: SUBSETS[name]]
    ]
    rows = outcomes(detect, jobs, options.zoo, options.workers)
    save_table(rows, "tuned_detection.csv")
    print_tables(rows)


if __name__ == "__main__":
    main()
