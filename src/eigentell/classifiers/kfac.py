"""Edit every layer so that triggers no longer raise their targets, and plain images get the outputs that they had.

Each step moves each layer by the closed-form ridge solution ΔW = −(S + sI)⁻¹ G (A + aI)⁻¹. G is the gradient of the
error at the outputs, A the second moment of the layer's inputs on plain images, and S that of its effect on the logits.
So the edit goes where plain images do not, and only the target's lead is taken away. Asking each layer for its plain
outputs in one solve would also undo what a patch hides, which no layer can do without harming plain images.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.layers import LayerCall, LayerCalls
from eigentell.core import progress
from eigentell.core.errors import InputError
from eigentell.vision.case import Case, margins
from eigentell.vision.variants import Triggered, TriggerVariants, draw_plain, draw_triggered

STRENGTHS = (0.1, 0.3, 1, 3)  # the weight of the triggered images against the plain ones
STEPS = 28  # at each strength
SAFETY_MARGIN = 1.5  # in logit spreads: the planted trigger may be stronger than its variants
INPUT_RIDGE, OUTPUT_RIDGE = 2.0, 0.1  # times the mean of the diagonal
LONGEST_STEP = 0.1  # roughly, the change to plain logits, in spreads
STEP_SHARES = (0, 0.1, 0.25, 0.5, 1)
MOMENTUM = 0.6
MOMENT_ROWS = 8192
MOMENT_BATCHES = 8
MAX_WIDTH = 4608  # past this only a moment's diagonal is kept


class KfacFactor:
    """A second moment for each group of a layer, gathered in batches and then inverted."""

    def __init__(self) -> None:
        self.value: Tensor | float = 0.0

    def add(self, rows: Tensor, weight: float) -> None:
        self.value = self.value + weight * (rows.mT @ rows if rows.shape[2] <= MAX_WIDTH else rows.square().sum(1))

    def invert(self, ridge: float) -> None:
        assert isinstance(self.value, Tensor)
        diagonal = self.value.diagonal(dim1=1, dim2=2) if self.value.ndim == 3 else self.value
        diagonal += (ridge * diagonal.mean()).clamp_min(1e-12)
        self.value = torch.linalg.inv(self.value) if self.value.ndim == 3 else 1 / self.value

    def solve(self, rows: Tensor) -> Tensor:
        assert isinstance(self.value, Tensor)
        return rows @ self.value if self.value.ndim == 3 else rows * self.value[:, None]


@dataclass
class Layer:
    weight: Tensor
    groups: int
    inputs: KfacFactor
    outputs: KfacFactor

    def natural_gradient_step(self, gradient: Tensor) -> Tensor:
        table = gradient.reshape(self.groups, len(gradient) // self.groups, -1)
        return self.outputs.solve(self.inputs.solve(table).mT).mT.reshape(gradient.shape)


def edit_weights(case: Case, edited: Classifier, variants: Sequence[TriggerVariants], batch: int) -> Iterator[float]:
    """Edit `edited` in place, ever more strongly, and pause at the end of each strength."""
    layers = _measure_layers(case, edited, batch)
    weights = [layer.weight for layer in layers]
    velocities = [torch.zeros_like(weight) for weight in weights]
    for strength in STRENGTHS:
        with progress.stage(f"Editing the weights at strength {strength:g}", STEPS) as advance:
            for step in range(STEPS):
                error = _Error(case, draw_triggered(case, variants, batch), draw_plain(case, batch), strength)
                logits, gradients = _gradients(edited, error, weights)
                velocities = [old.lerp(new, 1 - MOMENTUM) for old, new in zip(velocities, gradients, strict=True)]
                changes = [
                    layer.natural_gradient_step(velocity) for layer, velocity in zip(layers, velocities, strict=True)
                ]
                length = sum(float((one * other).sum()) for one, other in zip(changes, velocities, strict=True)) ** 0.5
                scale = -LONGEST_STEP * min(1, 2 * (1 - step / STEPS)) / max(length, 1e-12)
                _move(weights, changes, scale)
                # Try the whole step, and keep the share of it that would still help if it were taken twice.
                moved = edited.logits(error.images) - logits
                share = min(STEP_SHARES, key=lambda part: float(error(logits + 2 * part * moved)))
                _move(weights, changes, (share - 1) * scale)
                advance()
        yield strength


class _Error:
    """On one batch: how far the targets still lead on triggered images, and how far plain logits have moved."""

    def __init__(self, case: Case, triggered: Triggered, plain: Tensor, strength: float) -> None:
        self.images = torch.cat([triggered.images, plain])
        self.targets, self.allowed = triggered.targets[:, None], triggered.plain_margins.clamp_min(-SAFETY_MARGIN)
        self.original, self.spread, self.strength = case.exact.logits(plain), case.spread, strength

    def __call__(self, logits: Tensor) -> Tensor:
        triggered, plain = logits.split([len(self.targets), len(self.original)])
        lead = (margins(triggered / self.spread).gather(1, self.targets)[:, 0] - self.allowed).relu()
        drift = ((plain - self.original) / self.spread).var(1, correction=0).mean()
        return F.smooth_l1_loss(lead, torch.zeros_like(lead), beta=0.5) + drift / self.strength


def _gradients(edited: Classifier, error: _Error, weights: list[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
    for weight in weights:
        weight.requires_grad_()
    with torch.enable_grad():
        logits = edited(error.images.clone())
        gradients = torch.autograd.grad(error(logits), weights, materialize_grads=True)
    for weight in weights:
        weight.requires_grad_(False)
    return logits.detach(), gradients


def _move(weights: list[Tensor], changes: list[Tensor], scale: float) -> None:
    for weight, change in zip(weights, changes, strict=True):
        weight.add_(change, alpha=scale)


def _measure_layers(case: Case, edited: Classifier, batch: int) -> list[Layer]:
    weights = list(edited.network.parameters())
    layers: dict[int, Layer] = {}
    calls: list[tuple[Layer, LayerCall, Tensor]] = []

    def observe(index: int, call: LayerCall) -> Tensor:
        outputs = call.outputs()
        if outputs.requires_grad:
            layer = layers.setdefault(index, Layer(call.weight, call.groups, KfacFactor(), KfacFactor()))
            total, most = call.as_table(outputs).shape[:-1].numel(), MOMENT_ROWS // MOMENT_BATCHES
            positions = (
                torch.arange(total) if total <= most else torch.randint(total, (most,), generator=case.generator)
            )
            layer.inputs.add(call.design(positions).detach(), 1 / (len(positions) * MOMENT_BATCHES))
            calls.append((layer, call, outputs))
        return outputs.clone()  # the network may change it in place

    for _ in range(MOMENT_BATCHES):
        calls.clear()
        with torch.enable_grad(), LayerCalls(weights, observe):
            logits = edited(draw_plain(case, 2 * batch).requires_grad_().clone()) / case.spread
        if not calls:
            raise InputError(
                "The model has no linear or convolutional layer to edit. An input filter may help: see --method."
            )
        noise = torch.randn(logits.shape, generator=case.generator).to(logits)
        noise = (noise - noise.mean(1, keepdim=True)) * min(1, (10 / case.classes) ** 0.5)
        effects = torch.autograd.grad(logits, [outputs for *_, outputs in calls], noise, materialize_grads=True)
        for (layer, call, _), effect in zip(calls, effects, strict=True):
            rows = call.as_table(effect).reshape(-1, call.groups, len(call.weight) // call.groups).transpose(0, 1)
            layer.outputs.add(rows, 1 / (len(logits) * MOMENT_BATCHES))
    for layer in layers.values():
        layer.inputs.invert(INPUT_RIDGE)
        layer.outputs.invert(OUTPUT_RIDGE)
    return list(layers.values())
