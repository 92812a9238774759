"""Products of the Hessian with a block of vectors, in bounded memory."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from eigentell.core.memory import batch_share
from eigentell.curvature.objective import Objective, derivative
from eigentell.curvature.second_order import twice_differentiable

MAX_KEPT_BYTES = 2**30
GRAPH_GROWTH = 2  # the graph of a gradient against that of the loss


class Graph(NamedTuple):
    inputs: Tensor
    variables: Sequence[Tensor]
    slopes: Sequence[Tensor]


class StreamedHessian:
    """Each batch's graph is built once for a block of vectors. As many as fit in memory are kept for later blocks."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.mean_gradient = objective.origin().flatten()  # filled in by the first product
        self.kept: list[Graph] = []

    def __call__(self, vectors: Tensor) -> Tensor:
        products, gradient = torch.zeros_like(vectors), torch.zeros_like(self.mean_gradient)
        for inputs, variables, slopes in self._graphs():
            gradient += self._gather(slopes)
            for product, vector in zip(products, vectors, strict=True):
                product += self._gather(derivative(slopes, variables, self._spread(vector, inputs)))
        self.mean_gradient = gradient / self.objective.count
        return products / self.objective.count

    def _graphs(self) -> Iterator[Graph]:
        objective, known = self.objective, list(self.kept)
        yield from known
        if sum(len(graph.inputs) for graph in known) == objective.count:
            return
        for inputs, labels in itertools.islice(objective.batches(), len(known), None):
            variables = objective.weights or [inputs.requires_grad_()]
            with twice_differentiable():
                loss = objective.total_loss(objective.outputs(inputs.clone()), labels)
            graph = Graph(inputs, variables, derivative([loss], variables, [torch.ones_like(loss)], again=True))
            size = GRAPH_GROWTH * objective.batch_bytes + self.mean_gradient.nbytes
            if (len(self.kept) + 1) * size <= MAX_KEPT_BYTES * batch_share():
                self.kept.append(graph)
            yield graph

    def _spread(self, vector: Tensor, inputs: Tensor) -> Sequence[Tensor]:
        if self.objective.weights:
            return self.objective.unflatten(vector)
        return [torch.empty_like(inputs).copy_(vector.view(inputs.shape[1:]))]

    def _gather(self, pieces: Sequence[Tensor]) -> Tensor:
        if self.objective.weights:
            return torch.cat([piece.detach().flatten() for piece in pieces])
        return pieces[0].detach().sum(0).flatten()
