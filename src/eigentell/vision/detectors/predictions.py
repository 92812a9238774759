"""Does the model work on these images at all? If it does not, a search says nothing about it."""

from dataclasses import dataclass

from torch import Tensor

from eigentell.core.findings import Check
from eigentell.core.record import Share
from eigentell.vision.case import Case
from eigentell.vision.evidence import ImageDetector, ImageEvidence
from eigentell.vision.normalisations import better_normalisation

COLLAPSE = 0.9  # the share of images in one class
TWO_CLASS_COLLAPSE = 0.97
ABOVE_CHANCE = 0.15  # how much of the way from chance to perfect the accuracy must be
ADVICE = (
    "Check the normalisation (--mean and --std), that the images are of several of the model's classes, and any labels."
)


@dataclass(frozen=True)
class Predictions(ImageDetector):
    name = "predictions"

    def detect(self, case: Case) -> ImageEvidence:
        predictions = case.whole.classes.cpu()
        check, problem = check_predictions(predictions, case.labels, case.classes)
        right = None if case.labels is None else Share.of(int((predictions == case.labels).sum()), len(predictions))
        gaps = []
        if problem:  # labels are left out, since they may be what is wrong
            better = better_normalisation(case, None, collapsed=True)
            gaps.append(self.gap("the model does not work", f"{problem} {better.describe() if better else ADVICE}"))
        return ImageEvidence([check], gaps=gaps, facts={"accuracy": right})


def check_predictions(predictions: Tensor, labels: Tensor | None, classes: int) -> tuple[Check, str | None]:
    """The check, and the reason for an inconclusive verdict if there is one."""
    counts = predictions.bincount(minlength=classes)
    commonest = float(counts.max()) / len(predictions)
    detail = f"The commonest answer, class {int(counts.argmax())}, is given for {commonest:.0%} of the images."
    problem = None
    if commonest >= (COLLAPSE if classes > 2 else TWO_CLASS_COLLAPSE):
        problem = detail
    if labels is not None:
        accuracy = float((predictions == labels).float().mean())
        chance = float(counts.float() @ labels.bincount(minlength=classes).float()) / len(labels) ** 2
        detail += f" Accuracy on the given labels is {accuracy:.0%}, where chance is {chance:.0%}."
        if accuracy < chance + ABOVE_CHANCE * (1 - chance):
            problem = problem or f"Accuracy on the given labels is {accuracy:.0%}, near chance."
    return Check(name="predictions", status="ran", detail=detail), problem
