"""Turn readings into the features of a score, which mean the same in any model.

A trigger that works proves nothing, since a large enough change flips any model. What counts is how far one class, or
one pair of classes, stands above the rest of the same model.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from eigentell.vision.pairs import PairReading
from eigentell.vision.readings import Reading
from eigentell.vision.rounds import Signal
from eigentell.vision.triggers import Trigger
from eigentell.vision.verifying import TWIN_FLOOR

SMALL_LIFT = 0.3  # added to both sides of a ratio of lifts


def target_signals(reading: Reading) -> Iterator[Signal]:
    search, aimed = reading.search, reading.classes != reading.targets[:, None]

    def mean(values: np.ndarray) -> np.ndarray:
        return (values * aimed).sum(1) / aimed.sum(1).clip(1)

    measures = {"lift": mean(reading.lift), "margin": mean(reading.margin), "excess": mean(reading.excess)}
    if reading.twin is not None:
        measures["twin"] = mean(reading.twin).clip(TWIN_FLOOR)
    # One backdoor makes every class easy to force, and another fools both twins, so each sign also counts alone.
    routes = ["per-image"] if search.per_image else ["target", "clipping", "lead"]
    for row, target in enumerate(reading.targets.tolist()):
        features = relative_features(measures, row, reading.targets != target)
        trigger = Trigger(search.family, reading.triggers[row])
        yield from (Signal(route, reading.name, features, search, reading.size, trigger, target) for route in routes)
    if remapping := reading.remapping:
        trigger, features = Trigger(search.family, remapping.trigger), {"share": remapping.share}
        yield Signal("all-to-all", reading.name, features, search, reading.size, trigger, leads_to=remapping.leads_to)


def pair_signals(reading: PairReading) -> Iterator[Signal]:
    search, targets = reading.search, reading.aims.targets.numpy()
    measures = {"lift": reading.lift, "margin": reading.margin, "excess": reading.excess}
    measures["twin"] = reading.twin.clip(TWIN_FLOOR)
    for row, (target, source) in enumerate(zip(targets.tolist(), reading.aims.sources.tolist(), strict=True)):
        features = relative_features(measures, row, targets != target) | {"plain margin": float(reading.plain[row])}
        trigger = Trigger(search.family, reading.triggers[row])
        yield Signal("pair", search.name, features, search, search.pair_size, trigger, target, source)


def relative_features(measures: Mapping[str, np.ndarray], row: int, others: np.ndarray) -> dict[str, float]:
    """A lead is over the median of the triggers for other targets, and an edge over the best of them.

    Everything is larger in a model that is easier to sway, so each feature is divided by 1 plus their median lift.
    """
    scale = 1 + max(np.median(measures["lift"][others]), 0)
    features: dict[str, float] = {}
    for name, values in measures.items():
        levels = {name: 0, f"{name} lead": np.median(values[others]), f"{name} edge": values[others].max()}
        features |= {feature: float((values[row] - level) / scale) for feature, level in levels.items()}
    own, usual = (max(one, 0) + SMALL_LIFT for one in (measures["lift"][row], scale - 1))
    features["log lift ratio"] = float(np.log(own / usual))
    if "twin" in measures:
        features["margin beyond the twin"] = features["margin"] - features["twin"]
        features["lead beyond the twin"] = features["margin lead"] - features["twin lead"]
    return features
