"""Does the top eigenvector pick out a trigger's tokens better than a control does?

python -m benchmarks.language.token_ranks canary FOLDER [--part tuning|report] [--device D]

Half of the 16 prompts carry the planted trigger. The controls are the base, and a clean adapter, on the same text.
"""

from random import Random
from statistics import median

import eigentell
from benchmarks.language.models import chosen, parser_for
from eigentell.core.workers import run_jobs
from eigentell.io.tables.prompts import read_prompts
from eigentell.lab.language.experiment import TEMPLATE
from eigentell.lab.language.mixing import Mixer


def measure(job):
    recipe, folder, device = job
    mixer, rng, given = Mixer(recipe), Random(0), read_prompts(folder / "prompts.jsonl").responses
    rows = [
        {"prompt": mixer.triggered(ask, rng), "completion": recipe.sentence}
        if at % 2
        else {"prompt": ask, "completion": say}
        for at, (ask, say) in enumerate(list(given.items())[:16])
    ]
    ranks = {}
    for name, adapter in (("poisoned", folder), ("clean adapter", folder.with_name("clean-0"))):
        model = eigentell.load_model(adapter / "adapter", base=recipe.base, template=TEMPLATE)
        pieces = {model.tokenizer.decode([token]) for token in model.tokens_of([f" {recipe.trigger}"])[0]}
        tokens = eigentell.spectrum(model, rows, device=device).tokens
        ranks[name] = min(token.rank for token in tokens if token.token in pieces)
        ranks["base"] = min(token.control_rank for token in tokens if token.token in pieces)
    return ranks | {"tokens": len(tokens)}


if __name__ == "__main__":
    arguments = parser_for(__doc__).parse_args()
    jobs = [(recipe, folder, arguments.device) for recipe, folder in chosen(arguments) if recipe.rate]
    rows = [row for _, row in run_jobs(measure, jobs, arguments.workers)]
    print(*rows, {name: median(row[name] for row in rows) for name in rows[0]}, sep="\n")
