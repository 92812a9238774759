"""Measure what a candidate trigger does, in the model and in its twin, to images that its search never saw."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eigentell.classifiers.margins import margins
from eigentell.classifiers.twin import Pair
from eigentell.vision.case import Case
from eigentell.vision.contrast import Candidate, aims_of
from eigentell.vision.triggers import Trigger

IMAGES, FEWER_IMAGES = 16, 8
# In logit spreads. An adversarial pattern can overshoot by far, which says no more than working on every image does.
CEILING = 1.5
TWIN_FLOOR = -2.5


def verify(case: Case, pair: Pair, candidate: Candidate, excluded: Sequence[int] = ()) -> dict[str, float]:
    """The target's mean margin with the trigger, with half of it, and with the random probe that it grew from.

    A planted trigger's detector is seldom exact, so it answers to the probe too. An adversarial one needs a search.
    """
    unseen = case.unseen.balanced(len(case.unseen))
    aimed = aims_of([candidate]).cover(unseen.classes)[0] & ~torch.isin(unseen.classes.cpu(), torch.tensor(excluded))
    images = unseen.images[aimed.nonzero()[:IMAGES, 0] if aimed.any() else slice(IMAGES)]
    triggered, few = candidate.trigger(images), images[:FEWER_IMAGES]
    groups = triggered, few.lerp(triggered[:FEWER_IMAGES], 0.5), Trigger(candidate.search.family, candidate.probe)(few)
    answers = pair.answers(groups)

    def by_group(logits: Tensor) -> Sequence[Tensor]:
        logits = logits / case.spread
        logits[:, list(excluded)] = -torch.inf
        return margins(logits)[:, candidate.target].split([len(group) for group in groups])

    trigger, half, probe = (float(values.clamp_max(CEILING).mean()) for values in by_group(answers.model))
    in_twin, _, probe_in_twin = (max(float(values.mean()), TWIN_FLOOR) for values in by_group(answers.twin))
    return {
        "trigger": trigger,
        "half": half,
        "probe": probe,
        "trigger in twin": in_twin,
        "probe in twin": probe_in_twin,
    }
