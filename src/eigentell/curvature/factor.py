"""The Gauss-Newton matrix in the inputs as BᵀB, from one pass over the data.

It is the mean of JᵀLᵀLJ, with J the Jacobian of the outputs and LᵀL the loss's own Hessian. For a piecewise-linear
network it is the whole Hessian.
"""

import torch
from torch import Tensor

from eigentell.curvature.objective import Objective, derivative

MAX_STORED_VALUES = 2**27  # 512 MiB in float32


def fits_in_memory(rows: int, size: int) -> bool:
    return min(rows, 2 * size) * size <= MAX_STORED_VALUES


class GaussNewtonFactor:
    """Keeps the rows of B while they fit in memory, and the square matrix BᵀB otherwise."""

    def __init__(self, objective: Objective, rank: int) -> None:
        origin = objective.origin().flatten()
        self.keeps_rows = objective.count * rank * len(origin) <= MAX_STORED_VALUES
        self.mean_gradient = origin.clone()
        self.count = objective.count
        self.matrix = (
            origin.new_empty(objective.count * rank, len(origin))
            if self.keeps_rows
            else origin.new_zeros(len(origin), len(origin))
        )
        filled = 0
        for inputs, labels in objective.batches():
            with torch.enable_grad():
                outputs = objective.outputs(inputs.requires_grad_().clone())
                loss = objective.total_loss(outputs, labels) / objective.count
            self.mean_gradient += derivative([loss], [inputs], [torch.ones_like(loss)])[0].sum(0).flatten()
            for cotangent in objective.loss.factor(outputs.detach(), rank).unbind(1):
                # Rows too small to count would slow the processor down with denormal numbers.
                (rows,) = derivative([outputs], [inputs], [cotangent.where(cotangent.abs() > 1e-15, 0)])
                if self.keeps_rows:
                    self.matrix[filled : filled + len(rows)].view(rows.shape).copy_(rows)
                    filled += len(rows)
                else:
                    self.matrix.addmm_(rows.flatten(1).T, rows.flatten(1))

    def __call__(self, vectors: Tensor) -> Tensor:
        if not self.keeps_rows:
            return vectors @ self.matrix / self.count
        products = torch.zeros_like(vectors)
        for rows in self.matrix.split(max(64, 2**20 // vectors.shape[1])):  # used twice while in the cache
            products.addmm_((rows @ vectors.T).T, rows)
        return products / self.count
