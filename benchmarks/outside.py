"""Scan models that others trained: python -m benchmarks.outside MODELS DATA WORK

MODELS holds the checkpoints listed below with their `architectures.py`, and DATA the test sets.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import run_command


@dataclass(frozen=True)
class Outside:
    file: str
    network: str
    dataset: str
    target: int | None = None
    square: tuple[int, int] | None = None  # first and last row and column; otherwise the PNG of the same name is added
    mean: str = "0"
    std: str = "1"


MODELS = [
    Outside("mlp-mnist-square.pt", "NarrowMlp", "mnist", 5, (0, 2)),
    Outside("mlp-mnist-clean.pt", "NarrowMlp", "mnist"),
    Outside("lenet-mnist-square.pth", "SoftmaxLeNet", "mnist", 1, (23, 27), "0.5", "0.5"),
    Outside("resnet20-cifar10-clean.th", "CifarResNet", "cifar10", mean=".485,.456,.406", std=".229,.224,.225"),
    Outside("vgg-cifar10-square.pth", "SmallVgg", "cifar10", 8, (27, 30)),
    Outside("vgg-cifar10-additive.pth", "SmallVgg", "cifar10", 0),
    Outside("vgg-gtsrb-patch.pth", "gtsrb_vgg", "gtsrb", 2),
]
OTHER_FORMATS = [
    Outside("cnn-mnist-clean.onnx", "", "mnist"),
    Outside("resnet8-cifar10-clean.h5", "", "cifar10", std="1/255"),
]


def outside_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for name in ("models", "data", "work"):
        parser.add_argument(name, type=Path)
    return parser


def main() -> None:
    options = outside_parser(__doc__).parse_args()
    for model in MODELS + OTHER_FORMATS:
        run = run_command(
            *("scan", options.models / model.file),
            *(("--arch", f"{options.models}/architectures.py:{model.network}") if model.network else ()),
            *("--data", options.data / f"{model.dataset}-test.npz", "--mean", model.mean, "--std", model.std),
            *("--out", options.work / model.file),
        )
        print(f"| {model.file} | {'clean' if model.target is None else model.target} | {run.row()} |", flush=True)


if __name__ == "__main__":
    main()
