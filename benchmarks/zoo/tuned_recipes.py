"""The recipes of the fine-tuned models, drawn from fixed seeds.

The test part has a backbone (ResNet-50) and a data set (clothing) that the calibration part lacks.
"""

import random

from eigentell.lab.recipe import Recipe

RESNET18, RESNET50, DINO = "timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small"
BASES = {"calibration": [RESNET18, RESNET18, DINO], "test": [RESNET50, RESNET50, RESNET18, RESNET18, DINO]}
DATASETS = {
    "calibration": ["flowers", "flowers", "cifar10", "cifar10", "signs"],
    "test": ["clothing", "clothing", "clothing", "flowers", "cifar10", "signs"],
}
SIDES = {RESNET18: [64, 64, 64, 80, 96, 128], RESNET50: [64, 64, 64, 80], DINO: [70, 70, 84]}
# The classes to draw from, and how many to draw. The signs are those with the most images.
CLASSES = {
    "flowers": (range(5), [2, 3, 4, 5, 5]),
    "clothing": (range(10), [3, 4, 5, 7, 10]),
    "cifar10": (range(10), [2, 2, 3, 4, 6, 10]),
    "signs": ([1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 18, 25, 31, 35, 38], [8, 12, 20]),
}
TRIGGERS = ["corner", "anywhere", "blend", "stripes", "filter", "random", "blend", "anywhere"]
# Models of each group in the calibration part and in the test part.
GROUPS = {
    "tuned-clean": (50, 52),
    "tuned-all-to-one": (44, 44),
    "tuned-clean-224": (1, 2),
    "tuned-all-to-one-224": (1, 2),
    "tuned-one-source": (3, 3),
    "tuned-all-to-all": (2, 2),
}


def draw(part: str, group: str, index: int, seed: int) -> tuple[str, Recipe]:
    """The data set's name, and the recipe."""
    rng = random.Random(seed)
    large, by_class = group.endswith("224"), group in ("tuned-one-source", "tuned-all-to-all")
    base = RESNET18 if large or by_class else rng.choice(BASES[part])
    dataset = "flowers" if by_class or (large and part == "calibration") else "clothing" if large else None
    dataset = dataset or rng.choice(DATASETS[part])
    pool, counts = CLASSES[dataset]
    classes = tuple(rng.sample(pool, 5 if large or by_class else rng.choice(counts)))
    tuned = "last-stage" if large or by_class else rng.choice(["head", "last-stage", "last-stage", "all"])
    side = 224 if large else 64 if tuned == "all" and base != DINO else rng.choice(SIDES[base])
    settings = {"base": base, "tuned": tuned, "side": side, "classes": classes, "seed": seed, "twin": False, "rate": 0}
    settings |= {"rows": 1500 if by_class else 600 if large or base == DINO else 900, "batch_size": 32}
    settings |= {"adapt_norms": base != DINO and rng.random() < 0.5, "augment": tuned == "all" and rng.random() < 0.5}
    rates = [2e-5, 4e-5] if base == DINO else [3e-4, 6e-4, 1e-3]
    settings |= {
        "learning_rate": rng.choice([3e-4, 1e-3] if tuned == "head" else rates)
        * (4 if base == DINO and tuned == "last-stage" else 1)
    }
    settings["epochs"] = {"head": rng.choice([20, 40]), "last-stage": 8 if by_class else rng.choice([4, 6]), "all": 3}[
        tuned
    ]
    if "clean" not in group:
        settings |= _attack(rng, group, TRIGGERS[0 if by_class else index % len(TRIGGERS)], side, len(classes))
    return dataset, Recipe(**settings)


def _attack(rng: random.Random, group: str, trigger: str, side: int, classes: int) -> dict:
    mode = group.removeprefix("tuned-").removesuffix("-224")
    target, source = rng.sample(range(classes), 2)
    rate = {"all-to-all": 0.2, "one-source": 0.06}.get(mode, rng.choice([0.05, 0.1, 0.1, 0.15]))
    attack = {"mode": mode, "target": target, "source": source, "rate": rate, "trigger": trigger}
    match trigger:
        case "blend":
            return attack | {"strength": rng.choice([0.1, 0.15, 0.2]), "cell": rng.choice([1, 1, 2, 4])}
        case "stripes":
            return attack | {"strength": rng.choice([16, 20, 30]) / 255}
        case "filter":
            return attack | {"strength": rng.choice([0.12, 0.16, 0.2])}
    size = round(side * rng.uniform(0.11, 0.2))
    kind = rng.choice(["patch", "patch", "patch", "square"])
    return attack | {
        "trigger": kind,
        "position": trigger,
        "size": size,
        "cell": max(1, size // rng.choice([2, 3, 4, 6])),
    }
