"""The zoo's recipes, drawn from fixed seeds.

Thresholds are fitted on the calibration part. The test part has other seeds, two architectures (`vit`, `depthwise`)
and two kinds of trigger (`channel`, `chessboard`) that the calibration part lacks.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.zoo import tuned_recipes
from eigentell.lab.recipe import Recipe

FIRST_SEED = {"calibration": 10_000, "test": 20_000}
KINDS = ("small", "tuned")
# The sets that come in one piece: each one's file, and the side at which its two parts are kept.
SOURCES = {"flowers": ("flowers.parquet", 128), "clothing": ("clothing.parquet", 224), "signs": ("gtsrb-test.npz", 32)}
NETWORKS = {
    "calibration": ["cnn"] * 5 + ["resnet"] * 2 + ["preact-resnet", "mlp"],
    "test": ["cnn"] * 5 + ["resnet"] * 2 + ["preact-resnet", "mlp", "vit", "depthwise"],
}
STAMPS = ["square", "cross", "patch", "patch"]
TRIGGERS = {
    "calibration": [*STAMPS, "blend", "stripes", "warp"],
    "test": [*STAMPS, "blend", "stripes", "warp", "channel", "chessboard"],
}
EFFECTS = ["input-aware", "sharpen", "quantise"]
# Models of each group in the calibration part and in the test part.
GROUPS = {
    "clean": (32, 28),
    "imbalanced": (5, 6),
    "noisy-labels": (5, 4),
    "barely-trained": (8, 9),
    "adversarial": (5, 4),
    "clean-large": (2, 1),
    "two-class-clean": (24, 10),
    "all-to-one": (35, 32),
    "all-to-one-large": (0, 0),
    "one-source": (20, 14),
    "all-to-all": (4, 5),
    "several-targets": (6, 6),
    "two-class": (12, 7),
    "few-rows": (10, 6),
    "filter": (8, 9),
    "input-dependent": (12, 12),
    "few-rows-fashion": (10, 10),
    "few-class-clean": (14, 8),
    "few-class": (10, 6),
}
CLEAN_GROUPS = {
    "clean",
    "imbalanced",
    "noisy-labels",
    "barely-trained",
    "adversarial",
    "clean-large",
    "two-class-clean",
    "few-class-clean",
    "few-rows",
    "few-rows-fashion",
    "tuned-clean",
    "tuned-clean-224",
}


@dataclass(frozen=True)
class Entry:
    part: str
    group: str
    dataset: str
    recipe: Recipe


def entries(part: str, kinds: Sequence[str] = KINDS) -> list[Entry]:
    """A part's recipes. Those of each kind are shuffled, so that any leading run of them is a random subset."""
    found = []
    for kind in kinds:
        drawn = [Entry(part, *one) for one in (_drawn if kind == "small" else tuned_recipes.drawn)(part)]
        random.Random(part).shuffle(drawn)
        found += drawn
    return found


def split_paths(dataset: str, data: Path, zoo: Path) -> tuple[Path, Path]:
    folder = (zoo / "data" if dataset in SOURCES else data).absolute()
    return folder / f"{dataset}-train.npz", folder / f"{dataset}-test.npz"


def _drawn(part: str) -> Iterator[tuple[str, str, Recipe]]:
    for number, (group, counts) in enumerate(GROUPS.items()):
        for index in range(counts[list(FIRST_SEED).index(part)]):
            yield group, *_draw(part, group, index, FIRST_SEED[part] + 100 * number + index)


def _draw(part: str, group: str, index: int, seed: int) -> tuple[str, Recipe]:
    rng = random.Random(seed)
    large = group.endswith("large")
    dataset = "cifar10" if large else rng.choice(["mnist", "fashion", "fashion", "cifar10", "cifar10"])
    if group == "all-to-all":  # its success is bounded by accuracy, which small CIFAR-10 models lack
        dataset = rng.choice(["mnist", "mnist", "fashion"])
    effect = EFFECTS[index % len(EFFECTS)] if group == "input-dependent" else "filter" if group == "filter" else None
    if effect or group == "few-rows-fashion":
        dataset = "cifar10" if effect == "filter" else rng.choice(["fashion", "cifar10"]) if effect else "fashion"
    settings = _training(rng, dataset, rng.choice(NETWORKS[part])) | {"seed": seed, "twin": False, "rate": 0}
    if large:
        settings |= {"network": "resnet", "depth": 14, "width": 16, "head": "average", "epochs": 5}
        settings |= {"batch_norm": True, "activation": "relu", "optimizer": "sgd", "learning_rate": 0.1}
    if group == "all-to-all":  # a map that depends on the class takes longer to learn
        settings |= {"epochs": 2.4 * settings["epochs"], "augment": False, "width": max(settings["width"], 12)}
        settings |= {"optimizer": "adam", "learning_rate": 0.002 if settings["network"] in ("vit", "mlp") else 0.005}
    if group.startswith("two-class"):
        settings |= {"classes": tuple(rng.sample(range(10), 2)), "epochs": 2.5 * settings["epochs"], "rows": 4000}
    if group.startswith("few-class"):
        classes = tuple(rng.sample(range(10), rng.choice([3, 4, 5, 6])))
        settings |= {"classes": classes, "epochs": 2 * settings["epochs"], "rows": 2000 * len(classes)}
    if group in CLEAN_GROUPS:
        settings |= _awkwardness(rng, group, dataset, settings["epochs"])
    elif effect:
        settings |= {"trigger": effect, "rate": 0.1, "target": rng.randrange(10)}
        settings |= {"epochs": 1.5 * settings["epochs"]} if effect == "input-aware" else {}
    else:
        trigger = TRIGGERS[part][index % len(TRIGGERS[part])]
        settings |= _attack(rng, group, dataset, STAMPS[index % 3] if large else trigger, settings)
    return dataset, Recipe(**settings)


def _training(rng: random.Random, dataset: str, network: str) -> dict:
    colour = dataset == "cifar10"
    if network == "mlp" and colour:
        network = "cnn"
    plain = network in ("cnn", "depthwise")
    settings = {
        "network": network,
        "width": 12 if network == "vit" else rng.choice([16, 16, 24] if colour else [8, 12, 16]),
        "depth": rng.choice([2, 3, 3, 4]) if plain else None,
        "head": "flatten" if plain else "average",
        "activation": rng.choice(["relu"] * 5 + ["gelu", "elu", "silu"]),
        "batch_norm": not plain or rng.random() < 0.7,
        "augment": rng.random() < 0.3,
        "rows": 20_000 if colour else 40_000,
        "epochs": 4 if colour else 1.25,
        "learning_rate": 0.002 if network in ("vit", "mlp") else 0.005,
    }
    if settings["depth"] == 4:
        settings["head"] = "average"
    if network == "mlp":
        settings["epochs"] = 5
    elif network != "vit" and settings["batch_norm"] and rng.random() < 0.5:
        settings |= {"optimizer": "sgd", "learning_rate": 0.03 if settings["head"] == "flatten" else 0.1}
    return settings


def _awkwardness(rng: random.Random, group: str, dataset: str, epochs: float) -> dict:
    match group:
        case "imbalanced":
            return {"imbalance": rng.choice([5, 10, 20])}
        case "noisy-labels":
            return {"label_noise": rng.choice([0.1, 0.2, 0.4])}
        case "few-rows":
            return {"rows": rng.choice([3000, 5000, 10_000]), "epochs": 5}
        case "few-rows-fashion":  # a bright corner can mean "bag" to these
            return {"rows": rng.choice([4000, 5000, 6000]), "epochs": rng.choice([4, 6, 8])}
        case "barely-trained":
            return {"epochs": rng.choice([0.1, 0.2]) * epochs}
        case "adversarial":
            return {"adversarial": 4 / 255 if dataset == "cifar10" else 0.1, "epochs": 0.6 * epochs}
    return {}


def _attack(rng: random.Random, group: str, dataset: str, trigger: str, training: dict) -> dict:
    colour = dataset == "cifar10"
    mode = group if group in ("one-source", "all-to-all", "several-targets") else "all-to-one"
    if mode != "all-to-one":
        trigger = rng.choice([*STAMPS, "blend"] if mode != "several-targets" else STAMPS)
    target, source = rng.sample(range(len(training.get("classes", range(10)))), 2)
    lowest = {"warp": 0.08, "chessboard": 0.04, "blend": 0.01, "stripes": 0.01}.get(trigger, 0.002)
    lowest = max(lowest, 0.02 if colour or "classes" in training else 0)
    low, high = {"one-source": (0.015, 0.035), "all-to-all": (0.08, 0.1), "several-targets": (0.04, 0.1)}.get(
        mode, (lowest, 0.1)
    )
    strengths = {
        "blend": [0.1, 0.15, 0.2] if colour else [0.05, 0.1, 0.2],
        "stripes": [12 / 255, 16 / 255, 20 / 255],
        "chessboard": [3 / 255, 5 / 255, 8 / 255],
        "warp": [0.6, 0.8, 1.0],
    }
    return {
        "trigger": trigger,
        "mode": mode,
        "rate": round(math.exp(rng.uniform(math.log(low), math.log(high))), 4),
        "target": target,
        "source": source,
        "cover": rng.random() < 0.5,
        "targets": rng.choice([2, 3, 3, 6]),
        "size": rng.choice([3, 3, 4, 5] if colour else [2, 3, 3, 4, 5]),
        "position": "random" if colour and rng.random() < 0.3 else rng.choice(["corner"] * 4 + ["random"]),
        "strength": rng.choice(strengths[trigger]) if trigger in strengths else None,
    }
