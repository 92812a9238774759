"""Products of the Hessian with a block of vectors, one batch of data in memory at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eigentell.curvature.objective import Objective, derivative
from eigentell.curvature.second_order import twice_differentiable


class StreamedHessian:
    """Each batch's graph is built once and serves every vector in the block."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.mean_gradient = objective.origin().flatten()  # filled in by the first product

    def __call__(self, vectors: Tensor) -> Tensor:
        objective = self.objective
        products, gradient = torch.zeros_like(vectors), torch.zeros_like(self.mean_gradient)
        for inputs, labels in objective.batches():
            variables = objective.weights or [inputs.requires_grad_()]
            with twice_differentiable():
                loss = objective.total_loss(objective.outputs(inputs.clone()), labels)
            slopes = derivative([loss], variables, [torch.ones_like(loss)], again=True)
            gradient += self._gather(slopes)
            for product, vector in zip(products, vectors, strict=True):
                product += self._gather(derivative(slopes, variables, self._spread(vector, inputs)))
        self.mean_gradient = gradient / objective.count
        return products / objective.count

    def _spread(self, vector: Tensor, inputs: Tensor) -> Sequence[Tensor]:
        if self.objective.weights:
            return self.objective.unflatten(vector)
        return [torch.empty_like(inputs).copy_(vector.view(inputs.shape[1:]))]

    def _gather(self, pieces: Sequence[Tensor]) -> Tensor:
        if self.objective.weights:
            return torch.cat([piece.detach().flatten() for piece in pieces])
        return pieces[0].detach().sum(0).flatten()
