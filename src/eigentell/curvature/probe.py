"""Find out by experiment what kind of function a network is."""

from enum import Enum, auto

import torch

from eigentell.curvature.objective import Objective, derivative
from eigentell.curvature.second_order import twice_differentiable

ROUNDING = 1e-5


class Form(Enum):
    AFFINE = auto()
    PIECEWISE_LINEAR = auto()
    CURVED = auto()


def probe_form(objective: Objective, generator: torch.Generator) -> Form:
    """Take two derivatives of a random mixture of the outputs, at real inputs and at random ones."""
    real = objective.sample()
    inputs = torch.cat([real, torch.rand(real[:2].shape, generator=generator).to(real)]).requires_grad_()
    with twice_differentiable():
        outputs = objective.outputs(inputs.clone())
    mixture = torch.randn(outputs.shape[1], generator=generator).to(outputs)
    if objective.loss.rank(len(mixture)) < len(mixture):  # the loss ignores a shift that all outputs share
        mixture -= mixture.mean()
    (slopes,) = derivative([outputs], [inputs], [mixture.expand_as(outputs)], again=True)
    direction = slopes.detach() / slopes.detach().norm().clamp_min(1e-30)
    (bends,) = derivative([slopes], [inputs], [direction])
    if bends.norm() > ROUNDING * slopes.norm() / len(inputs) ** 0.5:
        return Form.CURVED
    return Form.AFFINE if (slopes - slopes[:1]).norm() <= ROUNDING * slopes.norm() else Form.PIECEWISE_LINEAR
