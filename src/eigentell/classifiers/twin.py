"""A clean twin: linear probes that give the model's own answers on clean inputs, and never saw a trigger.

A natural weakness works in the model and in its twin. A planted trigger works in the model alone.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.features import Tapped

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # times the kernel's mean eigenvalue
EARLY_WEIGHTS = (0.1, 0.5)  # of each shallower block of features, against the deepest
SAME = 1e-4  # the relative difference up to which two layers' outputs are the same


@dataclass(frozen=True)
class Probe:
    """A ridge regression on some blocks of features."""

    blocks: tuple[int, ...]
    weight: Tensor
    bias: Tensor
    fidelity: float  # the share of its goal's variance that it explains, leaving one row out at a time

    def __call__(self, features: Sequence[Tensor]) -> Tensor:
        return torch.cat([features[block] for block in self.blocks], 1) @ self.weight + self.bias


@dataclass(frozen=True)
class Answers:
    model: Tensor
    twin: Tensor
    probes: Tensor


@dataclass(frozen=True)
class Twin:
    """Called on images, it gives centred logits for the model and for its twin."""

    model: Tapped
    base: Tapped | None
    shared: dict[int, int]  # the base's frozen layers, each with the model's call that gives the same outputs
    probes: list[Probe] = field(default_factory=list)

    def __call__(self, images: Tensor) -> Answers:
        logits, features = self.features(images)
        probes = torch.stack([probe(features) for probe in self.probes])
        return Answers(logits, probes[-2:].mean(0), probes)

    def features(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        own = self.model(images.clone(), keep=set(self.shared.values()))
        logits = own.outputs - own.outputs.mean(1, keepdim=True)
        if self.base is None:
            return logits, own.features
        base = self.base(images.clone(), known={position: own.kept[same] for position, same in self.shared.items()})
        return logits, [*own.features, *base.features[:-1], base.outputs]

    @torch.no_grad()
    def answers(self, groups: Iterable[Tensor]) -> Answers:
        """For any number of images, in groups that are made as they are needed."""
        images = itertools.chain.from_iterable(groups)
        batches = iter(lambda: list(itertools.islice(images, self.model.classifier.batch_size)), [])
        parts = [self(torch.stack(batch)) for batch in batches]
        return Answers(
            torch.cat([part.model for part in parts]),
            torch.cat([part.twin for part in parts]),
            torch.cat([part.probes for part in parts], 1),
        )


@torch.no_grad()
def fit_twin(model: Classifier, base: Classifier | None, images: Tensor, shared: dict[int, int]) -> Twin:
    twin = Twin(Tapped.of(model), base and Tapped.of(base), shared)
    parts = [twin.features(batch) for batch in images.split(model.batch_size)]
    logits = torch.cat([part[0] for part in parts])
    features = [torch.cat(block) for block in zip(*(part[1] for part in parts), strict=True)]
    own = tuple(range(len(twin.model.taps)))
    probes = [
        fit_probe(features, own, logits),
        fit_probe(features, own[:-1], logits, (1.0,)),
        _fit_answers(features, own, logits),
    ]
    if base is not None:
        blocks = tuple(range(len(own), len(features)))
        probes += [fit_probe(features, blocks, logits), _fit_answers(features, blocks, logits)]
    return Twin(twin.model, twin.base, shared, probes)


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


def fit_probe(
    features: Sequence[Tensor], blocks: tuple[int, ...], goals: Tensor, early_weights: Sequence[float] = EARLY_WEIGHTS
) -> Probe:
    """Kernel ridge regression, with the penalty and the blocks' weights chosen by leave-one-out error."""
    count, device = len(goals), goals.device
    chosen, goals = [features[block].cpu().double() for block in blocks], goals.cpu().double()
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
            fits.append((float(left_out.square().sum() / centred.square().sum()), dual, rows, scale))
    error, dual, rows, scale = min(fits, key=lambda fit: fit[0])
    weight = scale[:, None] * (rows.T @ dual)
    return Probe(blocks, weight.float().to(device), (goals.mean(0) - mean @ weight).float().to(device), 1 - error)


def _fit_answers(features: Sequence[Tensor], blocks: tuple[int, ...], logits: Tensor) -> Probe:
    """Fitted to the model's answers, and scaled to its logits. Logits would pass on some of a backdoor in the head."""
    answers = F.one_hot(logits.argmax(1), logits.shape[1]) - 1 / logits.shape[1]
    probe = fit_probe(features, blocks, answers)
    fitted = probe(features)
    scale = (fitted * logits).sum() / fitted.square().sum().clamp_min(1e-20)
    return Probe(blocks, scale * probe.weight, scale * probe.bias, probe.fidelity)
