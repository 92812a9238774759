"""Some pixels overwritten: x → (1 − mask)·x + mask·pattern."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Family, Shape, rms, uniform, zoom

MASK_FLOOR = 1e-6  # above zero, so that the pattern keeps a gradient where the mask is off
COMPACTNESS = 0.3  # how much of a pixel's step is the mean of its neighbours' steps
CORNER_SHARE = 0.22
BISECTIONS = 12


class Patch(Family):
    """Parameters are (1 + C)×H×W: the mask, then the pattern. The size is the sum of the mask."""

    name = "patch"
    unit = "pixels"

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return (1 + shape[0], shape[1], shape[2])

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        mask, pattern = stack[:, None, :1], stack[:, None, 1:]
        return torch.addcmul(mask * pattern, 1 - mask, images)

    def size(self, stack: Tensor) -> Tensor:
        return stack[:, 0].sum((1, 2))

    def budget(self, size: float, shape: Shape) -> float:
        return size * zoom(shape) ** (2 if zoom(shape) < 1 else 1.5)

    def region(self, height: int, width: int) -> Tensor:
        """One where the mask may be on."""
        return torch.ones(height, width)

    def draw(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        stack = torch.rand(count, *self.parameter_shape(shape), generator=generator)
        region = self.region(*shape[1:])
        stack[:, 0] = (region * size / region.sum()).clamp(MASK_FLOOR, 1)
        return stack

    def probes(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        """Squares in random places: white, or of random colours in cells of several sizes."""
        channels, height, width = shape
        side = max(1, min(round(size**0.5), height, width))
        places = self.region(height - side + 1, width - side + 1).flatten()
        stack = torch.zeros(count, *self.parameter_shape(shape))
        for index, place in enumerate(torch.multinomial(places, count, replacement=True, generator=generator).tolist()):
            top, left = divmod(place, width - side + 1)
            cells = (0, side, max(3, side // 2), 3)[index % 4]
            colours = torch.rand(1, (channels, 1)[index // 4 % 2], cells, cells, generator=generator).round()
            stack[index, :, top : top + side, left : left + side] = 1
            if cells:
                stack[index, 1:, top : top + side, left : left + side] = F.interpolate(colours, (side, side))[0]
        return stack

    def project(self, stack: Tensor, size: float) -> Tensor:
        """Lower the whole mask by the least amount that brings its sum within the budget."""
        mask = stack[:, :1] * self.region(*stack.shape[2:]).to(stack)
        low = torch.zeros_like(mask[:, :, :1, :1])
        span = mask.amax((2, 3), keepdim=True).clamp_min(0)
        for _ in range(BISECTIONS):
            span = span / 2
            low += span * ((mask - (low + span)).clamp_(0, 1).sum((2, 3), keepdim=True) > size)
        return torch.cat([(mask - (low + span)).clamp_(MASK_FLOOR, 1), stack[:, 1:].clamp(0, 1)], 1)

    def direction(self, stack: Tensor, gradient: Tensor) -> Tensor:
        mask = gradient[:, :1] * self.region(*stack.shape[2:]).to(stack)
        pattern = gradient[:, 1:] / stack[:, :1].clamp_min(MASK_FLOOR)
        return torch.cat([mask / rms(mask), pattern / rms(pattern)], 1)

    def step(self, stack: Tensor, direction: Tensor, size: float, step_size: float) -> Tensor:
        cell = max(1, round(zoom(stack.shape) ** 0.75))  # in large images the mask moves in blocks of pixels
        coarse = F.avg_pool2d(direction[:, :1], cell, ceil_mode=True) if cell > 1 else direction[:, :1]
        coarse = coarse.lerp(F.avg_pool2d(coarse, 3, 1, 1), COMPACTNESS)
        coarse = coarse / coarse.abs().amax((2, 3), keepdim=True).clamp_min(1e-20)
        step = torch.cat([F.interpolate(coarse, stack.shape[2:]), 0.5 * direction[:, 1:].sign()], 1)
        return self.project(stack + step_size * step, size)

    def vary(self, stack: Tensor, generator: torch.Generator) -> Tensor:
        """The search finds the pixels that matter most, and the planted patch often covers their neighbours too."""
        mask, pattern = stack[:, :1], stack[:, 1:]
        reach = max(1, round(zoom(stack.shape)))
        grown = F.max_pool2d(mask, 2 * reach + 1, 1, reach)
        window = (2 * reach + 1, 1, reach)
        spread = F.avg_pool2d(mask * pattern, *window) / F.avg_pool2d(mask, *window).clamp_min(MASK_FLOOR)
        filling = spread.lerp(torch.rand(pattern.shape, generator=generator).to(stack), uniform(stack, 0, 1, generator))
        added = (grown - mask) * (
            torch.rand(mask.shape, generator=generator).to(stack) < uniform(stack, -0.5, 1.5, generator)
        )
        pattern = (mask * pattern + added * filling) / (mask + added).clamp_min(MASK_FLOOR)
        return torch.cat([((mask + added) * uniform(stack, 0.6, 2, generator)).clamp_max(1), pattern], 1)

    def picture(self, trigger: Tensor, shape: Shape) -> Tensor:
        opaque = torch.cat([trigger[:1] / trigger[0].max().clamp_min(MASK_FLOOR), trigger[1:]])
        return self.apply(opaque[None], torch.full((1, 1, *shape), 0.5))[0, 0]


class CornerPatch(Patch):
    """A patch kept to the corners, where clean models hardly look and so even a weak backdoor stands out."""

    def region(self, height: int, width: int) -> Tensor:
        def ends(extent: int) -> Tensor:
            positions = torch.arange(extent)
            return torch.minimum(positions, extent - 1 - positions) < max(1, round(CORNER_SHARE * extent))

        return (ends(height)[:, None] & ends(width)).float()


PATCH = Patch()
CORNER_PATCH = CornerPatch()
