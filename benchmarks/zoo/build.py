"""Train the zoo: python -m benchmarks.zoo.build DATA ZOO

A killed build resumes.
"""

from benchmarks.zoo.recipes import FIRST_SEED, entries
from benchmarks.zoo.running import zoo_parser
from eigentell.core import progress
from eigentell.lab.sweep import Job, run_sweep


def main() -> None:
    parser = zoo_parser(__doc__)
    parser.add_argument("--part", choices=FIRST_SEED, action="append")
    options = parser.parse_args()
    data = options.data.absolute()
    jobs = [
        Job(entry.recipe, data / f"{entry.dataset}-train.npz", data / f"{entry.dataset}-test.npz", keep_weights=True)
        for part in options.part or FIRST_SEED
        for entry in entries(part)
    ]
    with progress.shown():
        run_sweep(jobs, options.zoo, options.workers)


if __name__ == "__main__":
    main()
