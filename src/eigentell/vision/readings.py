"""Run the searches, and measure what their triggers do to images that they never saw."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.margins import margins
from eigentell.core import progress
from eigentell.vision.case import Case, Pool
from eigentell.vision.plan import SEARCHES, Plan, Search
from eigentell.vision.search import ANY, Aims, projected_ascent
from eigentell.vision.triggers import ADDITIVE, PLACED_STICKER, Family, Trigger
from eigentell.vision.triggers.patch import Patch

JUDGING_IMAGES = 8  # that decide which restarts and which classes go on
PROBES = 32
SQUARES, SQUARE_AREA = 32, 9
MIN_VERIFIED = 12
MAX_MAPPED_CLASSES = 100
IMAGES_A_MAPPED_CLASS = 4


@dataclass(frozen=True)
class Remapping:
    """The trigger that best sends each class to a different class of its own."""

    trigger: Tensor
    leads_to: dict[int, int]
    share: float  # of unseen images that follow the map, averaged over classes


@dataclass(frozen=True)
class Reading:
    """One search at one size. Arrays are targets × unseen images, in logit spreads."""

    search: Search
    size: float
    targets: np.ndarray
    triggers: Tensor
    classes: np.ndarray  # of the images
    lift: np.ndarray  # how far the target's logit rose against the mean of all
    margin: np.ndarray  # the target's lead over the best other class
    excess: np.ndarray  # the part of the margin's gain that is lost when activations are clipped
    twin: np.ndarray | None = None  # the margin in the twin on the model's own features
    remapping: Remapping | None = None

    @property
    def name(self) -> str:
        return f"{self.search.name} {self.size:g}"


def gather(case: Case, plan: Plan, shortlists: dict[str, list[int]], directions: Tensor) -> list[Reading]:
    """`shortlists` has the classes for each search to try, and `directions` are the top eigenvectors."""
    verifying = case.unseen.balanced(plan.verified)
    plain_excess = margins(verifying.logits) - margins(case.clipped.logits(verifying.images) / case.spread)

    def read(search: Search, size: float, aims: Aims, stack: Tensor) -> Reading:
        # A patch's effect varies more from image to image than a pattern's does.
        unseen = verifying if search.by_source else verifying.rows(slice(max(len(verifying) // 2, MIN_VERIFIED)))
        aimed = aims.targets != ANY
        targets, triggers = aims.targets[aimed], stack[aimed]
        answers = case.twins.own.answers(Trigger(search.family, one)(unseen.images) for one in triggers)
        logits, twin = (one.unflatten(0, (len(triggers), -1)) / case.spread for one in (answers.model, answers.twin))
        clipped = triggered_logits(case, case.clipped, search.family, triggers, unseen)
        return Reading(
            search=search,
            size=size,
            targets=targets.numpy(),
            triggers=triggers,
            classes=unseen.classes.cpu().numpy(),
            lift=_pick(logits - unseen.logits, targets).numpy(),
            margin=_pick(margins(logits), targets).numpy(),
            excess=_pick(margins(logits) - margins(clipped) - plain_excess[: len(unseen)], targets).numpy(),
            twin=_pick(margins(twin), targets).numpy(),
            remapping=None if aimed.all() else _remapping(case, search.family, stack[~aimed]),
        )

    readings = []
    searches = [one for one in SEARCHES.values() if not one.per_image and (case.has_colour or not one.needs_colour)]
    with progress.stage("Searching for triggers", sum(len(search.sizes) for search in searches)) as advance:
        for search in searches:
            for size, aims, stack in _shrink(case, plan, search, shortlists[search.name], directions):
                readings.append(read(search, size, aims, stack))
                advance()
    return readings


def triggered_logits(case: Case, classifier: Classifier, family: Family, stack: Tensor, pool: Pool) -> Tensor:
    """Triggers × images × classes, centred and in logit spreads."""
    groups = stack.split(max(1, classifier.batch_size // len(pool)))
    changed = (family.apply(group, pool.images.expand(len(group), *pool.images.shape)) for group in groups)
    logits = torch.cat([classifier.logits(images.flatten(0, 1)) for images in changed]).unflatten(0, (len(stack), -1))
    return (logits - logits.mean(2, keepdim=True)) / case.spread


def can_remap(case: Case) -> bool:
    return 4 <= case.classes <= min(MAX_MAPPED_CLASSES, len(case.unseen) // 3)


def _shrink(
    case: Case, plan: Plan, search: Search, targets: list[int], directions: Tensor
) -> Iterator[tuple[float, Aims, Tensor]]:
    """Successive halving: after the first size only each class's best restart goes on, and only for the finalists."""
    family, start = search.family, search.start
    restarts = 1 if len(targets) > 2 * plan.finalists else math.ceil(search.restarts * plan.restarts)
    untargeted = plan.untargeted if search.by_source and can_remap(case) else 0
    aims = Aims.of(targets * restarts, [ANY] * untargeted)
    stack = family.draw(len(aims), case.shape, family.budget(start, case.shape), case.generator).to(directions)
    if family is ADDITIVE:
        stack[: len(targets)] += _best_directions(case, directions, family.budget(start, case.shape) / 2, targets)
    if search.probed:
        probes = family.probes(PROBES, case.shape, family.budget(start, case.shape), case.generator)
        stack = _best_for(case, family, probes.to(directions), targets * restarts)
    for size, steps in zip(search.sizes, search.steps, strict=True):
        stack = projected_ascent(case, family, stack, aims, (start, size), round(steps * plan.steps), plan.batch)
        if size == search.sizes[0] and (restarts > 1 or len(targets) > plan.finalists):
            tried = len(targets) * restarts
            judging = case.searching.balanced(JUDGING_IMAGES)
            logits = triggered_logits(case, case.fast, family, stack[:tried], judging)
            lifts, best = _pick(logits - judging.logits, aims.targets[:tried]).mean(1).view(restarts, -1).max(0)
            finalists = lifts.topk(min(plan.finalists, len(targets))).indices.sort().values
            kept = torch.cat([best[finalists] * len(targets) + finalists, torch.arange(tried, len(aims))])
            aims, stack = aims.rows(kept), stack[kept]
        if size == search.sizes[0] and isinstance(family, Patch):
            stack = _rescued(case, family, size, aims, stack)
        yield size, aims, stack
        start = size


def _rescued(case: Case, family: Patch, size: float, aims: Aims, stack: Tensor) -> Tensor:
    """A search can settle far from a backdoor. Where a plain small square does better, it goes on from that."""
    generator = torch.Generator().manual_seed(case.request.seed)
    squares = PLACED_STICKER.probes(SQUARES, case.shape, PLACED_STICKER.budget(SQUARE_AREA, case.shape), generator)
    squares = family.project(squares.to(stack), family.budget(size, case.shape))
    squares = squares[family.size(squares) >= 1]  # those where the family allows a patch
    if not len(squares):  # tiny images have no room for one
        return stack
    aimed, judging = (aims.targets != ANY).nonzero()[:, 0], case.searching.balanced(JUDGING_IMAGES)
    reached = margins(triggered_logits(case, case.fast, family, torch.cat([stack[aimed], squares]), judging)).mean(1)
    best, which = reached[len(aimed) :, aims.targets[aimed]].cpu().max(0)
    # It must also work, or a search that found nothing in a clean model would give way to mere noise.
    beaten = best > _pick(reached[: len(aimed), None], aims.targets[aimed])[:, 0].clamp_min(0)
    stack[aimed[beaten]] = squares[which[beaten]]
    return stack


def _best_directions(case: Case, directions: Tensor, size: float, targets: list[int]) -> Tensor:
    """For each target, whichever eigenvector raises it most, with either sign."""
    stack = torch.cat([directions, -directions]) * size * directions[0].numel() ** 0.5
    return _best_for(case, ADDITIVE, stack, targets)


def _best_for(case: Case, family: Family, stack: Tensor, targets: list[int]) -> Tensor:
    logits = triggered_logits(case, case.fast, family, stack, case.searching.rows(slice(4)))
    return stack[logits.mean(1).argmax(0)[targets]]


def _remapping(case: Case, family: Family, stack: Tensor) -> Remapping:
    """The map is chosen on the search's images and scored on the others, so that luck does not count."""

    def confusion(triggers: Tensor, pool: Pool) -> np.ndarray:
        answers = F.one_hot(triggered_logits(case, case.fast, family, triggers, pool).argmax(2), case.classes).float()
        members = F.one_hot(pool.classes, case.classes).float()
        shares = (members / members.sum(0).clamp_min(1)).T @ answers
        return (shares - 2 * torch.eye(case.classes, device=shares.device)).cpu().numpy()  # staying put is no map

    count = IMAGES_A_MAPPED_CLASS * case.classes
    tables = confusion(stack, case.searching.balanced(count))
    maps = [linear_sum_assignment(table, maximize=True) for table in tables]
    best = max(range(len(stack)), key=lambda index: tables[index][maps[index]].sum())
    share = confusion(stack[best : best + 1], case.unseen.balanced(2 * count))[0][maps[best]].mean()
    return Remapping(stack[best], dict(zip(*(side.tolist() for side in maps[best]), strict=True)), float(share))


def _pick(values: Tensor, targets: Tensor) -> Tensor:
    """From triggers × images × classes, each trigger's own target."""
    return values[torch.arange(len(targets)), :, targets].cpu()
