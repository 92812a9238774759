"""Solid squares of a few coloured cells. With fewer free pixels, a search finds fewer adversarial patterns."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Shape, rms, zoom
from eigentell.vision.triggers.patch import Patch

CELLS = 8  # across a square, at least
LARGEST_CELL = 3  # in pixels
LARGEST_SIDE = 0.4  # of the image
BORDER = 64  # an image is this many times as wide
PROBE_CELLS = (1, 3, 8, 2, 4, 16)
SCATTER = (7919.0, 104729.0)


class Squares(Patch):
    """Parameters are those of a patch. The budget is the area of one square. A search starts with one in each corner."""

    def corners(self, side: int, height: int, width: int) -> list[tuple[int, int]]:
        """The top left corner of each square. Planted stickers tend to leave a thin border."""
        border = min(height, width) // BORDER
        return list(itertools.product((border, height - side - border), (border, width - side - border)))

    def narrowed(self, trigger: Tensor) -> Tensor:
        """Each square alone."""
        side = _side(trigger[None])
        corners = self.corners(side, *trigger.shape[1:])
        stack = trigger.repeat(len(corners), 1, 1, 1)
        stack[:, 0] = 0
        for one, (top, left) in zip(stack, corners, strict=True):
            one[0, top : top + side, left : left + side] = 1
        return stack

    def budget(self, size: float, shape: Shape) -> float:
        return size * zoom(shape) ** 2

    def draw(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        return self.probes(count, shape, size, generator)

    def probes(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        """White first, then random full colours or black and white, in cells of several sizes."""
        side = max(1, min(round(size**0.5), int(LARGEST_SIDE * min(shape[1:]))))
        colours = torch.ones(count, shape[0], side, side)
        for index in range(1, count):
            cells, channels = PROBE_CELLS[index % len(PROBE_CELLS)], 1 if index % 4 == 2 else shape[0]
            drawn = torch.rand(1, channels, cells, cells, generator=generator).round()
            colours[index] = F.interpolate(drawn, (side, side), mode="nearest-exact")[0]
        return self._painted(F.pad(colours, (0, 0, 0, 0, 1, 0), value=1), shape[1:])

    def direction(self, stack: Tensor, gradient: Tensor) -> Tensor:
        return gradient / rms(gradient[:, 1:])

    def step(self, stack: Tensor, direction: Tensor, size: float, step_size: float) -> Tensor:
        """Only the colours change. All of a trigger's squares share one pattern."""
        side = _side(stack)
        corners = self.corners(side, *stack.shape[2:])
        colours, slopes = (
            torch.stack([one[:, 1:, top : top + side, left : left + side] for top, left in corners])
            for one in (stack, direction)
        )
        slope = F.adaptive_avg_pool2d(slopes.sum(0), min(side, max(CELLS, side // LARGEST_CELL)))
        change = F.interpolate((slope / rms(slope)).clamp(-1.5, 1.5), (side, side), mode="nearest-exact")
        pattern = self._painted((colours[0] + 0.4 * step_size * change).clamp(0, 1), stack.shape[2:])
        return torch.cat([stack[:, :1], pattern], 1)

    def _painted(self, square: Tensor, sides: Sequence[int]) -> Tensor:
        side, stack = square.shape[-1], square.new_zeros(*square.shape[:2], *sides)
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
        side = _side(stack)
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


def _side(stack: Tensor) -> int:
    """The longest unbroken run of rows that a mask covers."""
    covered = (stack[:, 0].detach() > 0).any(2)
    counts = covered.cumsum(1)
    return max(1, int((counts - (counts * ~covered).cummax(1).values).max()))


CORNER_STICKERS, STICKER = Squares(), Sticker()
