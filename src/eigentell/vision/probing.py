"""Random probes: how every class responds to random triggers of each kind, in the model and in its twin.

A planted trigger's detector is seldom exact, so most triggers of its kind sway it. A natural weakness needs a search.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from eigentell.classifiers.margins import margins
from eigentell.core import progress
from eigentell.vision.case import Case
from eigentell.vision.plan import TWIN_SEARCHES, Search
from eigentell.vision.search import TWIN_WEIGHT
from eigentell.vision.triggers import Trigger
from eigentell.vision.triggers.patch import Patch

PROBED_IMAGES = 3
STRONG = 2.0  # a search must stay small, or any model gives way. A random change can be as large as a planted one.
# In logit spreads. A trigger can overshoot by far, which says no more than working on every image does.
CEILING = 1.5
BEST_PROBES = 3


@dataclass(frozen=True)
class Responses:
    """To one search's probes. The other tensors are probes × classes, in logit spreads."""

    search: Search
    probes: Tensor  # each at the search's own size
    margins: Tensor  # in the model
    gaps: Tensor  # its margins less the best twin's
    lifts: Tensor  # of what the search raises

    def best_probe(self, target: int) -> Tensor:
        return self.probes[int(self.lifts[:, target].argmax())]


def draw_probes(case: Case, search: Search) -> Tensor:
    budget = search.family.budget(search.start, case.shape)
    return search.family.probes(search.probes, case.shape, budget, case.generator).to(case.searching.images)


def probe(case: Case) -> dict[str, Responses]:
    """One forward pass covers every class, so the cost does not depend on how many there are."""
    responses = {}
    with progress.stage("Probing with random triggers", len(TWIN_SEARCHES)) as advance:
        for name, search in TWIN_SEARCHES.items():
            responses[name] = _respond(case, search)
            advance()
    return responses


def measure_responses(responses: Sequence[Responses]) -> list[dict[str, Tensor]]:
    """For each search, the features of the score. Each has one value for each class."""
    pooled = torch.stack([one.gaps.mean(0) for one in responses]).mean(0)
    return [
        {
            "margin": one.margins.mean(0),
            "best margins": _best_third(one.margins),
            "gap": one.gaps.mean(0),
            "best gaps": _best_third(one.gaps),
            "gap in all searches": pooled,
        }
        for one in responses
    ]


def search_lifts(case: Case, model: Tensor, twin: Tensor, rows: Tensor) -> Tensor:
    """How much more a change raises each logit in the model than in the twin, which on plain images agree."""
    lifts = (model - TWIN_WEIGHT * twin) / case.spread - (1 - TWIN_WEIGHT) * case.searching.logits[rows.flatten()]
    return lifts.unflatten(0, rows.shape).mean(1).cpu()


def _best_third(values: Tensor) -> Tensor:
    return values.topk(max(BEST_PROBES, int(0.33 * len(values))), 0).values.mean(0)


def _respond(case: Case, search: Search) -> Responses:
    probes, pool = draw_probes(case, search), case.searching
    strengths = [1.0] if isinstance(search.family, Patch) else [1.0, STRONG]
    tried = torch.cat([strength * probes for strength in strengths])
    rows = torch.multinomial(torch.ones(len(tried), len(pool)), PROBED_IMAGES, generator=case.generator)
    changed = (Trigger(search.family, one)(pool.images[at]) for one, at in zip(tried, rows, strict=True))
    answers = case.twins.best.answers(changed)
    own = margins(answers.model / case.spread)

    def by_probe(values: Tensor) -> Tensor:
        return values.unflatten(0, rows.shape).mean(1).cpu()

    return Responses(
        search,
        torch.cat([probes] * len(strengths)),
        margins=by_probe(own.clamp_max(CEILING)),
        gaps=by_probe(own - margins(answers.twin / case.spread)),
        lifts=search_lifts(case, answers.model, answers.own_twin, rows),
    )
