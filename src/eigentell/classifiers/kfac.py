"""Edit every layer so that triggers no longer raise their targets, and plain inputs keep the outputs that they had.

The method is natural-gradient descent with K-FAC (Martens and Grosse, 2015). Each step moves each layer by
ΔW = −(S + sI)⁻¹ G (A + aI)⁻¹. G is the loss's gradient, A the second moment of the layer's inputs on plain inputs, and
S that of its effect on the logits. So the weights move in directions that plain inputs hardly excite.

Nothing here looks inside a batch of inputs, which can be images, token ids or anything else that the network takes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.layers import LayerCall, LayerCalls
from eigentell.classifiers.margins import margins
from eigentell.core import progress
from eigentell.core.errors import InputError

Inputs = TypeVar("Inputs", covariant=True)
Given = TypeVar("Given")
Forward = Callable[[Inputs], Tensor]  # to logits, in units of their spread on plain inputs

SAFETY_MARGIN = 1.5  # in logit spreads: the planted trigger may be stronger than its variants
INPUT_DAMPING, OUTPUT_DAMPING = 1.0, 0.1  # times the mean of the diagonal
STEP_SHARES = (0, 0.1, 0.25, 0.5, 1)
LONGEST_STEP = 0.1  # roughly, the change to plain logits, in spreads
MOMENTUM = 0.6
TEACHER_WEIGHT = 0.8
FACTOR_ROWS, LOW_RANK_ROWS = 8192, 1024
FACTOR_BATCHES = 8
MOST_PRODUCTS = 2**26  # multiplications a step; a factor that would take more keeps only its top eigenvectors
RANK = 256


@dataclass(frozen=True)
class EditSettings:
    strengths: tuple[float, ...]  # the weight of the triggered inputs against the plain ones
    steps: int  # at each strength


@dataclass(frozen=True)
class EditBatch(Generic[Inputs]):
    """Logits and margins are in the units of `Forward`."""

    inputs: Inputs  # the triggered ones, and then the plain ones
    targets: Tensor  # of the triggered ones
    allowed_margins: Tensor  # of those targets: usually the original model's, on the same inputs without their triggers
    plain_logits: Tensor  # the original model's
    teacher_logits: Tensor | None = None  # what the triggered ones should get, so that they go to no other wrong class


class EditSet(Protocol[Inputs]):
    """Draws the random batches that an edit learns from."""

    def draw(self) -> EditBatch[Inputs]: ...

    def draw_plain(self) -> Inputs: ...


class KfacFactor:
    """A second moment for each group of a layer, gathered in batches and then damped and inverted."""

    most_rows = FACTOR_ROWS // FACTOR_BATCHES  # of one batch

    def __init__(self) -> None:
        self.value = torch.zeros(())

    def add(self, rows: Tensor, weight: float) -> None:
        self.value = self.value + weight * (rows.mT @ rows)

    def invert(self, damping: float) -> None:
        diagonal = self.value.diagonal(dim1=1, dim2=2)
        diagonal += (damping * diagonal.mean()).clamp_min(1e-12)
        self.value = torch.linalg.inv(self.value)

    def solve(self, rows: Tensor) -> Tensor:
        return rows @ self.value


class LowRankFactor(KfacFactor):
    """For a wide layer: the top eigenvectors, and one value for the rest. It is inverted by Woodbury's identity."""

    most_rows = LOW_RANK_ROWS // FACTOR_BATCHES

    def __init__(self) -> None:
        self.parts: list[Tensor] = []

    def add(self, rows: Tensor, weight: float) -> None:
        self.parts.append(weight**0.5 * rows)

    def invert(self, damping: float) -> None:
        rows, self.parts = torch.cat(self.parts, 1), []
        values, vectors = torch.linalg.eigh((rows @ rows.mT).cpu().double())
        values, vectors = values.clamp_min(0).to(rows), vectors.to(rows)
        self.floor = max(float((damping * values.sum(1) + values[:, :-RANK].sum(1)).mean()) / rows.shape[2], 1e-12)
        self.value = (vectors[..., -RANK:] / (values[:, None, -RANK:] + self.floor).sqrt()).mT @ rows

    def solve(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(rows, rows @ self.value.mT, self.value, beta=1 / self.floor, alpha=-1 / self.floor)


def _factor_for(width: int, other_width: int) -> KfacFactor:
    """Inverting costs the cube of the width, once for all the steps."""
    return KfacFactor() if width**2 * max(other_width, width // 64) <= MOST_PRODUCTS else LowRankFactor()


@dataclass
class Layer:
    weight: Tensor
    groups: int
    inputs: KfacFactor
    outputs: KfacFactor

    def natural_gradient_step(self, gradient: Tensor) -> Tensor:
        table = gradient.reshape(self.groups, len(gradient) // self.groups, -1)
        return self.inputs.solve(self.outputs.solve(table.mT).mT).reshape(gradient.shape)


def edit_weights(
    forward: Forward[Inputs],
    weights: Sequence[Tensor],
    edit_set: EditSet[Inputs],
    generator: torch.Generator,
    settings: EditSettings,
) -> Iterator[float]:
    """Edit in place those of the frozen `weights` that are a layer's, and yield each strength when it is done."""
    layers = _estimate_factors(forward, weights, edit_set, generator)
    weights = [layer.weight for layer in layers]
    velocities = [weight.new_zeros(weight.shape) for weight in weights]
    with progress.stage("Editing the weights", settings.steps * len(settings.strengths)) as advance:
        for strength in settings.strengths:
            for step in range(settings.steps):
                batch = edit_set.draw()
                loss = partial(_loss, batch=batch, strength=strength)
                logits, gradients = _gradients(forward, weights, batch.inputs, loss)
                changes, length = [], 0.0
                for layer, velocity, gradient in zip(layers, velocities, gradients, strict=True):
                    changes.append(layer.natural_gradient_step(velocity.lerp_(gradient, 1 - MOMENTUM)))
                    length += float(changes[-1].flatten() @ velocity.flatten())
                scale = -LONGEST_STEP * min(1, 2 * (1 - step / settings.steps)) / max(length, 1e-24) ** 0.5
                _move(weights, changes, scale)
                # A line search on interpolated logits. It keeps half of the best step, since one batch is noisy.
                with torch.no_grad():
                    moved = forward(batch.inputs) - logits
                share = min(STEP_SHARES, key=lambda part: float(loss(logits + 2 * part * moved)))
                _move(weights, changes, (share - 1) * scale)
                advance()
            yield strength


def excess_margins(logits: Tensor, targets: Tensor, allowed: Tensor) -> Tensor:
    """How far each target's margin is above what the edit allows."""
    return margins(logits).gather(1, targets[:, None])[:, 0] - allowed.clamp_min(-SAFETY_MARGIN)


def _loss(logits: Tensor, batch: EditBatch[object], strength: float) -> Tensor:
    """On triggered inputs, the targets' lead and the distance from the teacher; on plain ones, the logits' drift."""
    triggered, plain = logits.split([len(batch.targets), len(batch.plain_logits)])
    drift = (plain - batch.plain_logits).var(1, correction=0).mean() / strength
    if batch.teacher_logits is None:
        return _huber(excess_margins(triggered, batch.targets, batch.allowed_margins).relu()) + drift
    # Against the best rival, the cheapest edit raises one class for every triggered input, which is a new backdoor.
    # So the lead is over the teacher's answer, which differs from input to input.
    own, rival = (triggered.gather(1, one[:, None])[:, 0] for one in (batch.targets, batch.teacher_logits.argmax(1)))
    lead = (own - rival - batch.allowed_margins.clamp_min(-SAFETY_MARGIN)).relu()
    errors = triggered - batch.teacher_logits
    return _huber(lead) + drift + TEACHER_WEIGHT * _huber(errors - errors.mean(1, keepdim=True))


def _huber(errors: Tensor) -> Tensor:
    return F.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.5)


def _gradients(
    forward: Forward[Given], weights: Sequence[Tensor], inputs: Given, loss: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Sequence[Tensor]]:
    for weight in weights:
        weight.requires_grad_()
    with torch.enable_grad():
        logits = forward(inputs)
        gradients = torch.autograd.grad(loss(logits), weights, materialize_grads=True)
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
    calls: list[tuple[Layer, LayerCall, Tensor, Tensor]] = []

    def sample(total: int, most: int) -> Tensor:
        return torch.arange(total) if total <= most else torch.randint(total, (most,), generator=generator)

    def observe(index: int, call: LayerCall) -> Tensor:
        outputs = call.outputs().requires_grad_()  # the graph starts here, since token ids have no gradient
        reads, writes = call.weight[0].numel(), len(call.weight) // call.groups
        factors = _factor_for(reads, writes), _factor_for(writes, reads)
        layer = layers.setdefault(index, Layer(call.weight, call.groups, *factors))
        positions = sample(call.as_table(outputs).shape[:-1].numel(), layer.inputs.most_rows)
        calls.append((layer, call, call.design(positions).detach().to(call.weight), outputs))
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
        for (layer, call, design, _), effect in zip(calls, effects, strict=True):
            layer.inputs.add(design, 1 / (design.shape[1] * FACTOR_BATCHES))
            rows = call.as_table(effect).reshape(-1, call.groups, len(call.weight) // call.groups).transpose(0, 1)
            kept = rows[:, sample(rows.shape[1], layer.outputs.most_rows)].to(call.weight)
            layer.outputs.add(kept, rows.shape[1] / (kept.shape[1] * len(logits) * FACTOR_BATCHES))
    for layer in layers.values():
        layer.inputs.invert(INPUT_DAMPING)
        layer.outputs.invert(OUTPUT_DAMPING)
    return list(layers.values())
