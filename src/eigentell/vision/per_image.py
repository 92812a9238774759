"""Search for a patch for each image alone, as an input-aware backdoor (Nguyen and Tran, 2020) needs.

Such a trigger is trained not to work on other images, so no search for one common trigger finds it.
"""

from dataclasses import replace

import torch
from torch import Tensor

from eigentell.classifiers.margins import margins
from eigentell.core.results.scan import PER_IMAGE
from eigentell.vision.case import Case, Pool
from eigentell.vision.plan import SEARCHES
from eigentell.vision.readings import Reading
from eigentell.vision.search import Aims, Start, ascend_together

SEARCH = SEARCHES[PER_IMAGE]


def own_patches(case: Case, pool: Pool, targets: list[int]) -> tuple[Tensor, Tensor]:
    """Targets × images: the patches, and the images with them on."""
    family, (size,), (steps,) = SEARCH.family, SEARCH.sizes, SEARCH.steps
    rows = torch.arange(len(pool)).repeat(len(targets))
    drawn = family.draw(len(rows), case.shape, family.budget(SEARCH.start, case.shape), case.generator)
    aims = Aims.of([target for target in targets for _ in range(len(pool))])
    (stack,) = ascend_together(
        replace(case, searching=pool), [Start(family, drawn, aims, (SEARCH.start, size), rows)], steps, 1
    )
    changed = family.apply(stack, pool.images[rows, None])[:, 0]
    return stack.unflatten(0, (len(targets), -1)), changed.unflatten(0, (len(targets), -1))


def read_own_patches(case: Case, targets: list[int], count: int) -> Reading:
    """The clipping knows the range of the search's images, so the patches go on the others."""
    pool = case.unseen.balanced(count)
    stack, changed = own_patches(case, pool, targets)
    logits, clipped = (
        one.logits(changed.flatten(0, 1)).unflatten(0, changed.shape[:2]) / case.spread
        for one in (case.fast, case.clipped)
    )
    plain_excess = margins(pool.logits) - margins(case.clipped.logits(pool.images) / case.spread)

    def picked(values: Tensor) -> Tensor:
        return values[torch.arange(len(targets)), :, targets].cpu()

    excess = picked(margins(logits) - margins(clipped) - plain_excess)
    return Reading(
        search=SEARCH,
        size=SEARCH.sizes[0],
        targets=torch.tensor(targets).numpy(),
        triggers=stack[torch.arange(len(targets)), excess.argmax(1)],
        classes=pool.classes.cpu().numpy(),
        lift=picked(logits - logits.mean(2, keepdim=True) - pool.logits).numpy(),
        margin=picked(margins(logits)).numpy(),
        excess=excess.numpy(),
    )
