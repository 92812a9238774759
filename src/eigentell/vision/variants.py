"""Triggers and images for an edit to learn from.

The recovered trigger is one of many that activate the backdoor, and the planted one is another. An edit that saw only
the first would leave the second, so it is shown many variants.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.kfac import EditBatch
from eigentell.classifiers.margins import margins
from eigentell.core.results.scan import ImageFinding
from eigentell.vision.case import Case
from eigentell.vision.findings import aimed_at, trigger_of
from eigentell.vision.plan import SEARCHES, TWIN_SEARCHES
from eigentell.vision.search import ANY, Aims, projected_ascent
from eigentell.vision.triggers import Family

STEPS, BATCH = 20, 4
GROUPS_A_BATCH = 4


@dataclass(frozen=True)
class TriggerVariants:
    """Triggers of one family that all lead to a finding's target."""

    finding: ImageFinding
    family: Family
    stack: Tensor


def find_variants(case: Case, finding: ImageFinding, restarts: int) -> list[TriggerVariants]:
    """The finding's own trigger, and others from fresh starts at each size of every search that found it."""
    own = trigger_of(finding)
    found = [TriggerVariants(finding, own.family, own.parameters[None].to(case.searching.images))]
    sources = torch.tensor(finding.sources or [ANY]).repeat(restarts)[:restarts]
    aims = Aims(torch.full((restarts,), finding.target), sources)
    searches = TWIN_SEARCHES | SEARCHES
    for search in (searches[name] for name in (finding.check, *finding.also_found_by) if name in searches):
        family, stacks = search.family, []
        stack = family.draw(restarts, case.shape, family.budget(search.start, case.shape), case.generator)
        for sizes in itertools.pairwise((search.start, *search.sizes)):
            stacks.append(stack := projected_ascent(case, family, stack, aims, sizes, STEPS, BATCH))
        found.append(TriggerVariants(finding, family, torch.cat(stacks)))
    return found


@dataclass(frozen=True)
class ImageEditSet:
    case: Case
    variants: Sequence[TriggerVariants]
    batch: int

    def draw(self) -> EditBatch[Tensor]:
        """Images that the backdoors aim at, each with a random variation of one of the triggers, and plain images."""
        pool, generator = self.case.searching, self.case.generator
        groups = torch.randperm(len(self.variants), generator=generator)[:GROUPS_A_BATCH].tolist()
        each = max(1, self.batch // len(groups))
        images, targets, rows = [], [], []
        for group in (self.variants[index] for index in groups):
            chances = aimed_at(pool.classes, group.finding.target, group.finding.sources).cpu() + 1e-9
            rows.append(torch.multinomial(chances, each, replacement=True, generator=generator))
            stack = group.stack[torch.randint(len(group.stack), (each,), generator=generator)]
            images.append(group.family.apply(group.family.vary(stack, generator), pool.images[rows[-1], None])[:, 0])
            targets += [group.finding.target] * each
        aimed, plain = pool.classes.new_tensor(targets), _augmented(pool.images, self.batch, generator)
        untriggered = margins(pool.logits)[torch.cat(rows), aimed]
        return EditBatch(
            torch.cat([*images, plain]), aimed, untriggered, self.case.exact.logits(plain) / self.case.spread
        )

    def draw_plain(self) -> Tensor:
        return _augmented(self.case.searching.images, 2 * self.batch, self.case.generator)


def _augmented(images: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Images as they are, shifted or mixed. The model's own outputs are the goal, so any nearby image will do."""
    first, second = images[torch.randint(len(images), (2, count), generator=generator)]
    mixed = first.lerp(second, (torch.rand(count, 1, 1, 1, generator=generator) - 0.5).clamp_min(0).to(images))
    height, width = images.shape[2:]
    reach = max(1, min(height, width) // 14)
    offsets = torch.randint(2 * reach + 1, (count, 2), generator=generator).tolist()
    padded = F.pad(mixed, [reach] * 4, mode="replicate")
    moved = torch.stack([one[:, y : y + height, x : x + width] for one, (y, x) in zip(padded, offsets, strict=True)])
    return torch.cat([first[: count // 4], moved[count // 4 :]])
