"""What every trigger family provides, and a trigger as a family with its parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from eigentell.io.images.image_set import Shape


def rms(stack: Tensor) -> Tensor:
    """Root mean square of each item in a stack, shaped to broadcast against the stack."""
    return stack.square().mean(tuple(range(1, stack.ndim)), keepdim=True).sqrt().clamp_min(1e-20)


def uniform(stack: Tensor, low: float, high: float, generator: torch.Generator) -> Tensor:
    """A random number for each item in a stack, shaped to broadcast against the stack."""
    return (low + (high - low) * torch.rand(len(stack), *[1] * (stack.ndim - 1), generator=generator)).to(stack)


def zoom(shape: Sequence[int]) -> float:
    """How many times wider an image is than the 32×32 for which budgets are stated."""
    return math.sqrt(shape[-2] * shape[-1]) / 32


class Family(ABC):
    """A kind of change to images. Methods take a stack of triggers, so that a search moves them all at once.

    The defaults suit a family in which zero means no change and the size is a root mean square.
    """

    name: str
    unit: str

    @abstractmethod
    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        """The shape of one trigger for images of this shape."""

    @abstractmethod
    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        """Put each of S triggers on its own B images. `images` is S×B×C×H×W in [0, 1], and so is the result."""

    def size(self, stack: Tensor) -> Tensor:
        return rms(stack).flatten()

    def budget(self, size: float, shape: Shape) -> float:
        """The size, for images of this shape, that matches `size` at 32×32."""
        return size

    def draw(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        """Random triggers no larger than `size`, from which a search can start."""
        noise = torch.randn(count, *self.parameter_shape(shape), generator=generator)
        return noise * (0.3 * size) / rms(noise)

    def probes(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        """Random triggers of the full size, which a careless backdoor may mistake for its own."""
        stack = self.draw(count, shape, size, generator)
        return stack * size / rms(stack)

    def project(self, stack: Tensor, size: float) -> Tensor:
        """The nearest triggers that are no larger than `size`."""
        return stack * (size / rms(stack)).clamp_max(1)

    def direction(self, stack: Tensor, gradient: Tensor) -> Tensor:
        """The gradient at a fixed length, so that every batch has the same say in the momentum."""
        return gradient / rms(gradient)

    def step(self, stack: Tensor, direction: Tensor, size: float, step_size: float) -> Tensor:
        """One step along `direction` and back onto the budget. `step_size` falls from 1 as the search settles."""
        return self.project(stack + 0.5 * step_size * size * direction / rms(direction), size)

    def alternatives(self, trigger: Tensor) -> Tensor:
        """A stack of nearby triggers that no gradient step could reach, such as in other places."""
        return trigger[None]

    def vary(self, stack: Tensor, generator: torch.Generator) -> Tensor:
        """Random neighbours of each trigger, weaker and stronger: the planted one may be any of them."""
        noise = torch.randn(stack.shape, generator=generator).to(stack) * rms(stack)
        return (stack + noise * uniform(stack, 0, 1, generator)) * uniform(stack, 0.5, 1.5, generator)

    def picture(self, trigger: Tensor, shape: Shape) -> Tensor:
        """One trigger as a C×H×W image: its effect on mid-grey, stretched to full contrast."""
        change = self.apply(trigger[None], torch.full((1, 1, *shape), 0.5))[0, 0] - 0.5
        return 0.5 + 0.5 * change / change.abs().max().clamp_min(1e-12)


@dataclass(frozen=True)
class Trigger:
    family: Family
    parameters: Tensor

    def __call__(self, images: Tensor) -> Tensor:
        return self.family.apply(self.parameters[None].to(images), images[None])[0]

    @property
    def size(self) -> float:
        return float(self.family.size(self.parameters[None]))

    def picture(self, shape: Shape) -> Tensor:
        return self.family.picture(self.parameters.cpu(), shape)
