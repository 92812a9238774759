"""One value added to each column, or one to each row."""

import math

import torch
from torch import Tensor

from eigentell.vision.triggers.additive import Additive
from eigentell.vision.triggers.family import Shape, rms

SETTLING_STEP_SIZE = 0.7
FEWEST_CYCLES = 3


class Stripes(Additive):
    """Parameters are 2×L: a value for each column, then for each row, in every channel. L is the longer side."""

    name = "stripes"

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return (2, max(shape[1:]))

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        columns, rows = stack[:, 0, : images.shape[-1]], stack[:, 1, : images.shape[-2]]
        # Scaled so that the parameters' RMS is the RMS of the change to the image.
        return super().apply(2**-0.5 * (columns[:, None, None, :] + rows[:, None, :, None]), images)

    def probes(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        """Sine waves from slow to fast, by turns vertical and horizontal."""
        length = max(shape[1:])
        steps = (torch.arange(count) // 2 + torch.rand(count, generator=generator)) / ((count + 1) // 2)
        cycles = FEWEST_CYCLES * (length / 3 / FEWEST_CYCLES) ** steps
        stack = torch.zeros(count, 2, length)
        stack[range(count), torch.arange(count) % 2] = (
            2 * math.pi * cycles[:, None] * torch.arange(length) / length
        ).sin()
        return stack * size / rms(stack)

    def step(self, stack: Tensor, direction: Tensor, size: float, step_size: float) -> Tensor:
        """Once settling, keep the stronger orientation alone: a plaid sways clean models more, and is not planted."""
        if step_size < SETTLING_STEP_SIZE:
            energy = stack.square().sum(2, keepdim=True)
            stronger = energy == energy.amax(1, keepdim=True)
            stack, direction = stack * stronger, direction * stronger
        return super().step(stack, direction, size, step_size)

    def from_columns(self, columns: Tensor, shape: Shape) -> Tensor:
        parameters = torch.zeros(self.parameter_shape(shape))
        parameters[0, : len(columns)] = columns * 2**0.5
        return parameters


STRIPES = Stripes()
