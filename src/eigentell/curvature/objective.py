"""A mean loss over data that arrives in batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from eigentell.curvature.losses import Loss

Batch = tuple[Tensor, Tensor | None]


@dataclass(frozen=True)
class Objective:
    """A function of one offset added to every input or, where `weights` are given, of those weights."""

    outputs: Callable[[Tensor], Tensor]
    batches: Callable[[], Iterator[Batch]]
    count: int
    batch_bytes: float  # of the activations that one batch saves for a backward pass
    loss: Loss
    weights: Sequence[Tensor] = ()

    def total_loss(self, outputs: Tensor, labels: Tensor | None) -> Tensor:
        """Where no labels are given, the model's own predictions stand in."""
        return self.loss.total(outputs, outputs.argmax(1) if labels is None else labels)

    def sample(self) -> Tensor:
        return next(self.batches())[0][:8]

    def origin(self) -> Tensor:
        """Zeros shaped like the variable."""
        if self.weights:
            return self.weights[0].new_zeros(sum(weight.numel() for weight in self.weights))
        return torch.zeros_like(self.sample()[0], memory_format=torch.contiguous_format)

    def unflatten(self, vector: Tensor) -> list[Tensor]:
        """A flat vector as one tensor for each of the weights."""
        pieces = vector.split([weight.numel() for weight in self.weights])
        return [piece.view(weight.shape) for piece, weight in zip(pieces, self.weights, strict=True)]


def derivative(
    outputs: Sequence[Tensor], variables: Sequence[Tensor], cotangents: Sequence[Tensor], *, again: bool = False
) -> Sequence[Tensor]:
    """A vector-Jacobian product that keeps its graph, and is zero where an output ignores the variables."""
    live = [(output, vector) for output, vector in zip(outputs, cotangents, strict=True) if output.requires_grad]
    if not live:
        return [torch.zeros_like(variable) for variable in variables]
    ends, vectors = zip(*live, strict=True)
    return torch.autograd.grad(ends, variables, vectors, retain_graph=True, create_graph=again, materialize_grads=True)
