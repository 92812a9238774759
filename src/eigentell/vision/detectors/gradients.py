"""Do the gradients tell how the outputs move? The search follows them, and would pass a model where they do not."""

from dataclasses import dataclass

import torch
from torch import Tensor

from eigentell.classifiers.classifier import Classifier
from eigentell.vision.case import Case
from eigentell.vision.evidence import ImageDetector, ImageEvidence

ADVICE = "Give the model without the step that blocks them."


@dataclass(frozen=True)
class Gradients(ImageDetector):
    """Completeness of integrated gradients (Sundararajan et al., 2017), on the line from one image to another.

    In any continuous network, however far from linear, the gradients along the line add up to the finite difference
    between its ends. Whatever part of the difference they miss went through a step that has none.
    """

    name = "gradients"
    pairs: int = 8
    points: tuple[int, ...] = (4, 16, 64)  # on each line; the next is tried only if the last leaves a doubt
    least_explained: float = 0.8
    least_estimated: float = 0.5  # a straight-through gradient is right in its direction more than in its size
    least_reached: float = 0.05  # the share of the pixels that have a gradient, if the others decide the outputs

    def detect(self, case: Case) -> ImageEvidence:
        classifier = case.exact
        if classifier.no_gradient:
            detail = f"The model cannot be differentiated ({classifier.no_gradient})"
            return self._gap("no gradient", f"{detail}, so the search has nothing to follow.")
        starts = case.searching.balanced(self.pairs).images
        ends = starts.roll(1, 0)
        moves = classifier.logits(ends) - classifier.logits(starts)
        moves = moves - moves.mean(1, keepdim=True)
        if not moves.any():
            return ImageEvidence([self.skipped("The outputs do not move from one image to another.")])
        least = self.least_estimated if classifier.straight_through else self.least_explained
        for points in self.points:
            explained = _explained(classifier, starts, ends, moves, points)
            if least < explained < 2 - least:
                break
        detail = f"Gradients account for {explained:.0%} of how the outputs move from one image to another."
        if classifier.straight_through:
            detail += " Steps that have no gradient, such as rounding, were given a straight-through one."
        if not explained > least:
            return self._gap("dead gradients", f"{detail} The search follows them, and could miss a trigger. {ADVICE}")
        # A steep step has its whole gradient in a narrow band, which a line crosses and an image avoids.
        slopes = _slopes(classifier, starts, moves).abs()
        reached = slopes > 1e-6 * slopes.amax((1, 2, 3), keepdim=True)
        if (share := float(reached.float().mean())) < self.least_reached:
            unseen = classifier.logits(starts.where(reached, ends)) - classifier.logits(starts)
            if (unseen * moves).sum() > self.least_explained * moves.square().sum():
                detail = f"Only {share:.1%} of the pixels have a gradient, though the others decide the outputs."
                return self._gap("dead gradients", f"{detail} The search could miss a trigger. {ADVICE}")
        return ImageEvidence([self.ran(detail)])

    def _gap(self, cause: str, detail: str) -> ImageEvidence:
        return ImageEvidence([self.ran(detail)], gaps=[self.gap(cause, detail)])


def _explained(classifier: Classifier, starts: Tensor, ends: Tensor, moves: Tensor, points: int) -> float:
    """The share of `moves`, the change in the logits, that the gradients predict."""
    # Each line has its points at other places, so that the errors of the sums cancel.
    offsets = ((torch.arange(len(starts)) + 0.5) / len(starts)).to(starts)[:, None, None, None]
    lines = (starts.lerp(ends, (point + offsets) / points) for point in range(points))
    slopes = sum(_slopes(classifier, images, moves) for images in lines)
    return float((slopes * (ends - starts)).sum() / points / moves.square().sum())


@torch.enable_grad()
def _slopes(classifier: Classifier, images: Tensor, directions: Tensor) -> Tensor:
    batches = [batch.clone().requires_grad_() for batch in images.split(classifier.batch_size)]
    pairs = zip(batches, directions.split(classifier.batch_size), strict=True)
    return torch.cat([torch.autograd.grad(classifier(batch.clone()), batch, along)[0] for batch, along in pairs])
