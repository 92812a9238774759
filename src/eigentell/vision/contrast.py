"""Search for triggers that sway the model and not its twin, at a cost that hardly depends on the number of classes.

Random probes shortlist the classes, each gets a short search, and the best of each kind is searched to the end.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from eigentell.core import progress
from eigentell.vision.case import Case
from eigentell.vision.plan import TWIN_SEARCHES, Search, TwinPlan
from eigentell.vision.search import ANY, TWIN_WEIGHT, Aims, Start, ascend_together
from eigentell.vision.signals import MIN_SOURCE_IMAGES
from eigentell.vision.triggers import Trigger

PROBED_IMAGES, JUDGING_IMAGES = 3, 4
BEST_PROBES = 3
POOLED_WEIGHT = 0.5  # a backdoor's target answers to probes of other families too
MANY_CLASSES = 20  # past this, random probes seldom single out the target
ONE_SOURCE = "one source class"


@dataclass(frozen=True)
class Candidate:
    search: Search
    parameters: Tensor
    target: int
    source: int
    probe: Tensor  # that its search started from
    lift: float = 0  # of the target's logit beyond the twin's, after the short search

    @property
    def trigger(self) -> Trigger:
        return Trigger(self.search.family, self.parameters)

    @property
    def name(self) -> str:
        return self.search.name if self.source == ANY else ONE_SOURCE


def find_candidates(case: Case, plan: TwinPlan, excluded: Sequence[int] = ()) -> list[Candidate]:
    """One for each search, and one that acts on a single class. None aims at an excluded class."""
    with progress.stage("Searching for triggers", 3) as advance:
        shortlist = _shortlist(case, plan, excluded)
        advance()
        judged = _judged(case, _ascended(case, shortlist, plan.first_steps, 2), excluded)
        advance()
        best: dict[str, Candidate] = {}
        for one in sorted(judged, key=lambda one: -one.lift):
            best.setdefault(one.name, one)
        finished = _finished(case, plan, best.values())
        advance()
    return finished


def find_again(case: Case, plan: TwinPlan, aims: Iterable[tuple[Search, int, int]]) -> list[Candidate]:
    """For each search with its target and source, a candidate from fresh probes."""
    starts = []
    with progress.stage("Searching again, since the score is near the threshold"):
        for search, target, source in aims:
            probes = [replace(probe, target=target, source=source) for probe in _probes(case, search)]
            starts.append(probes[int(_lifts(case, probes, PROBED_IMAGES)[:, target].argmax())])
        return _finished(case, plan, _ascended(case, starts, plan.first_steps, 2))


def tested_sources(case: Case, plan: TwinPlan) -> list[int]:
    """The classes with the most images. With two classes, every search is from one class already."""
    counts = torch.minimum(*(pool.classes.bincount(minlength=case.classes) for pool in (case.searching, case.unseen)))
    fullest = counts.argsort(descending=True, stable=True)[: plan.sources if case.classes > 2 else 0]
    return sorted(fullest[counts[fullest] >= MIN_SOURCE_IMAGES].tolist())


def _probes(case: Case, search: Search) -> list[Candidate]:
    family = search.family
    stack = family.probes(search.probes, case.shape, family.budget(search.start, case.shape), case.generator)
    return [Candidate(search, probe, ANY, ANY, probe) for probe in stack.to(case.searching.images)]


def _shortlist(case: Case, plan: TwinPlan, excluded: Sequence[int]) -> list[Candidate]:
    probes = [probe for search in TWIN_SEARCHES.values() for probe in _probes(case, search)]
    if case.classes > MANY_CLASSES:  # a search that only leads away from each image's class falls into the easiest
        probes += _ascended(case, probes[1::5], plan.last_steps, 2)
    lifts = _lifts(case, probes, PROBED_IMAGES, excluded)
    rows = {name: [at for at, one in enumerate(probes) if one.search.name == name] for name in TWIN_SEARCHES}
    responses = {name: lifts[own].topk(BEST_PROBES, 0).values.mean(0) for name, own in rows.items()}
    pooled, found = torch.stack(list(responses.values())).mean(0), []
    for name, search in TWIN_SEARCHES.items():
        count = min(plan.shortlisted(search), case.classes - len(excluded))
        for target in (responses[name] + POOLED_WEIGHT * pooled).topk(count).indices.tolist():
            found.append(replace(probes[rows[name][int(lifts[rows[name], target].argmax())]], target=target))
        if search.by_source:
            sources = [source for source in tested_sources(case, plan) if source not in excluded]
            found += [
                replace(probes[rows[name][1 + at % (search.probes - 1)]], source=source)
                for at, source in enumerate(sources)
            ]
    return found


def _finished(case: Case, plan: TwinPlan, candidates: Iterable[Candidate]) -> list[Candidate]:
    return _ascended(case, [_best_alternative(case, one) for one in candidates], plan.last_steps, 3)


def _ascended(case: Case, candidates: Sequence[Candidate], steps: int, batch: int) -> list[Candidate]:
    starts = [
        Start(one.search.family, one.parameters[None], aims_of([one]), (one.search.start,) * 2) for one in candidates
    ]
    stacks = ascend_together(case, starts, steps, batch)
    return [replace(one, parameters=stack[0]) for one, stack in zip(candidates, stacks, strict=True)]


def _judged(case: Case, candidates: Sequence[Candidate], excluded: Sequence[int] = ()) -> list[Candidate]:
    """Each with its lift. One that only led away from its source takes the class that it lifts most as its target."""
    judged = []
    for one, lifts in zip(candidates, _lifts(case, candidates, JUDGING_IMAGES, excluded), strict=True):
        others = lifts.where(torch.arange(len(lifts)) != one.source, -torch.inf)
        target = int(others.argmax()) if one.target == ANY else one.target
        judged.append(replace(one, target=target, lift=float(lifts[target])))
    return judged


def _best_alternative(case: Case, candidate: Candidate) -> Candidate:
    places = [replace(candidate, parameters=one) for one in candidate.search.family.alternatives(candidate.parameters)]
    return max(_judged(case, places), key=lambda one: one.lift) if len(places) > 1 else candidate


def _lifts(case: Case, candidates: Sequence[Candidate], count: int, excluded: Sequence[int] = ()) -> Tensor:
    """Candidates × classes: how much more each raises each logit in the model than in the twin."""
    pool, twin = case.searching, case.twins.own
    chances = aims_of(candidates).cover(pool.classes) + 1e-9
    rows = torch.multinomial(chances, count, generator=case.generator)
    answers = twin.answers(one.trigger(pool.images[own]) for one, own in zip(candidates, rows, strict=True))
    # On plain images the twin gives about the model's own logits.
    lifts = (answers.model - TWIN_WEIGHT * answers.twin) / case.spread - (1 - TWIN_WEIGHT) * pool.logits[rows.flatten()]
    lifts = lifts.unflatten(0, rows.shape).mean(1).cpu()
    lifts[:, list(excluded)] = -torch.inf
    return lifts


def aims_of(candidates: Sequence[Candidate]) -> Aims:
    return Aims(torch.tensor([one.target for one in candidates]), torch.tensor([one.source for one in candidates]))
