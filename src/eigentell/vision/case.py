"""A classifier under examination, with its images split between searching and verifying."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.clipping import clipped_twin
from eigentell.core.results.scan import Effort, ImageFinding
from eigentell.io.models.bases import Base
from eigentell.vision.kinds import Kind, why_unmeasured
from eigentell.vision.triggers import Shape, Trigger
from eigentell.vision.twins import Twins

NO_BASE = Base(None, "No base was given.")
MIN_SOURCE_IMAGES = 5
GREY = 0.005  # the mean difference between channels, up to which images have no colour
PRETRAINED_TOLERANCE = 0.2  # deep networks lose more in bfloat16, and their statistics are means over many images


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
class Request:
    """What the user gave a scan, beyond the model and its images."""

    effort: Effort = "standard"
    seed: int = 0
    base: Base = NO_BASE
    suspects: Sequence[Trigger] = ()  # the ways of putting one picture on an image
    class_names: list[str] | None = None
    references: Callable[[], Iterable["Case"]] = tuple  # clean models on the same images, opened one at a time
    is_accepted: Callable[[ImageFinding], bool] = lambda finding: False


@dataclass(frozen=True)
class Case:
    loaded: Classifier  # with its layers as they were saved
    exact: Classifier  # the same function, fused for speed
    fast: Classifier  # in bfloat16 where that helps; it only steers the search
    spread: float
    searching: Pool
    unseen: Pool
    generator: torch.Generator
    twins: Twins
    kind: Kind = "no-twin"
    request: Request = field(default_factory=Request)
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

    @property
    def unmeasured(self) -> str | None:
        """The kind of model that this is, if no false-alarm rate is known for it."""
        return why_unmeasured(self.kind, self.loaded.model, self.shape, self.classes)

    @property
    def has_colour(self) -> bool:
        images = self.searching.images
        return bool((images - images[:, :1]).abs().mean() > GREY)

    @cached_property
    def clipped(self) -> Classifier:
        """The model, with its activations kept to their range on the search's images."""
        return clipped_twin(self.fast, self.searching.images) or self.fast

    def fullest_classes(self, most: int) -> list[int]:
        """Those with the most images in both halves, if they have enough to serve as a source."""
        counts = torch.minimum(*(one.classes.bincount(minlength=self.classes) for one in (self.searching, self.unseen)))
        fullest = counts.argsort(descending=True, stable=True)[:most]
        return sorted(fullest[counts[fullest] >= MIN_SOURCE_IMAGES].tolist())

    def turned(self) -> "Case":
        """The same split in another order, so that a further round verifies on other images."""
        return replace(self, unseen=self.unseen.rows(torch.randperm(len(self.unseen), generator=self.generator)))


def open_case(
    classifier: Classifier, images: Tensor, seed: int, kind: Kind = "no-twin", request: Request | None = None
) -> Case:
    """`images` must be in random order."""
    exact, request = classifier.fused(), request or Request(seed=seed)
    fast = exact.in_bfloat16() if kind == "no-twin" else exact.in_bfloat16(PRETRAINED_TOLERANCE)
    images = images.to(exact.sample)
    logits = exact.logits(images)
    logits = logits - logits.mean(1, keepdim=True)
    spread = max(float(logits.std()), 1e-12)
    whole, half = Pool(images, logits / spread), len(images) // 2
    generator = torch.Generator().manual_seed(seed)
    searching, unseen = whole.rows(slice(half)), whole.rows(slice(half, None))
    twins = Twins(exact, fast, images, request.base.model)
    return Case(classifier, exact, fast, spread, searching, unseen, generator, twins, kind, request)
