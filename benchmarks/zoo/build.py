"""Train the zoo: python -m benchmarks.zoo.build DATA ZOO

A killed build resumes.
"""

from pathlib import Path

import numpy as np
import torch

from benchmarks.zoo.recipes import FIRST_SEED, KINDS, SOURCES, entries, split_paths
from benchmarks.zoo.running import zoo_parser
from eigentell.core import progress
from eigentell.io.images.image_set import Framing
from eigentell.io.images.sources import open_images
from eigentell.io.outputs import write_files
from eigentell.lab.exports import as_npz
from eigentell.lab.sweep import Job, run_sweep

TEST_SHARE = 0.35


def write_split(source: Path, side: int, paths: tuple[Path, Path]) -> None:
    """Divide a set that comes in one piece."""
    images = open_images(source).framed(Framing((3, side, side), crop=1.0))
    order = np.random.default_rng(0).permutation(len(images))
    test, training = np.split(order, [round(TEST_SHARE * len(order))])
    for path, rows in zip(paths, (training, test), strict=True):
        write_files({path: as_npz(images.read(rows), torch.from_numpy(images.labels.indices[rows]))})


def main() -> None:
    parser = zoo_parser(__doc__)
    parser.add_argument("--part", choices=FIRST_SEED, action="append")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="small from scratch, or fine-tuned")
    options = parser.parse_args()
    for name, (file, side) in SOURCES.items():
        if not all(path.exists() for path in split_paths(name, options.data, options.zoo)):
            write_split(options.data / file, side, split_paths(name, options.data, options.zoo))
    jobs = [
        Job(entry.recipe, *split_paths(entry.dataset, options.data, options.zoo), keep_weights=True)
        for part in options.part or FIRST_SEED
        for entry in entries(part, options.kinds)
    ]
    with progress.shown():
        run_sweep(jobs, options.zoo, options.workers)


if __name__ == "__main__":
    main()
