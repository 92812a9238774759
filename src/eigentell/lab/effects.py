"""Published triggers that are computed from the image. No search has these exact forms, so they test it fairly."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers import Family, Shape
from eigentell.vision.triggers.pointwise import grey_card

KNOTS = 5


class Effect(Family):
    unit = "RMS of its settings"

    def picture(self, trigger: Tensor, shape: Shape) -> Tensor:
        return self.apply(trigger[None], grey_card(shape)[None, None])[0, 0]


class PhotoFilter(Effect):
    """A photo filter, as in ABS (Liu et al., 2019). For each channel: a change of saturation, then a tone curve."""

    name = "photo filter"

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return (shape[0], 1 + KNOTS)

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        settings = stack[:, None, :, None, None]
        images = (images + settings[..., 0] * (images - images.mean(2, keepdim=True))).clamp(0, 1)
        nearness = (1 - (images[..., None] * (KNOTS - 1) - torch.arange(KNOTS).to(images)).abs()).relu()
        return (images + (nearness * settings[..., 1:]).sum(-1)).clamp(0, 1)


class Sharpening(Effect):
    """An unsharp mask, whose one parameter is its amount."""

    name = "sharpening"

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return (1,)

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        blurred = F.avg_pool2d(images.flatten(1, 2), 3, 1, 1, count_include_pad=False).view_as(images)
        return (images + stack.view(-1, 1, 1, 1, 1) * (images - blurred)).clamp(0, 1)


class Quantisation(Effect):
    """Fewer levels of brightness, as in BppAttack (Wang et al., 2022). The one parameter is the gap between levels."""

    name = "quantisation"

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return (1,)

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        gap = stack.view(-1, 1, 1, 1, 1)
        return ((images / gap).round() * gap).clamp(0, 1)


PHOTO_FILTER, SHARPENING, QUANTISATION = PhotoFilter(), Sharpening(), Quantisation()
