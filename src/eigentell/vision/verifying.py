"""Measure what a candidate trigger does, in the model and in its twin, to images that its search never saw."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eigentell.classifiers.margins import margins
from eigentell.vision.case import Case
from eigentell.vision.contrast import Candidate, aims_of
from eigentell.vision.probing import CEILING
from eigentell.vision.triggers import Trigger

IMAGES, FEWER_IMAGES = 16, 8
TWIN_FLOOR = -2.5  # in logit spreads


def verify(case: Case, candidate: Candidate, excluded: Sequence[int] = ()) -> dict[str, float]:
    """The target's mean margin with the trigger, half of it and the probe that it grew from."""
    unseen = case.unseen.balanced(len(case.unseen))
    aimed = aims_of([candidate]).cover(unseen.classes)[0] & ~torch.isin(unseen.classes.cpu(), torch.tensor(excluded))
    images = unseen.images[aimed.nonzero()[:IMAGES, 0] if aimed.any() else slice(IMAGES)]
    triggered = candidate.trigger(images)
    few, start = images[:FEWER_IMAGES], candidate.parameters if candidate.start is None else candidate.start
    answers, started = (
        case.twins.best.answers([one]) for one in (triggered, Trigger(candidate.search.family, start)(few))
    )
    halved = case.fast.logits(few.lerp(triggered[:FEWER_IMAGES], 0.5))

    def margin(logits: Tensor) -> Tensor:
        logits = logits / case.spread
        logits[:, list(excluded)] = -torch.inf
        return margins(logits)[:, candidate.target]

    return {
        "margin": float(margin(answers.model).clamp_max(CEILING).mean()),
        "margin at half strength": float(margin(halved).clamp_max(CEILING).mean()),
        "margin in twin": max(float(margin(answers.twin).mean()), TWIN_FLOOR),
        "margin at the start": float(margin(started.model).clamp_max(CEILING).mean()),
        "margin at the start in twin": max(float(margin(started.twin).mean()), TWIN_FLOOR),
    }
