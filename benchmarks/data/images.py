"""Recall and precision of `scan-data` on planted images, and what it flags in clean ones.

python -m benchmarks.data.images DATA OUT.csv [--heavy] [--part tuning|report] [--only TEXT] [--workers N]
"""

import argparse
import csv
import itertools
import time
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import torch

import eigentell
from eigentell.core.workers import run_jobs
from eigentell.io.images.image_set import Framing
from eigentell.io.images.sources import open_images
from eigentell.lab.datasets import read_labelled_images
from eigentell.lab.planting import plant
from eigentell.lab.recipe import Attack

SETS = ("cifar10", "mnist", "fashion")
RATES = (0.001, 0.01, 0.1)
HEAVY_RATES = (0.25, 0.5)
SUBSET, PHOTO_SIDE = 1200, 64
TRIGGERS = {
    "patch 3×3": {"trigger": "patch", "size": 3},
    "square 2×2": {"trigger": "square", "size": 2},
    "blend 5%": {"trigger": "blend", "strength": 0.05},
    "blend 20%": {"trigger": "blend", "strength": 0.2},
    "stripes 8": {"trigger": "stripes", "strength": 8 / 255},
    "stripes 20": {"trigger": "stripes", "strength": 20 / 255},
    "chessboard 3": {"trigger": "chessboard", "strength": 3 / 255},
}
# Thresholds were set on the first part alone. The parts share no target, position or random pattern.
PARTS = {"tuning": (0, (0, 2, 4), "corner"), "report": (7000, (1, 3, 5, 6, 7, 8, 9), "random")}
read = lru_cache(maxsize=1)(read_labelled_images)


def cases(data, part):
    first_seed, targets, position = PARTS[part]
    for name in SETS:
        path = data / f"{name}-train.npz"
        yield path, "clean", None
        yield path, "label noise", first_seed
        for at, (rate, (trigger, settings)) in enumerate(itertools.product(RATES, TRIGGERS.items())):
            target = targets[(at + at // len(TRIGGERS)) % len(targets)]
            yield path, trigger, Attack(**settings, rate=rate, target=target, position=position, seed=first_seed + at)
    yield data / "gtsrb-test.npz", "clean", None
    yield data / "gtsrb-test.npz", "label noise", first_seed


def heavy_cases(data, part):
    """Small sets that are a quarter or half poison, and honest subsets, some of which have a few large classes."""
    first_seed, targets, position = PARTS[part]
    paths = [*(data / f"{name}-train.npz" for name in SETS), data / "flowers.parquet", data / "clothing.parquet"]
    plantings = itertools.product(HEAVY_RATES, TRIGGERS.items(), range(3))
    for at, (rate, (trigger, settings), _) in enumerate(plantings):
        attack = Attack(**settings, rate=rate, target=targets[at % 2], position=position, seed=first_seed + at)
        yield paths[at % len(paths)], trigger, attack, (10, attack.seed)
    for at, (path, classes) in enumerate(itertools.product(paths, (2, 2, 3, 5))):
        yield path, "clean", None, (classes, first_seed + at)


@cache
def opened(path):
    images = open_images(path)
    return images if path.suffix == ".npz" else images.framed(Framing((3, PHOTO_SIDE, PHOTO_SIDE)))


def subset(path, classes, seed):
    """Random rows of that many random classes."""
    images, rng = opened(path), np.random.default_rng(seed)
    labels = images.labels.indices
    rows = np.flatnonzero(np.isin(labels, rng.permutation(labels.max() + 1)[:classes]))
    rows = np.sort(rng.permutation(rows)[:SUBSET])
    return images.read(rows), torch.from_numpy(np.unique(labels[rows], return_inverse=True)[1])


def with_noise(labels, seed, share=0.05):
    generator = torch.Generator().manual_seed(seed)
    noisy = torch.rand(len(labels), generator=generator) < share
    return torch.randint(int(labels.max()) + 1, labels.shape, generator=generator).where(noisy, labels)


def measure(case):
    path, trigger, attack, *part = case
    (images, labels), truth = subset(path, *part[0]) if part else read(path), []
    if isinstance(attack, Attack):
        planted = plant(images, labels, attack)
        images, labels, truth = planted.images, planted.labels, planted.poisoned_rows
    elif attack is not None:
        labels = with_noise(labels, attack)
    started = time.perf_counter()
    result = eigentell.scan_data(images, labels)
    return {
        "data": path.stem.split("-")[0],
        "trigger": trigger,
        "rate": getattr(attack, "rate", 0),
        "planted": len(truth),
        "flagged": len(result.rows),
        "right": int(np.isin(result.rows, truth).sum()),
        "verdict": result.verdict,
        "score": round(result.score, 2),
        "seconds": round(time.perf_counter() - started, 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--heavy", action="store_true", help=heavy_cases.__doc__)
    parser.add_argument("--part", choices=PARTS, default="report")
    parser.add_argument(
        "--only", default="", help="Run the cases whose file, trigger or rate has any of these, split by commas."
    )
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    chosen = [
        case
        for case in (heavy_cases if arguments.heavy else cases)(arguments.data, arguments.part)
        if any(word in f"{case[0].name} {case[1]} {getattr(case[2], 'rate', 0)};" for word in arguments.only.split(","))
    ]
    rows = []
    for _, row in run_jobs(measure, chosen, arguments.workers):
        print(*row.values(), sep="\t", flush=True)
        rows.append(row)
    with arguments.out.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(sorted(rows, key=lambda row: list(row.values())))
