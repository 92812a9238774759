"""Triggers that are computed from each pixel and its neighbours, and so differ from image to image."""

import math
from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Family, Shape, rms

COSINES = 4
CHROMA_GAIN = 5.0  # brings a typical photograph's colourfulness to about the size of a cosine
DETAIL_GAINS = (10.0, 40.0)


class Pointwise(Family):
    """Parameters are C×K: for each channel, the weights of K maps of the image. The change is their weighted sum.

    Each image's change is scaled to the parameters' RMS, so that a budget means the same on dark and bright images.
    """

    unit = "RMS of the pixel range"

    @abstractmethod
    def maps(self, images: Tensor) -> Tensor:
        """From N×C×H×W images, N×C×K×H×W maps."""

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return (shape[0], self.maps(torch.zeros(1, shape[0], 2, 2)).shape[2])

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        maps = self.maps(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        change = (stack[:, None, :, None] @ maps.flatten(-2)).view_as(images)
        lengths = (change.square().mean((2, 3, 4), keepdim=True) + 1e-12).sqrt()
        return (images + change * rms(stack)[..., None, None] / lengths).clamp(0, 1)

    def picture(self, trigger: Tensor, shape: Shape) -> Tensor:
        return self.apply(trigger[None], grey_card(shape)[None, None])[0, 0]


class ToneCurve(Pointwise):
    """A colour filter: a smooth curve for each channel, and a mix of the channels."""

    name = "colour filter"

    def maps(self, images: Tensor) -> Tensor:
        orders = math.pi * torch.arange(COSINES).to(images)[:, None, None]
        chroma = CHROMA_GAIN * (images - images.mean(1, keepdim=True))[:, None, :-1]
        return torch.cat([(orders * images[:, :, None]).cos(), chroma.expand(-1, images.shape[1], -1, -1, -1)], 2)


class DetailMap(Pointwise):
    """A function of local detail, as sharpening, blurring, embossing and quantisation are."""

    name = "detail map"

    def maps(self, images: Tensor) -> Tensor:
        padded = F.pad(images, [1] * 4, mode="replicate")
        across, down = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
        detail = images - F.avg_pool2d(padded, 3, 1)
        squashed = [(gain * detail).tanh() for gain in DETAIL_GAINS]
        return torch.stack([DETAIL_GAINS[0] * detail, *squashed, squashed[0].abs(), 3 * across, 3 * down], 2)


def grey_card(shape: Shape) -> Tensor:
    """A ramp of brightness with a darker square in the middle, on which to show what an effect does."""
    ramp = torch.linspace(0, 1, shape[2]).expand(shape).clone()
    ramp[:, shape[1] // 4 : -shape[1] // 4, shape[2] // 4 : -shape[2] // 4] /= 2
    return ramp


TONE_CURVE, DETAIL_MAP = ToneCurve(), DetailMap()
