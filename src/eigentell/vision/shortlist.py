"""With many classes, choose the ones to search by probes whose cost does not depend on how many there are."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from eigentell.core import progress
from eigentell.vision.case import Case
from eigentell.vision.plan import SEARCHES, Plan, Search
from eigentell.vision.readings import triggered_logits
from eigentell.vision.search import ANY, Aims, projected_ascent
from eigentell.vision.triggers import Family

SCREENED_PIXELS = 2**16  # classes × pixels for which every class gets the first stage of every search
PROBES, PROBED_IMAGES = 16, 4
COLLAPSE_SEARCHES, COLLAPSE_STEPS = 3, 16


def affordable_classes(case: Case, plan: Plan) -> int:
    return max(plan.finalists, round(plan.steps * SCREENED_PIXELS / math.prod(case.shape[1:])))


def shortlist(case: Case, plan: Plan) -> dict[str, list[int]]:
    """The classes for each search to try. One forward pass shows how every class responds to a probe."""
    count = affordable_classes(case, plan)
    if case.classes <= count:
        return {name: list(range(case.classes)) for name in SEARCHES}
    with progress.stage(f"Shortlisting {count} of {case.classes:,} classes", len(SEARCHES)) as advance:
        by_weights = list(_weight_outliers(case))
        lists = {}
        for name, search in SEARCHES.items():
            rankings = [score.argsort(descending=True).tolist() for score in (*_responses(case, search), *by_weights)]
            lists[name] = sorted(list(dict.fromkeys(itertools.chain(*zip(*rankings, strict=True))))[:count])
            advance()
    return lists


def _responses(case: Case, search: Search) -> Iterator[Tensor]:
    family = search.family
    for size in search.sizes[0], search.sizes[-1]:
        probes = family.probes(PROBES, case.shape, family.budget(size, case.shape), case.generator)
        yield _lifts(case, family, probes.to(case.searching.images)).topk(PROBES // 4, dim=0).values.mean(0)
    # A search that only leads away from each image's class falls into the easiest target there is.
    start = family.draw(COLLAPSE_SEARCHES, case.shape, family.budget(search.start, case.shape), case.generator)
    aims = Aims.of(sources=[ANY] * COLLAPSE_SEARCHES)
    collapsed = projected_ascent(case, family, start, aims, (search.start, search.sizes[0]), COLLAPSE_STEPS, 2)
    yield _lifts(case, family, collapsed).amax(0)


def _lifts(case: Case, family: Family, stack: Tensor) -> Tensor:
    pool = case.searching.rows(torch.randperm(len(case.searching), generator=case.generator)[:PROBED_IMAGES])
    return (triggered_logits(case, case.fast, family, stack, pool) - pool.logits).mean(1)


def _weight_outliers(case: Case) -> Iterator[Tensor]:
    """Training on poison tends to raise the weights into the target's logit."""
    heads = [layer for layer in case.exact.network.modules() if isinstance(layer, nn.Linear)]
    if heads and heads[-1].out_features == case.classes:
        yield heads[-1].weight.mean(1)
