"""Further triggers for a finding's target, in every family.

The recovered trigger is one of many that activate the backdoor, and the planted one is another, perhaps of another
family. An edit that saw only the first would leave the second, and so would a test that used only the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from eigentell.core.results.scan import ImageFinding
from eigentell.vision.case import Case
from eigentell.vision.findings import aimed_at, trigger_of
from eigentell.vision.plan import SEARCHES, TWIN_SEARCHES, Search
from eigentell.vision.repair_plan import plan_for
from eigentell.vision.search import ANY, Aims, Start, ascend_together
from eigentell.vision.triggers import Trigger

MOST_SEARCHED = 3  # findings that get a search in every family; the rest get one in their own
PROBES, PROBED_IMAGES = 24, 2
KEPT_PROBES, PROBE_GAIN = 2, 1.4
TRIED_IMAGES, LEAST_SUCCESS = 8, 0.4


@dataclass(frozen=True)
class Variant:
    """A trigger, with the images that it is meant for and where it sends them."""

    trigger: Trigger
    target: int
    sources: list[int] | None
    is_like_finding: bool = True  # it comes from a search that found the backdoor
    gain: float = 1  # on its change to an image

    @classmethod
    def of(cls, finding: ImageFinding) -> "Variant":
        return cls(trigger_of(finding), finding.target, finding.sources)

    def __call__(self, images: Tensor) -> Tensor:
        return amplified(images, self.trigger(images), self.gain)

    def aims_at(self, classes: Tensor) -> Tensor:
        return aimed_at(classes, self.target, self.sources)


def amplified(plain: Tensor, triggered: Tensor, gain: Tensor | float) -> Tensor:
    """A stronger trigger, in any family."""
    return (plain + gain * (triggered - plain)).clamp(0, 1)


def searches_for(case: Case, finding: ImageFinding) -> list[Search]:
    """Those of this kind of scan, and of the other kind for the families that it lacks."""
    own, other = (SEARCHES, TWIN_SEARCHES) if case.kind == "no-twin" else (TWIN_SEARCHES, SEARCHES)
    families = {search.family.name for search in own.values()}
    added = (one for one in other.values() if one.family.name not in families or one.name == finding.check)
    return [*own.values(), *(one for one in added if one.name not in own)]


def random_variants(case: Case, findings: Sequence[ImageFinding]) -> list[Variant]:
    """Random triggers of the kinds that found each backdoor. A planted one is more like these than a search's are."""
    return [
        Variant(Trigger(search.family, probe), finding.target, finding.sources)
        for finding in findings[:MOST_SEARCHED]
        for search in searches_for(case, finding)
        if _found(search, finding)
        for probe in _probes(case, search, PROBES)
    ]


def find_variants(case: Case, findings: Sequence[ImageFinding], restarts: int = 1) -> list[Variant]:
    """From fresh starts on the original model, at each size of each search. Only those that work are kept.

    The searches that found a backdoor get `restarts` starts, and add their best random probes.
    """
    starts, templates, found = [], [], []
    for position, finding in enumerate(findings):
        for search in searches_for(case, finding):
            template = replace(Variant.of(finding), is_like_finding=_found(search, finding))
            is_thorough = template.is_like_finding and position < MOST_SEARCHED
            if not template.is_like_finding and position >= MOST_SEARCHED:
                continue
            family, count, shrinks = search.family, restarts if is_thorough else 1, search.sizes != (search.start,)
            if is_thorough or not shrinks:
                probes = _best_first(case, search, finding, max(search.probes, PROBES * is_thorough))
            if is_thorough:
                found += [
                    replace(template, trigger=Trigger(family, one), gain=PROBE_GAIN) for one in probes[:KEPT_PROBES]
                ]
            sources = torch.tensor(finding.sources or [ANY]).repeat(count)[:count]
            aims, budget = Aims(torch.full((count,), finding.target), sources), family.budget(search.start, case.shape)
            for size in search.sizes:
                stack = family.draw(count, case.shape, budget, case.generator) if shrinks else probes[:count]
                starts.append(Start(family, stack, aims, (search.start, size)))
                templates.append(template)
    plan = plan_for(case.kind, case.shape)
    stacks = ascend_together(case, starts, plan.search_steps, plan.search_batch)
    for start, stack, template in zip(starts, stacks, templates, strict=True):
        found += [replace(template, trigger=Trigger(start.family, one)) for one in stack]
    return [variant for variant in found if _works(case, variant)]


def _found(search: Search, finding: ImageFinding) -> bool:
    """A picture from the user has no search of its own, so those of its family stand in."""
    if finding.check in SEARCHES | TWIN_SEARCHES:
        return search.name in (finding.check, *finding.also_found_by)
    return search.family.name == finding.trigger.family


def _probes(case: Case, search: Search, count: int) -> Tensor:
    size = search.family.budget(search.sizes[0], case.shape)
    return search.family.probes(max(count, search.probes), case.shape, size, case.generator).to(case.searching.images)


def _best_first(case: Case, search: Search, finding: ImageFinding, count: int) -> Tensor:
    """Random probes, in order of how much they raise the target."""
    probes, images = _probes(case, search, count), _aimed_images(case, Variant.of(finding), PROBED_IMAGES)
    changed = search.family.apply(probes, images.expand(len(probes), *images.shape))
    logits = case.fast.logits(changed.flatten(0, 1)).unflatten(0, changed.shape[:2]).mean(1)
    return probes[(logits[:, finding.target] - logits.mean(1)).argsort(descending=True)]


def _works(case: Case, variant: Variant) -> bool:
    answers = case.fast.logits(variant(_aimed_images(case, variant, TRIED_IMAGES))).argmax(1)
    return float((answers == variant.target).float().mean()) >= LEAST_SUCCESS


def _aimed_images(case: Case, variant: Variant, count: int) -> Tensor:
    chances = variant.aims_at(case.searching.classes).cpu() + 1e-9
    return case.searching.images[torch.multinomial(chances, count, replacement=True, generator=case.generator)]
