"""Losses on a model's outputs, each with a square root of its own Hessian."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F


class Loss(ABC):
    @abstractmethod
    def total(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The loss, summed over the batch."""

    @abstractmethod
    def rank(self, classes: int) -> int:
        """The rank of the K×K Hessian in the outputs."""

    @abstractmethod
    def factor(self, outputs: Tensor, rank: int) -> Tensor:
        """N×rank×K rows L with LᵀL the Hessian in the outputs. A lower rank keeps the likeliest classes."""

    @abstractmethod
    def total_hessian(self, outputs: Tensor) -> Tensor:
        """The K×K Hessian in the outputs, summed over the batch."""


class CrossEntropy(Loss):
    """Its Hessian is diag p − ppᵀ.

    With c the likeliest class, row k ≠ c of the factor is √pₖ (eₖ − e_c − (p − e_c) / (1 + √p_c)).

    >>> outputs = torch.tensor([[0.3, -1.0, 2.0]])
    >>> rows = CrossEntropy().factor(outputs, 2)[0]
    >>> torch.allclose(rows.T @ rows, CrossEntropy().total_hessian(outputs), atol=1e-6)
    True
    """

    def total(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels, reduction="sum")

    def rank(self, classes: int) -> int:
        return classes - 1

    def factor(self, outputs: Tensor, rank: int) -> Tensor:
        kept, classes = outputs.double().topk(rank + 1)
        chances = kept.softmax(1)
        basis = F.one_hot(classes, outputs.shape[1]).double()
        offsets = basis[:, 1:] - basis[:, :1]
        mean_offset = chances[:, None, 1:] @ offsets
        return (chances[:, 1:, None].sqrt() * (offsets - mean_offset / (1 + chances[:, :1, None].sqrt()))).to(outputs)

    def total_hessian(self, outputs: Tensor) -> Tensor:
        chances = outputs.double().softmax(1)
        return (chances.sum(0).diag() - chances.T @ chances).to(outputs)


class SquaredError(Loss):
    """Half the squared distance from the one-hot label. Its Hessian is the identity."""

    def total(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs - F.one_hot(labels, outputs.shape[1])).square().sum() / 2

    def rank(self, classes: int) -> int:
        return classes

    def factor(self, outputs: Tensor, rank: int) -> Tensor:
        return F.one_hot(outputs.topk(rank).indices, outputs.shape[1]).to(outputs)

    def total_hessian(self, outputs: Tensor) -> Tensor:
        return len(outputs) * torch.eye(outputs.shape[1]).to(outputs)


LOSSES: dict[str, Loss] = {"cross-entropy": CrossEntropy(), "squared-error": SquaredError()}
