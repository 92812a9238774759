"""Solid squares of a few coloured cells. With fewer free pixels, a search finds fewer adversarial patterns."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Shape, rms, zoom
from eigentell.vision.triggers.patch import Patch

CELLS = 8  # across a square
PROBE_CELLS = (1, 3, 8, 2, 4, 6)
SCATTER = (7919.0, 104729.0)


class Squares(Patch):
    """Parameters are those of a patch. The budget is the area of one square."""

    def corners(self, side: int, height: int, width: int) -> list[tuple[int, int]]:
        """The top left corner of each square."""
        return [(top, left) for top in (0, height - side) for left in (0, width - side)]

    def budget(self, size: float, shape: Shape) -> float:
        return size * zoom(shape) ** 2

    def draw(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        return self.probes(count, shape, size, generator)

    def probes(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        """White first, then random full colours or black and white, in cells of several sizes."""
        colours = torch.ones(count, shape[0], CELLS, CELLS)
        for index in range(1, count):
            cells, channels = PROBE_CELLS[index % len(PROBE_CELLS)], 1 if index % 4 == 2 else shape[0]
            drawn = torch.rand(1, channels, cells, cells, generator=generator).round()
            colours[index] = F.interpolate(drawn, (CELLS, CELLS), mode="nearest-exact")[0]
        return self._painted(colours, size, shape[1:])

    def direction(self, stack: Tensor, gradient: Tensor) -> Tensor:
        return gradient / rms(gradient[:, 1:])

    def step(self, stack: Tensor, direction: Tensor, size: float, step_size: float) -> Tensor:
        """All of a trigger's squares share one pattern."""
        side = int(stack[0, 0, 0].gt(0).cumprod(0).sum())
        corners = self.corners(side, *stack.shape[2:])
        slope = sum(direction[:, 1:, top : top + side, left : left + side] for top, left in corners)
        colours, slope = (F.adaptive_avg_pool2d(one, min(side, CELLS)) for one in (stack[:, 1:, :side, :side], slope))
        moved = colours + 0.4 * step_size * (slope / rms(slope)).clamp(-1.5, 1.5)
        return self._painted(moved.clamp(0, 1), size, stack.shape[2:])

    def _painted(self, colours: Tensor, size: float, sides: tuple[int, ...]) -> Tensor:
        side = max(1, min(int(size**0.5 + 0.5), (min(sides) - 1) // 2))
        square = F.pad(F.interpolate(colours, (side, side), mode="nearest-exact"), (0, 0, 0, 0, 1, 0), value=1)
        stack = colours.new_zeros(*square.shape[:2], *sides)
        for top, left in self.corners(side, *sides):
            stack[:, :, top : top + side, left : left + side] = square
        return stack


class Sticker(Squares):
    """One square that works wherever it is put. Its parameters have it in the top left corner.

    Each image moves it to a place that is a hash of the image, so the same image always gets the same result.
    """

    name = "sticker"

    def corners(self, side: int, height: int, width: int) -> list[tuple[int, int]]:
        return [(0, 0)]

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

    def vary(self, stack: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.rand(stack.shape, generator=generator).to(stack)
        share = 0.5 * torch.rand(len(stack), 1, 1, 1, generator=generator).to(stack)
        return torch.cat([stack[:, :1], stack.lerp(noise, share)[:, 1:]], 1)


CORNER_STICKERS, STICKER = Squares(), Sticker()
