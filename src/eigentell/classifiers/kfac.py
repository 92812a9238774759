"""Edit every layer so that triggers no longer raise their targets, and plain inputs keep the outputs that they had.

The method is natural-gradient descent with K-FAC (Martens and Grosse, 2015). Each step moves each layer by
ΔW = −(S + sI)⁻¹ G (A + aI)⁻¹. G is the loss's gradient, A the second moment of the layer's inputs on plain inputs, and
S that of its effect on the logits. So the weights move in directions that plain inputs hardly excite.

Nothing here looks inside a batch of inputs, which can be images, token ids or anything else that the network takes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.layers import LayerCall, LayerCalls
from eigentell.classifiers.margins import margins
from eigentell.core import progress
from eigentell.core.errors import InputError

Inputs = TypeVar("Inputs", covariant=True)
Forward = Callable[[Inputs], Tensor]  # to logits, in units of their spread on plain inputs

STRENGTHS = (0.1, 0.3, 1, 3)  # the weight of the triggered inputs against the plain ones
STEPS = 28  # at each strength
SAFETY_MARGIN = 1.5  # in logit spreads: the planted trigger may be stronger than its variants
INPUT_DAMPING, OUTPUT_DAMPING = 2.0, 0.1  # times the mean of the diagonal
LONGEST_STEP = 0.1  # roughly, the change to plain logits, in spreads
STEP_SHARES = (0, 0.1, 0.25, 0.5, 1)
MOMENTUM = 0.6
FACTOR_ROWS = 8192
FACTOR_BATCHES = 8
MAX_WIDTH = 4608  # past this only a factor's diagonal is kept


@dataclass(frozen=True)
class EditBatch(Generic[Inputs]):
    """Logits and margins are the original model's, in the units of `Forward`."""

    inputs: Inputs  # the triggered ones, and then the plain ones
    targets: Tensor  # of the triggered ones
    untriggered_margins: Tensor  # of those targets, on the same inputs without their triggers
    plain_logits: Tensor


class EditSet(Protocol[Inputs]):
    """Draws the random batches that an edit learns from."""

    def draw(self) -> EditBatch[Inputs]: ...

    def draw_plain(self) -> Inputs: ...


class KfacFactor:
    """A second moment for each group of a layer, gathered in batches and then damped and inverted."""

    def __init__(self) -> None:
        self.value: Tensor | float = 0.0

    def add(self, rows: Tensor, weight: float) -> None:
        self.value = self.value + weight * (rows.mT @ rows if rows.shape[2] <= MAX_WIDTH else rows.square().sum(1))

    def invert(self, damping: float) -> None:
        assert isinstance(self.value, Tensor)
        diagonal = self.value.diagonal(dim1=1, dim2=2) if self.value.ndim == 3 else self.value
        diagonal += (damping * diagonal.mean()).clamp_min(1e-12)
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


def edit_weights(
    forward: Forward[Inputs], weights: Sequence[Tensor], edit_set: EditSet[Inputs], generator: torch.Generator
) -> Iterator[float]:
    """Edit in place those of the frozen `weights` that are a layer's, and yield each strength when it is done."""
    layers = _estimate_factors(forward, weights, edit_set, generator)
    weights = [layer.weight for layer in layers]
    velocities = [torch.zeros_like(weight) for weight in weights]
    for strength in STRENGTHS:
        with progress.stage(f"Editing the weights at strength {strength:g}", STEPS) as advance:
            for step in range(STEPS):
                batch = edit_set.draw()
                logits, gradients = _gradients(forward, weights, batch, strength)
                velocities = [old.lerp(new, 1 - MOMENTUM) for old, new in zip(velocities, gradients, strict=True)]
                changes = [
                    layer.natural_gradient_step(velocity) for layer, velocity in zip(layers, velocities, strict=True)
                ]
                length = sum(float((one * other).sum()) for one, other in zip(changes, velocities, strict=True)) ** 0.5
                scale = -LONGEST_STEP * min(1, 2 * (1 - step / STEPS)) / max(length, 1e-12)
                _move(weights, changes, scale)
                # A line search on interpolated logits. It keeps half of the best step, since one batch is noisy.
                with torch.no_grad():
                    moved = forward(batch.inputs) - logits
                share = min(STEP_SHARES, key=lambda part: float(_loss(logits + 2 * part * moved, batch, strength)))
                _move(weights, changes, (share - 1) * scale)
                advance()
        yield strength


def _loss(logits: Tensor, batch: EditBatch[object], strength: float) -> Tensor:
    """How far the targets still lead on triggered inputs, and how far the logits of plain ones have moved."""
    triggered, plain = logits.split([len(batch.targets), len(batch.plain_logits)])
    allowed = batch.untriggered_margins.clamp_min(-SAFETY_MARGIN)
    lead = (margins(triggered).gather(1, batch.targets[:, None])[:, 0] - allowed).relu()
    drift = (plain - batch.plain_logits).var(1, correction=0).mean()
    return F.smooth_l1_loss(lead, torch.zeros_like(lead), beta=0.5) + drift / strength


def _gradients(
    forward: Forward[Inputs], weights: Sequence[Tensor], batch: EditBatch[Inputs], strength: float
) -> tuple[Tensor, Sequence[Tensor]]:
    for weight in weights:
        weight.requires_grad_()
    with torch.enable_grad():
        logits = forward(batch.inputs)
        gradients = torch.autograd.grad(_loss(logits, batch, strength), weights, materialize_grads=True)
    for weight in weights:
        weight.requires_grad_(False)
    return logits.detach(), gradients


def _move(weights: Sequence[Tensor], changes: Sequence[Tensor], scale: float) -> None:
    for weight, change in zip(weights, changes, strict=True):
        weight.add_(change, alpha=scale)


def _estimate_factors(
    forward: Forward[Inputs], weights: Sequence[Tensor], edit_set: EditSet[Inputs], generator: torch.Generator
) -> list[Layer]:
    layers: dict[int, Layer] = {}
    calls: list[tuple[Layer, LayerCall, Tensor]] = []

    def observe(index: int, call: LayerCall) -> Tensor:
        outputs = call.outputs().requires_grad_()  # the graph starts here, since token ids have no gradient
        layer = layers.setdefault(index, Layer(call.weight, call.groups, KfacFactor(), KfacFactor()))
        total, most = call.as_table(outputs).shape[:-1].numel(), FACTOR_ROWS // FACTOR_BATCHES
        positions = torch.arange(total) if total <= most else torch.randint(total, (most,), generator=generator)
        layer.inputs.add(call.design(positions).detach(), 1 / (len(positions) * FACTOR_BATCHES))
        calls.append((layer, call, outputs))
        return outputs.clone()  # the network may change it in place

    for _ in range(FACTOR_BATCHES):
        calls.clear()
        inputs = edit_set.draw_plain()
        with torch.enable_grad(), LayerCalls(weights, observe):
            logits = forward(inputs)
        if not calls:
            raise InputError(
                "The model has no linear or convolutional layer to edit. For an image model, see --method."
            )
        # Random directions in logit space estimate the Gauss-Newton factor with one backward pass.
        noise = torch.randn(logits.shape, generator=generator).to(logits)
        noise = (noise - noise.mean(1, keepdim=True)) * min(1, (10 / logits.shape[1]) ** 0.5)
        effects = torch.autograd.grad(logits, [outputs for *_, outputs in calls], noise, materialize_grads=True)
        for (layer, call, _), effect in zip(calls, effects, strict=True):
            rows = call.as_table(effect).reshape(-1, call.groups, len(call.weight) // call.groups).transpose(0, 1)
            layer.outputs.add(rows, 1 / (len(logits) * FACTOR_BATCHES))
    for layer in layers.values():
        layer.inputs.invert(INPUT_DAMPING)
        layer.outputs.invert(OUTPUT_DAMPING)
    return list(layers.values())
