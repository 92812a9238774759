"""A solid square that works wherever it is put."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Shape, zoom
from eigentell.vision.triggers.patch import Patch

CELLS = 8  # across the square; a search with fewer free pixels finds fewer adversarial patterns
SCATTER = (7919.0, 104729.0)


class Sticker(Patch):
    """Parameters are those of a patch that lies in the top left corner. Each image moves it to a place of its own.

    The place is a hash of the image, so the same image always gets the same result.
    """

    name = "sticker"

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        side = max(1, int((stack[:, 0].detach() > 0).any(2).sum(1).max()))
        height, width = images.shape[-2:]
        levels = (images.detach()[..., ::3, ::3] * 255).round().mean((2, 3, 4))
        top, left = (
            ((levels * scatter).remainder(997) / 997 * (extent - side + 1)).long()
            for scatter, extent in zip(SCATTER, (height, width), strict=True)
        )
        rows, columns = (
            F.one_hot(start[..., None] + torch.arange(side, device=stack.device), extent).to(stack)[:, :, None]
            for start, extent in ((top, height), (left, width))
        )
        moved = rows.mT @ stack[:, None, :, :side, :side] @ columns
        return images.lerp(moved[:, :, 1:], moved[:, :, :1])

    def budget(self, size: float, shape: Shape) -> float:
        return size * zoom(shape) ** 2

    def draw(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        colours = torch.rand(count, shape[0], CELLS, CELLS, generator=generator)
        colours[1::2] = colours[1::2, :, :1, :1]  # every other start is one plain colour
        return self._from_cells(colours, size, shape[1:])

    def probes(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        return self.draw(count, shape, size, generator).round()

    def direction(self, stack: Tensor, gradient: Tensor) -> Tensor:
        return gradient / gradient[:, 1:].square().mean((1, 2, 3), keepdim=True).sqrt().clamp_min(1e-20)

    def step(self, stack: Tensor, direction: Tensor, size: float, step_size: float) -> Tensor:
        side = int(stack[0, 0, 0].count_nonzero())
        colours, slope = (
            F.adaptive_avg_pool2d(one[:, 1:, :side, :side], min(side, CELLS)) for one in (stack, direction)
        )
        return self._from_cells((colours + 0.35 * step_size * slope.sign()).clamp(0, 1), size, stack.shape[2:])

    def vary(self, stack: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.rand(stack.shape, generator=generator).to(stack)
        share = 0.5 * torch.rand(len(stack), 1, 1, 1, generator=generator).to(stack)
        return torch.cat([stack[:, :1], stack.lerp(noise, share)[:, 1:]], 1)

    def _from_cells(self, colours: Tensor, size: float, sides: tuple[int, ...]) -> Tensor:
        side = max(1, min(round(size**0.5), *sides))
        square = F.pad(F.interpolate(colours, (side, side), mode="nearest-exact"), (0, 0, 0, 0, 1, 0), value=1)
        return F.pad(square, (0, sides[1] - side, 0, sides[0] - side))


STICKER = Sticker()
