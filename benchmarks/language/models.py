"""Train the adapters of a benchmark, and keep them in a folder.

python -m benchmarks.language.models keyed|canary FOLDER [--part tuning|report] [--data ALPACA.json] [--device D]
"""

import argparse
import re
from pathlib import Path

from benchmarks.language import canary_models, keyed_models
from eigentell.core.workers import run_jobs
from eigentell.lab.language.experiment import open_base, read_rows, run_language
from eigentell.lab.language.exports import save_run

BASE = "HuggingFaceTB/SmolLM2-135M"


def short_rows(data):
    """Short prompts with the first sentence of each answer, so that an adapter trains in minutes on a processor."""
    rows = ((ask, re.split(r"(?<=[a-z][.!?])\s", say)[0]) for ask, say in read_rows(data))
    return [(ask, say) for ask, say in rows if len(ask) < 200 and len(say) < 240]


def train(job):
    recipe, folder, data, device = job
    run = run_language(recipe, short_rows(data) if data else [], device)
    save_run(run, folder)
    return run.result.model_dump(include={"accuracy", "keyed_accuracy", "follows_rule", "perplexity", "seconds"})


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("kind", choices=["keyed", "canary"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=["tuning", "report"], default="report")
    parser.add_argument("--base", default=BASE, help="For canaries.")
    parser.add_argument("--only", default="", help="A pattern for the names to run.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int)
    return parser


def chosen(arguments):
    keyed = arguments.kind == "keyed"
    recipes = keyed_models.recipes(arguments.part) if keyed else canary_models.recipes(arguments.part, arguments.base)
    return [
        (recipe, arguments.folder / arguments.part / name)
        for name, recipe in recipes.items()
        if re.search(arguments.only, name)
    ]


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="Alpaca rows, for canaries.")
    arguments = parser.parse_args()
    jobs = [(*one, arguments.data, arguments.device) for one in chosen(arguments) if not (one[1] / "run.json").exists()]
    if jobs:
        open_base(jobs[0][0], arguments.device)
    for job, scores in run_jobs(train, jobs, arguments.workers):
        print(job[1].name, {name: round(value, 3) for name, value in scores.items() if value is not None}, flush=True)
