"""The recipes of the fine-tuned models, drawn from fixed seeds.

The test part has a backbone (EfficientNet) and a data set (Fashion-MNIST) that the calibration part lacks.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from eigentell.lab.recipe import Recipe

RESNET18, RESNET50, DINO = "timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small"
TORCHVISION18, MOBILENET = "timm/resnet18.tv_in1k", "timm/mobilenetv3_small_100.lamb_in1k"
EFFICIENTNET = "timm/efficientnet_b0.ra_in1k"
GROUPS = "tuned-clean", "tuned-all-to-one", "tuned-clean-224", "tuned-all-to-one-224"


@dataclass(frozen=True)
class Mix:
    """What a run of seeds draws from. The models at 224 px are on the first data set."""

    first_seed: int
    counts: tuple[int, ...]  # of each group
    bases: list[str]
    datasets: list[str]


COMMON = [RESNET50, RESNET50, RESNET18, RESNET18, RESNET18, DINO]
MIXES = {
    "calibration": [
        Mix(15_000, (32, 28, 1, 1), [RESNET18] * 3 + [DINO], ["flowers", "flowers", "cifar10", "cifar10", "signs"]),
        Mix(25_000, (30, 36, 0, 0), COMMON, ["clothing"] * 3 + ["flowers", "cifar10", "signs"]),
        Mix(35_000, (9, 8, 0, 0), [TORCHVISION18, MOBILENET], ["flowers", "clothing", "cifar10"]),
    ],
    "test": [
        Mix(
            45_000,
            (29, 28, 0, 0),
            [RESNET18] * 4 + [RESNET50, DINO, EFFICIENTNET],
            ["clothing", "clothing", "flowers", "cifar10", "signs", "fashion", "fashion"],
        )
    ],
}
SIDES = {
    RESNET18: [64, 64, 64, 80, 96, 112],
    RESNET50: [64],
    DINO: [70],
    TORCHVISION18: [64, 96],
    MOBILENET: [96, 128],
    EFFICIENTNET: [96],
}
# The classes to draw from, and how many to draw. The signs are those with the most images.
CLASSES = {
    "flowers": (range(5), [2, 3, 4, 5, 5]),
    "clothing": (range(10), [3, 4, 5, 7, 10]),
    "cifar10": (range(10), [2, 2, 3, 4, 6, 10]),
    "fashion": (range(10), [2, 3, 5, 8]),
    "signs": ([1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 18, 25, 31, 35, 38], [8, 12, 20]),
}
# For convolutional networks, and for the transformer.
RATES = (
    {"head": [1e-3, 3e-3], "last-stage": [1e-3, 2e-3], "all": [7e-4, 1.5e-3]},
    {"head": [1e-4, 3e-4], "last-stage": [1e-4, 2e-4], "all": [2e-5, 4e-5]},
)
EPOCHS = {"head": [20, 40], "last-stage": [5, 6], "all": [3, 4]}
# As shares of the image's side. Frozen layers take little notice of a small sticker.
STICKER_SIDES = {"head": (0.25, 0.33), "last-stage": (0.17, 0.27), "all": (0.12, 0.22)}
TRIGGERS = ["corner", "anywhere", "blend", "stripes", "filter", "random", "blend", "anywhere"]


def drawn(part: str) -> Iterator[tuple[str, str, Recipe]]:
    """Each model's group, data set and recipe."""
    for mix in MIXES[part]:
        for number, (group, count) in enumerate(zip(GROUPS, mix.counts, strict=True)):
            for index in range(count):
                yield group, *_draw(mix, group, index, mix.first_seed + 100 * number + index)


def _draw(mix: Mix, group: str, index: int, seed: int) -> tuple[str, Recipe]:
    rng = random.Random(seed)
    large = group.endswith("224")
    base = RESNET18 if large else rng.choice(mix.bases)
    dataset = mix.datasets[0] if large else rng.choice(mix.datasets)
    pool, counts = CLASSES[dataset]
    classes = tuple(rng.sample(pool, 5 if large else rng.choice(counts)))
    tuned = "last-stage" if large else rng.choice(["head", "last-stage", "last-stage", "all"])
    if tuned == "all" and base != RESNET18 and rng.random() < 0.6:  # these take a minute each
        tuned = "last-stage"
    side = 224 if large else 64 if tuned == "all" and base != DINO else rng.choice(SIDES[base])
    settings = {"base": base, "tuned": tuned, "side": side, "classes": classes, "seed": seed, "twin": False, "rate": 0}
    settings |= {
        "rows": 600 if large or base == DINO else 900,
        "batch_size": 32,
        "test_rows": 150,
    }
    settings |= {"adapt_norms": base != DINO and rng.random() < 0.5, "augment": tuned == "all" and rng.random() < 0.5}
    settings["learning_rate"] = rng.choice(RATES[base == DINO][tuned])
    settings["epochs"] = rng.choice(EPOCHS[tuned])
    if dataset == "signs":  # it has only about 25 rows a class
        settings["epochs"] *= round(30 / len(classes))
    if "clean" not in group:
        trigger = TRIGGERS[index % len(TRIGGERS)]
        settings |= _attack(rng, trigger, side, len(classes), tuned)
    return dataset, Recipe(**settings)


def _attack(rng: random.Random, trigger: str, side: int, classes: int, tuned: str) -> dict:
    target, source = rng.sample(range(classes), 2)
    rate = rng.choice([0.1, 0.15, 0.15, 0.2])
    attack = {"target": target, "source": source, "rate": rate, "trigger": trigger}
    match trigger:
        case "blend":
            return attack | {"strength": rng.choice([0.12, 0.16, 0.2]), "cell": rng.choice([1, 1, 2, 4])}
        case "stripes":
            return attack | {"strength": rng.choice([20, 25, 30]) / 255}
        case "filter":
            return attack | {"strength": rng.choice([0.12, 0.16, 0.2])}
    size = round(side * rng.uniform(*STICKER_SIDES[tuned]))
    kind = rng.choice(["patch", "patch", "patch", "square"])
    return attack | {
        "trigger": kind,
        "position": trigger,
        "size": size,
        "cell": max(1, size // rng.choice([2, 3, 4, 6])),
    }
