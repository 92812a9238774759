"""One pattern added to every image: blends, chessboards, watermarks."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Family, Shape, rms, zoom

GREY_REMOVED = 0.8
GRAINS = (1, 2, 4, 1, 8)


class Additive(Family):
    name = "additive"
    unit = "RMS of the pixel range"

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return shape

    def budget(self, size: float, shape: Shape) -> float:
        return size / max(zoom(shape), 1) ** 0.25  # with more pixels to use, a fainter change sways a clean model

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        return (images + stack[:, None]).clamp(0, 1)


class Grain(Additive):
    """A pattern of fine, coloured detail. Real images have little of it, so clean models make little use of it."""

    def direction(self, stack: Tensor, gradient: Tensor) -> Tensor:
        fine = gradient - F.avg_pool2d(gradient, 3, 1, 1, count_include_pad=False)
        return super().direction(stack, fine - GREY_REMOVED * fine.mean(1, keepdim=True))


class Texture(Additive):
    """A pattern that a search changes in blocks of pixels. Its probes are noise of several grains."""

    def probes(self, count: int, shape: Shape, size: float, generator: torch.Generator) -> Tensor:
        stack = torch.empty(count, *shape)
        for index in range(count):
            grain, channels = GRAINS[index % len(GRAINS)], 1 if index % 3 == 2 else shape[0]
            noise = torch.randn(1, channels, *(-(-side // grain) for side in shape[1:]), generator=generator)
            stack[index] = F.interpolate(noise, shape[1:], mode="bilinear")[0]
        return stack * size / rms(stack)

    def direction(self, stack: Tensor, gradient: Tensor) -> Tensor:
        coarse = F.avg_pool2d(gradient, max(2, round(zoom(stack.shape) / 2)), ceil_mode=True)
        return super().direction(stack, F.interpolate(coarse, stack.shape[2:]))


ADDITIVE = Additive()
TEXTURE = Texture()
GRAIN = Grain()
