"""Turn readings into statistics that mean the same in any model.

A trigger that works proves nothing, since a large enough change flips any model. What counts is how far one class, or
one pair of classes, stands above the rest of the same model.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from eigentell.vision.plan import SEARCHES
from eigentell.vision.readings import Reading
from eigentell.vision.rounds import Signal
from eigentell.vision.triggers import Trigger

# Everything is larger in a model that is easier to sway, so each measure is divided by a + b × the typical lift.
LEAD_SCALE, LEVEL_SCALE, EXCESS_SCALE = (0.15, 0.4), (2 / 3, 1 / 3), (0.3, 0.4)
PAIR_FLOOR = 0.15
MIN_SOURCE_IMAGES = 5
MIN_SOURCES = 4


def scarcity(classes: int) -> float:
    """How little the other classes can be leaned on: 1 with two classes, falling to 0 at ten."""
    return max(0.0, (9 / (classes - 1) - 1) / 8)


def signals(reading: Reading, classes: int) -> Iterator[Signal]:
    aimed = reading.classes != reading.targets[:, None]
    lift, margin, excess = (
        (values * aimed).sum(1) / aimed.sum(1).clip(1) for values in (reading.lift, reading.margin, reading.excess)
    )
    typical = np.array([np.median(np.delete(lift, row)) for row in range(len(lift))])

    def scaled(values: np.ndarray, scale: tuple[float, float]) -> np.ndarray:
        return values / (scale[0] + scale[1] * typical.clip(0))

    level = scaled(margin + excess, LEVEL_SCALE)
    weight = scarcity(classes)
    values = level + (1 - weight) * scaled(lift - typical, LEAD_SCALE) + weight * scaled(excess, EXCESS_SCALE)
    for target, value, trigger in zip(reading.targets.tolist(), values.tolist(), reading.triggers, strict=True):
        yield _signal("target", reading, value, trigger, target=target)
    if SEARCHES[reading.search].by_source:
        yield from _pair_signals(reading, level)
    if remapping := reading.remapping:
        yield _signal("all-to-all", reading, remapping.share, remapping.trigger, leads_to=remapping.leads_to)


def tested_sources(reading: Reading) -> list[int]:
    classes, counts = np.unique(reading.classes, return_counts=True)
    sources = classes[counts >= MIN_SOURCE_IMAGES].tolist()
    return sources if len(sources) >= MIN_SOURCES else []


def _pair_signals(reading: Reading, level: np.ndarray) -> Iterator[Signal]:
    """How far each pair of source and target stands above all pairs, added to the level of its target."""
    reached, sources = reading.margin + reading.excess, tested_sources(reading)
    pairs = {
        (row, source): float(reached[row, reading.classes == source].mean())
        for row, target in enumerate(reading.targets.tolist())
        for source in sources
        if source != target
    }
    if pairs:
        values = np.array(list(pairs.values()))
        centre = np.median(values)
        scatter = PAIR_FLOOR + np.median(np.abs(values - centre))
        for (row, source), value in pairs.items():
            standing, target = float((value - centre) / scatter + level[row]), int(reading.targets[row])
            yield _signal("pair", reading, standing, reading.triggers[row], target=target, source=source)


def _signal(scope: str, reading: Reading, value: float, parameters: Tensor, **aim: Any) -> Signal:
    search = SEARCHES[reading.search]
    return Signal(f"{scope}: {reading.name}", value, search, reading.size, Trigger(search.family, parameters), **aim)
