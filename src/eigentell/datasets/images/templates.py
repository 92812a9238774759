"""Which images bear a pattern: those that get smoother when it is subtracted.

The score is the log likelihood ratio under a Gaussian scale mixture for second differences. It weights each place by
how smooth the picture is there, which no linear view can do.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from eigentell.datasets.images.signature import sample_size
from eigentell.io.images.image_set import ImageSet

NULL_ROWS = 8000
NOISE = 2.0  # the variance of second differences that rounding alone gives
PEAK = 6  # times the median amplitude, for a frequency to count as part of a periodic pattern
LEAST_SHOWN = 0.8  # of the held-out rows of a group, that must outscore nearly all other images
AXES = (1, 2)


@dataclass(frozen=True)
class Template:
    bends: list[Tensor]  # the pattern's second differences, down and across

    def scores(self, bends: list[Tensor]) -> Tensor:
        parts = zip(bends, self.bends, AXES, strict=True)
        ratios = (_local_variance(seen, axis) / _local_variance(seen - own, axis) for seen, own, axis in parts)
        return torch.stack([ratio.log().sum((1, 2)) for ratio in ratios]).sum(0)


def patterned_rows(
    images: ImageSet, core: np.ndarray, in_class: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """The class's rows with the pattern of `core`. None if no pattern tells held-out rows from other classes."""
    if min(*images.shape[1:], len(core), np.sum(~in_class)) < 5:
        return None
    own, others = np.flatnonzero(in_class), rng.permutation(np.flatnonzero(~in_class))
    most = sample_size(images)
    group, baseline = _bends(images, rng.permutation(core)[:most]), _bends(images, others[:most])
    lead, form = max((_held_out_lead(group, baseline, form), form) for form in FORMS)
    if lead <= 0:
        return None
    template = _fit(group, baseline, form)
    scores, null = (_scores(images, template, rows) for rows in (own, others[: min(NULL_ROWS, 4 * len(own))]))
    return own[scores > _cut(scores, null, float(np.median(scores[np.isin(own, core)])))]


def commonly_patterned(images: ImageSet, in_class: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The rows with a pattern that much of the class has, starting from the class's median image."""
    if min(images.shape[1:]) < 5:
        return None
    own, others = (rng.permutation(np.flatnonzero(side)) for side in (in_class, ~in_class))
    most = min(sample_size(images), len(own) // 2)
    fitted, ranked = own[:most], own[most : 2 * most]
    scores = _scores(images, _fit(_bends(images, fitted), _bends(images, others[:most]), "any"), ranked)
    return patterned_rows(images, ranked[np.argsort(-scores)[: most // 3]], in_class, rng)


def _periodic(plane: Tensor) -> Tensor:
    spectrum = torch.fft.fft2(plane)
    return torch.fft.ifft2(spectrum * (spectrum.abs() > PEAK * spectrum.abs().median())).real


# A few rows give a noisy estimate of a pattern, and its form removes most of that noise.
FORMS = {
    "any": lambda plane: plane,
    "periodic": _periodic,
    "upright stripes": lambda plane: plane.mean(0, keepdim=True),
    "level stripes": lambda plane: plane.mean(1, keepdim=True),
}


def _fit(group: list[Tensor], baseline: list[Tensor], form: str) -> Template:
    shifts = (ours.median(0).values - theirs.median(0).values for ours, theirs in zip(group, baseline, strict=True))
    return Template([FORMS[form](shift) for shift in shifts])


def _held_out_lead(group: list[Tensor], baseline: list[Tensor], form: str) -> float:
    """How far the weaker of the group's held-out rows lie above the highest other rows, as a share of their lead."""
    (fitted, held), (usual, unseen) = (
        [[bend[half::2] for bend in side] for half in (0, 1)] for side in (group, baseline)
    )
    template = _fit(fitted, usual, form)
    ours, theirs = template.scores(held), template.scores(unseen)
    spread = max(float(ours.median() - theirs.median()), 1e-6)
    return float(ours.quantile(1 - LEAST_SHOWN) - theirs.quantile(0.99)) / spread


def _cut(scores: np.ndarray, null: np.ndarray, typical: float) -> float:
    """The middle of the cuts with the fewest expected errors. Other classes show how many rows pass by nature."""
    cuts = np.linspace(min(float(np.quantile(null, 0.95)), typical), typical, 400)
    passed, natural = (len(side) - np.searchsorted(np.sort(side), cuts, "right") for side in (scores, null))
    gain = passed - 2 * (natural / len(null)) * (len(scores) - passed)
    # The class's own rows can have a longer tail than other classes', so a row must also get smoother at all.
    gain = np.where(cuts >= min(0, typical), gain, -np.inf)
    return float(np.median(cuts[gain >= gain.max() - 1e-9]))


def _scores(images: ImageSet, template: Template, rows: np.ndarray) -> np.ndarray:
    parts = np.array_split(rows, min(len(rows), len(rows) * math.prod(images.shape) // 2**19 + 1))
    return torch.cat([template.scores(_bends(images, part)) for part in parts]).numpy()


def _bends(images: ImageSet, rows: np.ndarray) -> list[Tensor]:
    brightness = 255 * images.read(rows)[:, :3].float().mean(1)
    return [brightness.diff(n=2, dim=axis) for axis in AXES]


def _local_variance(bends: Tensor, axis: int) -> Tensor:
    squares, length = bends.square(), bends.shape[axis] - 2
    return (
        squares.narrow(axis, 0, length) + squares.narrow(axis, 1, length) + squares.narrow(axis, 2, length)
    ) / 3 + NOISE
