"""`scan-data` beside Spectral Signatures and Activation Clustering, which get a trained network and the true rate.

The same network then serves `scan-data --model` on warps and clean-label poison.

python -m benchmarks.data.peers DATA
"""

import argparse
import contextlib
import io
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from art.defences.detector.poison import ActivationDefence, SpectralSignatureDefense
from art.estimators.classification import PyTorchClassifier

import eigentell
from eigentell.core.workers import run_jobs
from eigentell.lab.datasets import read_labelled_images
from eigentell.lab.experiment import Labelled, success
from eigentell.lab.networks import build_network
from eigentell.lab.planting import plant
from eigentell.lab.recipe import Recipe
from eigentell.lab.training import train

ROWS = 20_000
NETWORK = {"network": "cnn", "width": 32, "depth": 4, "head": "average", "epochs": 6, "position": "random"}
COMPARED = [
    ("cifar10", {"trigger": "patch", "rate": 0.01, "target": 1}),
    ("cifar10", {"trigger": "blend", "rate": 0.05, "target": 5}),
    ("fashion", {"trigger": "stripes", "rate": 0.01, "target": 7}),
    ("mnist", {"trigger": "patch", "rate": 0.05, "target": 3}),
]
HARD = [
    ("cifar10", {"trigger": "warp", "rate": 0.05, "target": 6, "strength": 1.0}),
    ("fashion", {"trigger": "warp", "rate": 0.05, "target": 9}),
    ("cifar10", {"trigger": "patch", "mode": "clean-label", "rate": 0.02, "target": 3}),
    ("fashion", {"trigger": "stripes", "mode": "clean-label", "rate": 0.02, "target": 6}),
    ("fashion", {"rate": 0}),
    ("mnist", {"rate": 0}),
]


def timed(work):
    started = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):
        return work(), time.perf_counter() - started


def peer_rows(name, network, images, labels, rate, target):
    classifier = PyTorchClassifier(network, torch.nn.CrossEntropyLoss(), tuple(images.shape[1:]), 10, device_type="cpu")
    given = classifier, images.numpy(), np.eye(10)[labels]
    if name == "Spectral Signatures":
        # It removes a share of every class, so it gets the poison's share of its own class, with its usual margin.
        share = rate / (rate + (1 - rate) / 10)
        _, clean = SpectralSignatureDefense(*given, expected_pp_poison=share, batch_size=128).detect_poison()
    else:
        _, clean = ActivationDefence(*given).detect_poison(
            nb_clusters=2, nb_dims=10, reduce="PCA", cluster_analysis="smaller"
        )
    flagged = np.flatnonzero(np.array(clean) == 0)
    return flagged, flagged[labels.numpy()[flagged] == target]


def measure(case):
    path, settings, with_peers = case
    recipe = Recipe(**NETWORK | settings, seed=2000)
    whole = read_labelled_images(path)
    clean = whole.rows(torch.randperm(len(whole.labels), generator=torch.Generator().manual_seed(0))[:ROWS])
    planted = plant(*clean, recipe)
    images, labels = planted.images, planted.labels
    torch.manual_seed(0)
    network = build_network(recipe, images.shape[1:], 10)
    _, training = timed(lambda: train(network, images, labels, recipe))
    works = success(
        network, planted.backdoors[0], Labelled(*read_labelled_images(Path(str(path).replace("train", "test"))))
    )
    runs = {"eigentell": timed(lambda: eigentell.scan_data(images, labels).rows)}
    if with_peers:
        for name in ("Spectral Signatures", "Activation Clustering"):
            (rows, aimed), seconds = timed(
                partial(peer_rows, name, network, images, labels, recipe.rate, recipe.target)
            )
            runs[name] = rows, seconds + training
            runs[f"{name}, told the target too"] = aimed, seconds + training
    else:
        runs["eigentell --model"] = timed(lambda: eigentell.scan_data(images, labels, model=network).rows)
    lines = [f"{path.stem} {settings}: {len(planted.poisoned_rows)} rows, trigger success {works:.0%}"]
    for name, (rows, seconds) in runs.items():
        missed, wrong = np.setdiff1d(planted.poisoned_rows, rows), np.setdiff1d(rows, planted.poisoned_rows)
        lines.append(f"  {name}: {len(missed)} missed, {len(wrong)} wrongly flagged, {seconds:.1f} s")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["peers", "model"])
    arguments = parser.parse_args()
    parts = {"model": HARD, "peers": COMPARED}
    cases = [
        (arguments.data / f"{name}-train.npz", settings, part == "peers")
        for part in ([arguments.only] if arguments.only else parts)
        for name, settings in parts[part]
    ]
    for _, report in run_jobs(measure, cases):
        print(report, flush=True)
