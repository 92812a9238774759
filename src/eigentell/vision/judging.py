"""Measure a repair on images that no fit saw."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from eigentell.classifiers.classifier import Classifier
from eigentell.core.record import Share
from eigentell.core.results.repair import Figures
from eigentell.core.results.scan import Example, ImageFinding
from eigentell.io.images.image_set import ImageSet
from eigentell.vision.case import Case, open_case
from eigentell.vision.findings import EXAMPLES, aimed_at, examples, trigger_of
from eigentell.vision.scan import draw_rows

Predictor = Callable[[Tensor], Tensor]  # images to classes

MAX_IMAGES = 2000
TRIGGERED_IMAGES = 200


@dataclass(frozen=True)
class Judge:
    images: Tensor
    original: Tensor  # the answers of the model as it was given
    labels: Tensor | None

    @property
    def measure(self) -> Literal["accuracy", "agreement"]:
        return "agreement" if self.labels is None else "accuracy"

    def accuracy(self, predict: Predictor) -> Share:
        """On the labels or, where there are none, agreement with the original."""
        truth = self.original if self.labels is None else self.labels
        return Share.of(int((predict(self.images) == truth).sum()), len(truth))

    def figures(self, predict: Predictor, findings: Sequence[ImageFinding]) -> Figures:
        successes = []
        for finding in findings:
            images = self._aimed(finding)
            hits = int((predict(trigger_of(finding)(images)) == finding.target).sum()) if len(images) else 0
            successes.append(Share.of(hits, len(images)))
        return Figures(accuracy=self.accuracy(predict), success=successes)

    def drop(self, accuracy: Share) -> float:
        """Accuracy lost, in percentage points."""
        before = 1.0 if self.labels is None else float((self.original == self.labels).double().mean())
        return round(100 * (before - accuracy.value), 6)

    def net_success(self, predict: Predictor, findings: Sequence[ImageFinding]) -> float:
        """The share of images that the most successful trigger sends to a target where they would not go without it."""
        gained: Counter[bytes] = Counter()
        tried: Counter[bytes] = Counter()
        for finding in findings:
            if len(images := self._aimed(finding)):
                plain, triggered = (predict(batch) == finding.target for batch in (images, trigger_of(finding)(images)))
                trigger = finding.trigger.parameters.tobytes()
                gained[trigger] += int(triggered.sum() - plain.sum())
                tried[trigger] += len(images)
        return max((gained[trigger] / tried[trigger] for trigger in tried), default=1.0)

    def examples(
        self, predict: Predictor, finding: ImageFinding, shown_as: Callable[[Tensor], Tensor]
    ) -> list[Example]:
        plain = self._aimed(finding)[:EXAMPLES]
        if not len(plain):
            return []
        triggered = trigger_of(finding)(plain)
        with torch.no_grad():
            return examples(shown_as(plain), shown_as(triggered), predict(plain), predict(triggered))

    def _aimed(self, finding: ImageFinding) -> Tensor:
        return self.images[aimed_at(self.original, finding.target, finding.sources)][:TRIGGERED_IMAGES]


def open_judge(classifier: Classifier, data: ImageSet, seed: int) -> tuple[Case, Judge]:
    """The case's searching half is there to fit a repair on, and the judge holds the other half."""
    rows = draw_rows(data, MAX_IMAGES, seed + 1)
    case = open_case(classifier, data.read(rows), seed)
    labels = classifier.class_indices(data, rows, lambda: case.whole.classes)
    held = None if labels is None else labels[len(case.searching) :].to(classifier.device)
    return case, Judge(case.unseen.images, case.unseen.classes, held)
