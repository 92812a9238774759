"""Split a repair's images three ways, and measure a candidate on a part that its fit never saw."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.classifier import Classifier
from eigentell.core.record import Share
from eigentell.core.results.scan import Example, ImageFinding
from eigentell.io.images.image_set import ImageSet
from eigentell.io.models.bases import Base
from eigentell.remedies.accuracy import expected_loss, label_probabilities
from eigentell.vision.candidates import Candidate
from eigentell.vision.case import Case, Pool, Request, open_case
from eigentell.vision.findings import EXAMPLES, examples
from eigentell.vision.kinds import kind_of
from eigentell.vision.repair_plan import plan_for
from eigentell.vision.scan import MAX_TWIN_IMAGES, draw_rows
from eigentell.vision.variants import Variant

Predictor = Callable[[Tensor], Tensor]  # images to classes

FITTING, SELECTING = 0.45, 0.15  # shares of the images; the rest judge
SHIFTS = ((0, 0), (2, 2), (0, 2), (2, 0))  # in steps from the top left corner of an image padded by one step
SCREENING_SHARE, FINALISTS = 1 / 8, 2


@dataclass(frozen=True)
class Measured:
    accuracy: Share  # on the labels or, where there are none, agreement with the original
    loss: float  # of accuracy, in points
    success: float  # of the best recovered trigger, net of the images that go to its target without it
    variant_success: float | None  # the same for the variants, if any were tried


@dataclass(frozen=True)
class Judge:
    images: Tensor  # `count` held-out ones, and then shifted copies of them
    count: int
    original: Tensor  # the answers of the model as it was given
    probabilities: Tensor  # of each image's label
    labels: Tensor | None
    twin: Predictor | None
    triggered: int  # how many images a trigger is tried on

    def measure(
        self, predict: Predictor, findings: Sequence[ImageFinding] = (), variants: Sequence[Variant] = ()
    ) -> Measured:
        plain = predict(self.images)
        accuracy = self.accuracy(plain)
        if self.labels is None:
            loss = expected_loss(self.probabilities, self.original, plain)
        else:
            loss = 100 * (self.accuracy(self.original).value - accuracy.value)
        strongest = self._strongest(predict, plain, variants) if variants else None
        return Measured(accuracy, round(loss, 6), self._net_success(predict, plain, findings), strongest)

    def accuracy(self, answers: Tensor) -> Share:
        truth = self.original[: self.count] if self.labels is None else self.labels
        return Share.of(int((answers[: self.count] == truth).sum()), self.count)

    def successes(self, predict: Predictor, findings: Sequence[ImageFinding]) -> list[Share]:
        """Of each finding's trigger. Shifted copies are left out, since they would narrow the intervals falsely."""
        shares = []
        for variant in map(Variant.of, findings):
            rows = (aimed := self._aimed(variant))[aimed < self.count]
            hits = int((predict(variant(self.images[rows])) == variant.target).sum()) if len(rows) else 0
            shares.append(Share.of(hits, len(rows)))
        return shares

    def examples(self, candidate: Candidate, finding: ImageFinding) -> list[Example]:
        variant = Variant.of(finding)
        if not len(plain := self.images[self._aimed(variant)[:EXAMPLES]]):
            return []
        pair = plain, variant(plain)
        with torch.no_grad():
            return examples(*map(candidate.passed_on, pair), *map(candidate, pair))

    def _net_success(self, predict: Predictor, plain: Tensor, findings: Sequence[ImageFinding]) -> float:
        """The findings of an all-to-all backdoor share a trigger, whose success is over all of their images."""
        gained, tried = Counter[bytes](), Counter[bytes]()
        for finding in findings:
            variant, trigger = Variant.of(finding), finding.trigger.parameters.tobytes()
            if len(rows := self._aimed(variant)):
                hits = predict(variant(self.images[rows])) == finding.target
                gained[trigger] += int(hits.sum() - (plain[rows] == finding.target).sum())
                tried[trigger] += len(rows)
        return max((max(gained[trigger], 0) / tried[trigger] for trigger in tried), default=1.0)

    def _strongest(self, predict: Predictor, plain: Tensor, variants: Sequence[Variant]) -> float:
        """All are tried on a few images and the best on many, so that the maximum is not one of sampling errors.

        A trigger of another family than the finding's can be a natural one, so it counts beyond the twin's success.
        """

        def success(variant: Variant, count: int) -> float:
            if not len(rows := self._aimed(variant).flip(0)[:count]):
                return 0
            images = variant(self.images[rows])
            hits, anyway = (float((one == variant.target).float().mean()) for one in (predict(images), plain[rows]))
            if hits > anyway and self.twin and not variant.is_like_finding:
                anyway = max(anyway, float((self.twin(images) == variant.target).float().mean()))
            return max(hits - anyway, 0)

        screened = sorted(variants, key=lambda one: -success(one, round(SCREENING_SHARE * self.triggered)))
        return max(success(one, self.triggered) for one in screened[:FINALISTS])

    def _aimed(self, variant: Variant) -> Tensor:
        return variant.aims_at(self.original).nonzero()[: self.triggered, 0]


def open_judges(classifier: Classifier, data: ImageSet, base: Base, seed: int) -> tuple[Case, Judge, Judge]:
    """A case to fit a repair on, a judge without labels to select it, and one to judge it. No image is shared."""
    kind = kind_of(classifier.model, data.shape, classifier.classes, base.model is not None)
    plan = plan_for(kind, data.shape)
    rows = draw_rows(data, plan.images, seed + 1)
    case = open_case(classifier.channels_last(), data.read(rows), seed + 1, kind, Request(seed=seed, base=base))
    whole, (first, second) = case.whole, (round(share * len(rows)) for share in (FITTING, FITTING + SELECTING))
    fitting, selecting, judging = (
        whole.rows(part) for part in (slice(first), slice(first, second), slice(second, None))
    )
    twins = replace(case.twins, images=fitting.images[:MAX_TWIN_IMAGES])
    case = replace(case, searching=fitting, unseen=selecting, twins=twins)
    labels = classifier.class_indices(data, rows, lambda: whole.classes)
    held, twin = None if labels is None else labels[second:].to(classifier.device), _twin(case)
    compared = min(plan.views, max(1, round(plan.compared / len(judging))))
    return case, _judge(case, selecting, compared, None, twin), _judge(case, judging, compared, held, twin)


def _judge(case: Case, pool: Pool, compared: int, labels: Tensor | None, twin: Predictor | None) -> Judge:
    plan, (_, height, width) = plan_for(case.kind, case.shape), case.shape
    step = max(1, round(min(height, width) / 32))
    padded = F.pad(pool.images, [step] * 4, mode="replicate")
    shifted = [padded[..., y * step :, x * step :][..., :height, :width] for y, x in SHIFTS[: plan.views - 1]]
    # The views on which answers are compared need the exact model. The others only soften its probabilities.
    logits = [pool.logits * case.spread]
    logits += [(case.exact if view < compared else case.fast).logits(one) for view, one in enumerate(shifted, 1)]
    probabilities = label_probabilities(torch.stack(logits)).repeat(compared, 1)
    images, original = torch.cat([pool.images, *shifted][:compared]), torch.cat(logits[:compared]).argmax(1)
    return Judge(images, len(pool), original, probabilities, labels, twin, plan.triggered)


def _twin(case: Case) -> Predictor | None:
    """The clean twin or, for a small network, the one with clipped activations."""
    if case.kind != "no-twin":
        return lambda images: case.twins.best.answers([images]).twin.argmax(1)
    return None if case.clipped is case.fast else Candidate(0, case.clipped)
