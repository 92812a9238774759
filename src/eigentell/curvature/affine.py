"""The closed form for linear and softmax regression: H = WᵀMW, with M the mean Hessian of the loss in the outputs."""

import torch
from torch import Tensor

from eigentell.curvature.objective import Objective, derivative


class AffineHessian:
    def __init__(self, objective: Objective) -> None:
        point = objective.sample()[:1].requires_grad_()
        with torch.enable_grad():
            outputs = objective.outputs(point.clone())
        units = torch.eye(outputs.shape[1]).to(outputs)
        self.jacobian = torch.stack([derivative([outputs], [point], [unit[None]])[0].flatten() for unit in units])
        self.middle, slope = torch.zeros_like(units), torch.zeros_like(units[0])
        for inputs, labels in objective.batches():
            outputs = objective.outputs(inputs).detach()
            self.middle += objective.loss.total_hessian(outputs) / objective.count
            with torch.enable_grad():
                slope += torch.autograd.grad(objective.total_loss(outputs.requires_grad_(), labels), outputs)[0].sum(0)
        self.mean_gradient = slope @ self.jacobian / objective.count

    def __call__(self, vectors: Tensor) -> Tensor:
        return vectors @ self.jacobian.T @ self.middle @ self.jacobian
