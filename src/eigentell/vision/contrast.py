"""Search for triggers that sway the model and not its twin, at a cost that hardly depends on the number of classes.

Random probes shortlist the classes, each gets a short search, and the best of each kind is searched to the end.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from eigentell.core import progress
from eigentell.vision.case import Case
from eigentell.vision.plan import Search, TwinPlan
from eigentell.vision.probing import BEST_PROBES, PROBED_IMAGES, Responses, search_lifts
from eigentell.vision.search import ANY, Aims, Start, ascend_together
from eigentell.vision.triggers import Trigger

JUDGING_IMAGES = 4
POOLED_WEIGHT = 0.5  # a backdoor's target answers to probes of other families too
MANY_CLASSES = 20  # past this, random probes seldom single out the target
ONE_SOURCE = "one source class"


@dataclass(frozen=True)
class Candidate:
    search: Search
    parameters: Tensor
    target: int = ANY
    source: int = ANY
    lift: float = 0  # of the target's logit beyond the twin's, after the short search
    start: Tensor | None = None  # the probe that it grew from, once it has been searched

    @property
    def trigger(self) -> Trigger:
        return Trigger(self.search.family, self.parameters)

    @property
    def name(self) -> str:
        return self.search.name if self.source == ANY else ONE_SOURCE


def find_candidates(
    case: Case, plan: TwinPlan, responses: Mapping[str, Responses], excluded: Sequence[int] = ()
) -> list[Candidate]:
    """One for each search, and one that acts on a single class. None aims at an excluded class."""
    with progress.stage("Searching for triggers", 2) as advance:
        shortlist = _shortlist(case, plan, responses, excluded)
        judged = _judged(case, _ascended(case, shortlist, plan.first_steps, 2), excluded)
        advance()
        best: dict[str, Candidate] = {}
        for one in sorted(judged, key=lambda one: -one.lift):
            best.setdefault(one.name, one)
        finished = _finished(case, plan, best.values())
        advance()
    return finished


def search_from(case: Case, plan: TwinPlan, starts: Sequence[Candidate]) -> list[Candidate]:
    """Each searched to the end, for its own target and source."""
    return _finished(case, plan, _ascended(case, starts, plan.first_steps, 2)) if starts else []


def best_start(case: Case, responses: Responses, target: int, source: int) -> Candidate:
    """The probes were tried on images of any class, so for one source they are tried again."""
    if source == ANY:
        return Candidate(responses.search, responses.best_probe(target), target)
    starts = [Candidate(responses.search, one, target, source) for one in responses.probes]
    return max(_judged(case, starts), key=lambda one: one.lift)


def tested_sources(case: Case, plan: TwinPlan) -> list[int]:
    """With two classes, every search is from one class already."""
    return case.fullest_classes(plan.sources) if case.classes > 2 else []


def _shortlist(
    case: Case, plan: TwinPlan, responses: Mapping[str, Responses], excluded: Sequence[int]
) -> list[Candidate]:
    probed = list(responses.values())
    if case.classes > MANY_CLASSES:
        probed = [_with_collapsed(case, plan, one) for one in probed]
    best = torch.stack([one.lifts.topk(BEST_PROBES, 0).values.mean(0) for one in probed])
    best[:, list(excluded)] = -torch.inf
    sources, found = [source for source in tested_sources(case, plan) if source not in excluded], []
    for one, ranking in zip(probed, best + POOLED_WEIGHT * best.mean(0), strict=True):
        count = min(plan.shortlisted(one.search), case.classes - len(excluded))
        found += [Candidate(one.search, one.best_probe(at), at) for at in ranking.topk(count).indices.tolist()]
        if one.search.by_source:
            starts = one.probes[1:]  # the first is plain white
            found += [Candidate(one.search, starts[at % len(starts)], ANY, own) for at, own in enumerate(sources)]
    return found


def _with_collapsed(case: Case, plan: TwinPlan, responses: Responses) -> Responses:
    """A search that only leads away from each image's class falls into the easiest target there is."""
    starts = [Candidate(responses.search, one) for one in responses.probes[1 : responses.search.probes : 5]]
    collapsed = _ascended(case, starts, plan.last_steps, 2)
    probes = torch.cat([responses.probes, torch.stack([one.parameters for one in collapsed])])
    return replace(responses, probes=probes, lifts=torch.cat([responses.lifts, _lifts(case, collapsed, PROBED_IMAGES)]))


def _finished(case: Case, plan: TwinPlan, candidates: Iterable[Candidate]) -> list[Candidate]:
    return _ascended(case, [_best_alternative(case, one) for one in candidates], plan.last_steps, 3)


def _ascended(case: Case, candidates: Sequence[Candidate], steps: int, batch: int) -> list[Candidate]:
    starts = [
        Start(one.search.family, one.parameters[None], aims_of([one]), (one.search.start,) * 2) for one in candidates
    ]
    stacks = ascend_together(case, starts, steps, batch)
    return [
        replace(one, parameters=stack[0], start=one.parameters if one.start is None else one.start)
        for one, stack in zip(candidates, stacks, strict=True)
    ]


def _judged(case: Case, candidates: Sequence[Candidate], excluded: Sequence[int] = ()) -> list[Candidate]:
    """Each with its lift. One that only led away from its source takes the class that it lifts most as its target."""
    judged = []
    for one, lifts in zip(candidates, _lifts(case, candidates, JUDGING_IMAGES), strict=True):
        lifts[list(excluded)] = -torch.inf
        others = lifts.where(torch.arange(len(lifts)) != one.source, -torch.inf)
        target = int(others.argmax()) if one.target == ANY else one.target
        judged.append(replace(one, target=target, lift=float(lifts[target])))
    return judged


def _best_alternative(case: Case, candidate: Candidate) -> Candidate:
    places = [replace(candidate, parameters=one) for one in candidate.search.family.alternatives(candidate.parameters)]
    return max(_judged(case, places), key=lambda one: one.lift) if len(places) > 1 else candidate


def _lifts(case: Case, candidates: Sequence[Candidate], count: int) -> Tensor:
    """Candidates × classes."""
    pool = case.searching
    rows = torch.multinomial(aims_of(candidates).cover(pool.classes) + 1e-9, count, generator=case.generator)
    answers = case.twins.own.answers(one.trigger(pool.images[own]) for one, own in zip(candidates, rows, strict=True))
    return search_lifts(case, answers.model, answers.twin, rows)


def aims_of(candidates: Sequence[Candidate]) -> Aims:
    return Aims(torch.tensor([one.target for one in candidates]), torch.tensor([one.source for one in candidates]))
