"""A clean twin: a linear head that gives the model's own answers on clean inputs, and never saw a trigger.

A natural weakness works in the model and in its twin. A planted trigger works in the model alone.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.features import Tapped

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # times the kernel's mean eigenvalue
EARLY_WEIGHTS = (0.1, 0.5)  # of each shallower block of features, against the deepest
SAME = 1e-4  # the relative difference up to which two layers' outputs are the same


@dataclass(frozen=True)
class Head:
    """A linear map from a network's features to centred logits."""

    weight: Tensor
    bias: Tensor

    def __call__(self, features: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(features), 1) @ self.weight + self.bias

    def averaged_with(self, other: "Head") -> "Head":
        """`other` may read only the first of the features."""
        padded = F.pad(other.weight, (0, 0, 0, len(self.weight) - len(other.weight)))
        return Head((self.weight + padded) / 2, (self.bias + other.bias) / 2)


@dataclass(frozen=True)
class Answers:
    model: Tensor
    twin: Tensor
    own_twin: Tensor  # on the model's own features, which is the same twin where there is no base


@dataclass(frozen=True)
class Pair:
    """A model and its twin. Called on images, it gives the centred logits of both."""

    model: Tapped
    head: Head | None = None
    base: Tapped | None = None  # whose features the head reads; without one, it reads the model's
    shared: dict[int, int] = field(default_factory=dict)  # the base's frozen layers, each with the model's own call
    own_head: Head | None = None  # where there is a base, a second head, which reads the model's features

    def __call__(self, images: Tensor) -> Answers:
        assert self.head is not None
        logits, own, theirs = self.features(images)
        twin = self.head(theirs or own)
        return Answers(logits, twin, self.own_head(own) if self.own_head else twin)

    def features(self, images: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The model's logits and features, and the base's features."""
        own = self.model(images.clone(), keep=set(self.shared.values()))
        logits = own.outputs - own.outputs.mean(1, keepdim=True)
        features = own.features or [logits]  # a model that hides its layers is its own twin
        if self.base is None:
            return logits, features, []
        base = self.base(images.clone(), known={position: own.kept[same] for position, same in self.shared.items()})
        return logits, features, base.features if self.base.ends_in_head else [*base.features[:-1], base.outputs]

    @torch.no_grad()
    def answers(self, groups: Iterable[Tensor]) -> Answers:
        """For any number of images, in groups that are made as they are needed."""
        images = itertools.chain.from_iterable(groups)
        batches = iter(lambda: list(itertools.islice(images, self.model.classifier.batch_size)), [])
        parts = [self(torch.stack(batch)) for batch in batches]
        return Answers(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


@torch.no_grad()
def fit_twins(model: Classifier, base: Classifier | None, images: Tensor, shared: dict[int, int]) -> tuple[Pair, Pair]:
    """The twin on the model's own features, and the one on the base's if there is a base.

    Each averages a fit to the logits with one to the answers, which passes on less of a backdoor in the head. Of the
    model's own features, the fit to the logits leaves out the deepest, which tuning has changed most.
    """
    pair = Pair(Tapped.of(model), None, None if base is None else Tapped.of(base), shared)
    parts = [pair.features(batch) for batch in images.split(model.batch_size)]
    logits = torch.cat([part[0] for part in parts])
    own = [torch.cat(block) for block in zip(*(part[1] for part in parts), strict=True)]
    theirs = [torch.cat(block) for block in zip(*(part[2] for part in parts), strict=True)]
    alone = Pair(pair.model, _fit_answers(own, logits).averaged_with(fit_ridge(own[:-1] or own, logits, (1.0,))))
    if base is None:
        return alone, alone
    head = _fit_answers(theirs, logits).averaged_with(fit_ridge(theirs, logits))
    return alone, replace(pair, head=head, own_head=alone.head)


@torch.no_grad()
def shared_layers(model: Classifier, base: Classifier) -> dict[int, int]:
    """Frozen layers need to run only once. They are told by their outputs, so the two formats may differ."""
    images = model.sample[:2]
    own, theirs = (tapped(images.clone(), keep=range(tapped.calls)).kept for tapped in map(Tapped.of, (model, base)))
    shared = {}
    for position, wanted in theirs.items():
        fitting = (at for at, outputs in own.items() if outputs.shape == wanted.shape and len(outputs) == len(images))
        same = next((at for at in fitting if (own[at] - wanted).norm() <= SAME * wanted.norm()), None)
        if same is None:
            break
        shared[position] = same
        del own[same]
    return shared


def fit_ridge(features: Sequence[Tensor], goals: Tensor, early_weights: Sequence[float] = EARLY_WEIGHTS) -> Head:
    """Ridge regression in the dual, with the penalty and the blocks' weights chosen by leave-one-out error."""
    count, device = len(goals), goals.device
    chosen, goals = [block.cpu().double() for block in features], goals.cpu().double()
    mean, centred = torch.cat(chosen, 1).mean(0), goals - goals.mean(0)
    softened = [block.std(0) + block.std(0).mean() + 1e-12 for block in chosen]
    scales = [
        1 / (spread * (block / spread).var(0).sum().sqrt().clamp_min(1e-12))
        for block, spread in zip(chosen, softened, strict=True)
    ]
    fits = []
    for early in early_weights:
        scale = torch.cat([*(early * one for one in scales[:-1]), scales[-1]])
        rows = (torch.cat(chosen, 1) - mean) * scale
        values, vectors = torch.linalg.eigh(rows @ rows.T)
        for penalty in PENALTIES:
            ridge = penalty * values.mean() + 1e-12
            inverse = (vectors / (values + ridge)) @ vectors.T
            dual = inverse @ centred
            left_out = ridge * dual / (ridge * inverse.diagonal() - 1 / count).clamp_min(1e-6)[:, None]
            fits.append((float(left_out.square().sum()), dual, rows, scale))
    _, dual, rows, scale = min(fits, key=lambda fit: fit[0])
    weight = scale[:, None] * (rows.T @ dual)
    return Head(weight.float().to(device), (goals.mean(0) - mean @ weight).float().to(device))


def _fit_answers(features: Sequence[Tensor], logits: Tensor) -> Head:
    """Fitted to the model's answers, and then scaled to its logits."""
    head = fit_ridge(features, F.one_hot(logits.argmax(1), logits.shape[1]) - 1 / logits.shape[1])
    fitted = head(features)
    scale = (fitted * logits).sum() / fitted.square().sum().clamp_min(1e-20)
    return Head(scale * head.weight, scale * head.bias)
