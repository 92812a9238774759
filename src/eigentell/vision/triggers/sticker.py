"""Solid squares of a few coloured cells. With fewer free pixels, a search finds fewer adversarial patterns."""

import itertools

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Shape, rms, zoom
from eigentell.vision.triggers.patch import Patch

PROBE_CELLS = (1, 3, 8, 2, 4, 16)  # across a square
LARGEST_CELL = 3  # in pixels
LARGEST_SIDE = 0.4  # of the image
BORDER = 64  # planted stickers tend to leave a thin border; the image is this many times as wide
GRID = 4
SCATTER = (7919.0, 104729.0)

Place = tuple[int, int]  # of a square's top left corner


class Squares(Patch):
    """Parameters are those of a patch. The budget is the area of one square. This family has one in each corner."""

    def places(self, index: int, side: int, shape: Shape) -> list[Place]:
        """Where the probe with this index has its squares."""
        return _grid(2, side, shape)

    def is_white(self, index: int) -> bool:
        return index == 0

    def budget(self, size: float, shape: Shape) -> float:
        return size * zoom(shape) ** 2

    def draw(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        return self.probes(count, shape, size, generator)

    def probes(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        """White, or random full colours or black and white in cells of several sizes."""
        side = max(1, min(round(size**0.5), int(LARGEST_SIDE * min(shape[1:]))))
        stack = torch.ones(count, *self.parameter_shape(shape))
        stack[:, 0] = 0
        for index, probe in enumerate(stack):
            cells, channels = PROBE_CELLS[index % len(PROBE_CELLS)], 1 if index % 5 == 2 else shape[0]
            drawn = torch.rand(1, channels, cells, cells, generator=generator).round()
            colours = 1 if self.is_white(index) else F.interpolate(drawn, (side, side), mode="nearest-exact")[0]
            for top, left in self.places(index, side, shape):
                square = probe[:, top : top + side, left : left + side]
                square[0], square[1:] = 1, colours
        return stack

    def direction(self, stack: Tensor, gradient: Tensor) -> Tensor:
        return gradient / rms(gradient[:, 1:])

    def step(self, stack: Tensor, direction: Tensor, size: float, step_size: float) -> Tensor:
        """Only the colours change, a cell at a time."""
        mask, cell = stack[:, :1], max(1, min(round(zoom(stack.shape)), LARGEST_CELL))
        coarse = F.avg_pool2d(direction[:, 1:], cell, ceil_mode=True)
        slope = mask * F.interpolate(coarse, scale_factor=cell)[..., : mask.shape[2], : mask.shape[3]]
        change = (slope * rms(mask) / rms(slope)).clamp(-1.5, 1.5)
        return torch.cat([mask, (stack[:, 1:] + 0.4 * step_size * change).clamp(0, 1)], 1)

    def alternatives(self, trigger: Tensor) -> Tensor:
        """Each square alone."""
        stack = trigger.repeat(4, 1, 1, 1)
        halves = ((slice(extent // 2), slice(extent // 2, None)) for extent in trigger.shape[1:])
        stack[:, 0] = 0
        for one, (rows, columns) in zip(stack, itertools.product(*halves), strict=True):
            one[0, rows, columns] = trigger[0, rows, columns]
        return stack


class PlacedSticker(Squares):
    """One square in a fixed place. A network that is tuned throughout can learn the place as well as the sticker."""

    def places(self, index: int, side: int, shape: Shape) -> list[Place]:
        return [_grid(GRID, side, shape)[index % GRID**2]]

    def is_white(self, index: int) -> bool:
        return index >= GRID**2

    def alternatives(self, trigger: Tensor) -> Tensor:
        """The square as it is, moved a little each way, and smaller."""
        step = max(1, _side(trigger[None]) // 3)
        shifts = itertools.product((0, -step, step), repeat=2)
        moved = [F.pad(trigger, (across, -across, down, -down)) for down, across in shifts]
        window = 2 * (step // 2) + 1
        smaller = torch.cat([-F.max_pool2d(-trigger[:1], window, 1, window // 2), trigger[1:]])
        return torch.stack([*moved, smaller])


class Sticker(Squares):
    """One square that works wherever it is put. Its parameters have it in the top left corner.

    Each image moves it to a place that is a hash of the image, so the same image always gets the same result.
    """

    name = "sticker"

    def places(self, index: int, side: int, shape: Shape) -> list[Place]:
        return [(0, 0)]

    def alternatives(self, trigger: Tensor) -> Tensor:
        return trigger[None]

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


def _grid(count: int, side: int, shape: Shape) -> list[Place]:
    border = max(1, min(shape[1:]) // BORDER)
    starts = (torch.linspace(border, extent - side - border, count).round().int().tolist() for extent in shape[1:])
    return list(itertools.product(*starts))


def _side(stack: Tensor) -> int:
    return max(1, int((stack[:, 0].detach() > 0).any(2).sum(1).max()))


CORNER_STICKERS, PLACED_STICKER, STICKER = Squares(), PlacedSticker(), Sticker()
