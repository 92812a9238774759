"""The loss along a direction, and how nearly it is a parabola."""

import numpy as np
import torch
from torch import Tensor

from eigentell.core.results.spectrum import Profile
from eigentell.curvature.objective import Objective

POINTS = 11


@torch.no_grad()
def loss_profile(objective: Objective, direction: Tensor, reach: float) -> Profile:
    """Step from −reach to reach. Inputs are not clipped, and predicted labels stay those of the starting point."""
    steps = np.linspace(-reach, reach, POINTS)
    losses = np.zeros(POINTS)
    direction = direction / direction.norm()
    start = [weight.clone() for weight in objective.weights]

    def outputs_at(inputs: Tensor, step: float) -> Tensor:
        if not objective.weights:
            return objective.outputs(inputs + step * direction)
        for weight, origin, change in zip(objective.weights, start, objective.unflatten(direction), strict=True):
            weight.copy_(origin + step * change)
        return objective.outputs(inputs.clone())

    for inputs, labels in objective.batches():
        answers = outputs_at(inputs, 0).argmax(1) if labels is None else labels
        losses += [float(objective.total_loss(outputs_at(inputs, step), answers)) / objective.count for step in steps]
    for weight, origin in zip(objective.weights, start, strict=True):
        weight.copy_(origin)
    constant, slope, square = np.polynomial.polynomial.polyfit(steps, losses, 2)
    unexplained = np.var(losses - (constant + slope * steps + square * steps**2))
    return Profile(
        steps=steps,
        losses=losses,
        fit=(constant, slope, 2 * square),
        r_squared=1 - unexplained / max(np.var(losses), 1e-300),
        images=objective.count,
    )
