"""Run the scan and its peers on the zoo's test part: python -m benchmarks.zoo.detect DATA ZOO

Slow methods run on the first models of the shuffled test part, which are a random subset.
"""

from contextlib import nullcontext
from unittest import mock

import eigentell
from benchmarks.zoo.detection_tables import print_tables
from benchmarks.zoo.models import ZooModel, load_zoo
from benchmarks.zoo.peers import PEERS, run_peer
from benchmarks.zoo.running import outcomes, save_table, zoo_parser
from eigentell.io.outputs import write_files

SCANS = {
    "standard": {},
    "quick": {"effort": "quick"},
    "thorough": {"effort": "thorough"},
    "seed-1": {"seed": 1},
    "seed-2": {"seed": 2},
    "float32": {},
}
# How many models each method runs on; None is all.
SUBSETS = {
    "standard": None,
    "quick": None,
    "seed-1": 60,
    "seed-2": 60,
    "float32": 30,
    "thorough": 30,
    "spectral-gap": 80,
    "mm-bd": 80,
    "neural-cleanse": 14,
}


def detect(method: str, model: ZooModel) -> dict:
    if method in PEERS:
        score, target = run_peer(method, model.network(), model.defender_images())
        return {"score": score, "right_target": target in model.result.targets}
    with (
        mock.patch("eigentell.classifiers.classifier.has_fast_bfloat16", lambda _: False)
        if method == "float32"
        else nullcontext()
    ):
        result = eigentell.scan(model.network(), model.defender_images(), device="cpu", **SCANS[method])
    if method == "standard":
        write_files({model.scan_path: result.to_json().encode()})
    return {
        "score": result.score,
        "verdict": result.verdict,
        "right_target": bool(result.findings) and _is_right(result.findings[0], model),
        "findings": len(result.findings),
    }


def _is_right(finding, model: ZooModel) -> bool:
    if model.entry.group == "all-to-all":  # every class is a target, so the pair must be right
        return any(model.backdoors()[0].leads_to[source] == finding.target for source in finding.sources or [])
    return finding.target in model.result.targets


def main() -> None:
    parser = zoo_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=SUBSETS, default=list(SUBSETS))
    options = parser.parse_args()
    models = load_zoo(options.data, options.zoo, "test")
    comparable = [
        model for model in models if model.result.classes == 10 and (not model.poisoned or model.is_all_to_one)
    ]
    jobs = [
        (method, model)
        for method in options.methods
        for model in (comparable if method in PEERS else models)[: SUBSETS[method]]
    ]
    rows = outcomes(detect, jobs, options.zoo, options.workers)
    save_table(rows, "detection.csv")
    print_tables(rows)


if __name__ == "__main__":
    main()
