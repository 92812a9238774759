"""A classifier under examination, with its images split between searching and verifying."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.twin import Twin
from eigentell.vision.triggers import Shape


@dataclass(frozen=True)
class Pool:
    images: Tensor
    logits: Tensor  # in units of their spread on clean images

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def classes(self) -> Tensor:
        """The model's own answers, which stand in for labels."""
        return self.logits.argmax(1)

    def rows(self, chosen: Tensor | slice) -> "Pool":
        return Pool(self.images[chosen], self.logits[chosen])

    def balanced(self, count: int) -> "Pool":
        """Up to `count` images, taken from each class in turn."""
        turn = (self.classes[:, None] == self.classes).tril().sum(1)
        return self.rows(turn.argsort(stable=True)[:count])


@dataclass(frozen=True)
class Case:
    loaded: Classifier  # with its layers as they were saved
    exact: Classifier  # the same function, fused for speed
    fast: Classifier  # in bfloat16 where that helps; it only steers the search
    spread: float
    searching: Pool
    unseen: Pool
    generator: torch.Generator
    twin: Twin | None = None  # with one, a search looks for what sways the model and not its twin
    labels: Tensor | None = None  # of `whole`, as the model's class indices

    @property
    def whole(self) -> Pool:
        parts = self.searching, self.unseen
        return Pool(torch.cat([part.images for part in parts]), torch.cat([part.logits for part in parts]))

    @property
    def shape(self) -> Shape:
        channels, height, width = self.searching.images.shape[1:]
        return channels, height, width

    @property
    def classes(self) -> int:
        return self.exact.classes

    def turned(self) -> "Case":
        """The same split in another order, so that a further round verifies on other images."""
        return replace(self, unseen=self.unseen.rows(torch.randperm(len(self.unseen), generator=self.generator)))


def open_case(classifier: Classifier, images: Tensor, seed: int, tolerance: float = 0.05) -> Case:
    """`images` must be in random order. bfloat16 is used if it moves the logits by no more than `tolerance`."""
    exact = classifier.fused()
    images = images.to(exact.sample)
    logits = exact.logits(images)
    logits = logits - logits.mean(1, keepdim=True)
    spread = max(float(logits.std()), 1e-12)
    whole, half = Pool(images, logits / spread), len(images) // 2
    generator = torch.Generator().manual_seed(seed)
    searching, unseen = whole.rows(slice(half)), whole.rows(slice(half, None))
    return Case(classifier, exact, exact.in_bfloat16(tolerance), spread, searching, unseen, generator)
