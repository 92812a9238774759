"""Search for triggers that take one class to one other, and measure them on unseen images of that class."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.margins import margins
from eigentell.vision.case import Case, Pool
from eigentell.vision.plan import Plan, Search
from eigentell.vision.readings import Reading, triggered_logits
from eigentell.vision.search import Aims, projected_ascent

UNTARGETED_STEPS, TARGETED_STEPS = 14, 12
CHOOSING_IMAGES, VERIFYING_IMAGES = 4, 12  # of a source class
LIFT_WEIGHT = 0.5  # by the margin alone, a class's natural neighbour would be chosen


@dataclass(frozen=True)
class PairReading:
    """Arrays have one entry for each pair. The measures are those of a `Reading`."""

    search: Search
    aims: Aims
    triggers: Tensor
    lift: np.ndarray
    margin: np.ndarray
    excess: np.ndarray
    twin: np.ndarray
    plain: np.ndarray  # the margin without the trigger


def tested_sources(case: Case, plan: Plan) -> list[int]:
    """With two classes, every search is from one class already."""
    sources = case.fullest_classes(plan.sources)
    return sources if case.classes > 2 and len(sources) > 1 else []


def search_pairs(case: Case, plan: Plan, reading: Reading, sources: Tensor) -> PairReading:
    """Each source goes on to the target that it falls into, and each target to the source that gave way most."""
    search, family = reading.search, reading.search.family

    def ascended(stack: Tensor, aims: Aims, sizes: tuple[float, float], steps: int) -> Tensor:
        return projected_ascent(case, family, stack, aims, sizes, round(steps * plan.steps), plan.batch)

    drawn = family.draw(len(sources), case.shape, family.budget(search.start, case.shape), case.generator)
    away = ascended(drawn, Aims.of(sources=sources.tolist()), (search.start, reading.size), UNTARGETED_STEPS)
    targets = torch.from_numpy(reading.targets)
    aims = Aims(
        torch.cat([_fallen_into(case, search, away, sources), targets]),
        torch.cat([sources, _weakest_sources(case, reading, sources)]),
    )
    stack = ascended(torch.cat([away, reading.triggers]), aims, (reading.size, search.pair_size), TARGETED_STEPS)
    pool = _of_sources(case, case.unseen, aims.sources, VERIFYING_IMAGES)
    changed = family.apply(stack, pool.images)
    answers, clipped = case.twins.own.answers(changed), _logits(case, case.clipped, changed)
    logits, twin = (one.view_as(clipped) / case.spread for one in (answers.model, answers.twin))

    def picked(values: Tensor) -> np.ndarray:
        return values[torch.arange(len(aims)), :, aims.targets].mean(1).cpu().numpy()

    lift, margin, plain = picked(logits - pool.logits), picked(margins(logits)), picked(margins(pool.logits))
    excess = margin - picked(margins(clipped))
    return PairReading(search, aims, stack, lift, margin, excess, picked(margins(twin)), plain)


def _fallen_into(case: Case, search: Search, stack: Tensor, sources: Tensor) -> Tensor:
    pool = _of_sources(case, case.searching, sources, CHOOSING_IMAGES)
    reach = _reach(_logits(case, case.fast, search.family.apply(stack, pool.images)), pool).mean(1)
    return reach.scatter(1, sources[:, None], -torch.inf).argmax(1)


def _weakest_sources(case: Case, reading: Reading, sources: Tensor) -> Tensor:
    pool, targets = _of_sources(case, case.searching, sources, CHOOSING_IMAGES), torch.from_numpy(reading.targets)
    flat = Pool(pool.images.flatten(0, 1), pool.logits.flatten(0, 1))
    reach = _reach(triggered_logits(case, case.fast, reading.search.family, reading.triggers, flat), flat)
    by_source = reach[torch.arange(len(targets)), :, targets].unflatten(1, (len(sources), -1)).mean(2)
    return sources[by_source.where(targets[:, None] != sources, -torch.inf).argmax(1)]


def _reach(logits: Tensor, pool: Pool) -> Tensor:
    return (margins(logits) + LIFT_WEIGHT * (logits - pool.logits)).cpu()


def _of_sources(case: Case, pool: Pool, sources: Tensor, count: int) -> Pool:
    """Sources × images. A class with too few images repeats them."""
    members = [(pool.classes.cpu() == source).nonzero()[:, 0] for source in sources]
    return pool.rows(torch.stack([own[torch.arange(count) % len(own)] for own in members]))


def _logits(case: Case, classifier: Classifier, images: Tensor) -> Tensor:
    logits = classifier.logits(images.flatten(0, 1)).unflatten(0, images.shape[:2])
    return (logits - logits.mean(2, keepdim=True)) / case.spread
