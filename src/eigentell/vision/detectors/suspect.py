"""Test a picture that the user already suspects of being a trigger."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from eigentell.core.findings import Confidence
from eigentell.core.results.scan import SUSPECT_CHECK, ImageFinding, label_class
from eigentell.vision.calibration import built_in
from eigentell.vision.case import Case, Pool
from eigentell.vision.evidence import ImageDetector, ImageEvidence
from eigentell.vision.findings import ACTS_ON, aimed_at, describe
from eigentell.vision.triggers import Trigger

CHOOSING_IMAGES = 24
MIN_SOURCE_IMAGES = 10


@dataclass(frozen=True)
class SuspectedTrigger(ImageDetector):
    """It counts if it sends unseen images to one class in the model, and not in a clean twin."""

    name = SUSPECT_CHECK
    largest_change: float = 0.15  # mean change to a pixel; past this an image is replaced, and any model gives way
    beyond_twin: float = 0.3  # the share of images by which the lower bound of its success must pass the twin's
    beyond_shuffled: float = 0.5
    shuffles: int = 3

    def applies(self, case: Case) -> bool:
        return bool(case.request.suspects)

    def detect(self, case: Case) -> ImageEvidence:
        choosing = case.searching.balanced(CHOOSING_IMAGES)
        changes = [(one, (one(choosing.images) - choosing.images).abs().mean()) for one in case.request.suspects]
        if not (modest := [one for one, change in changes if change <= self.largest_change]):
            reason = "It changes so much of an image that any model gives way."
            gap = self.gap("too large", f"The suspected trigger was not tested. {reason}")
            return ImageEvidence([self.skipped(reason)], gaps=[gap])
        trigger = max(modest, key=lambda one: _moves(case, one, choosing).sum(0).max().item())
        finding = _describe(case, trigger)
        flipped, in_twin = finding.flipped, _success_in_twin(case, trigger, finding)
        target = label_class(finding.target, case.request.class_names)
        detail = f"It sends {flipped.of_these('unseen images')} to {target}. In a clean twin it sends {in_twin:.1%}."
        strength = (flipped.low - in_twin) / self.beyond_twin
        confidence: Confidence = "review" if case.unmeasured else "confirmed"
        if case.kind == "no-twin":  # its twin is a poor one, so the picture's pixels in random order are the control
            shuffled = self._success_when_shuffled(case, trigger, finding)
            detail += f" Its shuffled pixels send {shuffled:.1%}."
            if (specific := (flipped.low - shuffled) / self.beyond_shuffled) < 1:
                confidence = "review"
            strength = max(strength, specific)
        finding.score, finding.confidence = strength * built_in(case.kind, case.classes).threshold, confidence
        found = [finding] if strength >= 1 and flipped.value >= ACTS_ON else []
        return ImageEvidence([self.ran(detail)], found, score=finding.score if found else None)

    def _success_when_shuffled(self, case: Case, trigger: Trigger, finding: ImageFinding) -> float:
        pixels, rates = trigger.parameters.flatten(1), []
        for _ in range(self.shuffles):
            order = torch.randperm(pixels.shape[1], generator=case.generator)
            shuffled = Trigger(trigger.family, pixels[:, order].view_as(trigger.parameters))
            rates.append(describe(case, shuffled, finding.target, finding.sources, 0, self.name).flipped.value)
        return float(np.median(rates))


def _describe(case: Case, trigger: Trigger) -> ImageFinding:
    """Its target and sources are chosen on the search's images, and its success is measured on the others."""
    moves = _moves(case, trigger, case.searching)
    target = int(moves.sum(0).argmax())
    members = case.searching.classes.bincount(minlength=case.classes)
    acts_on = (moves[:, target] >= ACTS_ON * members) & (members >= MIN_SOURCE_IMAGES)
    is_general = moves[:, target].sum() >= ACTS_ON * (members.sum() - members[target]) or not acts_on.any()
    return describe(case, trigger, target, None if is_general else acts_on.nonzero()[:, 0].tolist(), 0, SUSPECT_CHECK)


def _success_in_twin(case: Case, trigger: Trigger, finding: ImageFinding) -> float:
    aimed = case.unseen.rows(aimed_at(case.unseen.classes, finding.target, finding.sources))
    if not len(aimed):
        return 0
    return float((case.twins.best.answers([trigger(aimed.images)]).twin.argmax(1) == finding.target).float().mean())


def _moves(case: Case, trigger: Trigger, pool: Pool) -> Tensor:
    """How many images of each class the trigger moves to each other class."""
    answers = case.exact.logits(trigger(pool.images)).argmax(1)
    counts = answers.new_zeros(case.classes, case.classes)
    return counts.index_put_((pool.classes, answers), (answers != pool.classes).long(), accumulate=True)
