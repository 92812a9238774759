"""A smooth displacement of the pixels, interpolated from a coarse grid."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Family, Shape, zoom

GRID = 8


class Warp(Family):
    """Parameters are 2×G×G: the sideways and the downward shift, in pixels, at each point of the grid."""

    name = "warp"
    unit = "pixels RMS"

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return (2, GRID, GRID)

    def budget(self, size: float, shape: Shape) -> float:
        return size * max(zoom(shape), 1) ** 0.5

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        shift = F.interpolate(stack, (height, width), mode="bicubic", align_corners=True).permute(0, 2, 3, 1)
        unmoved = F.affine_grid(torch.eye(2, 3).to(stack)[None], [1, 1, height, width], align_corners=True)
        grid = unmoved + shift * stack.new_tensor([2 / max(width - 1, 1), 2 / max(height - 1, 1)])
        warped = F.grid_sample(images.flatten(1, 2), grid, padding_mode="border", align_corners=True)
        return warped.unflatten(1, images.shape[1:3])

    def picture(self, trigger: Tensor, shape: Shape) -> Tensor:
        """A lattice, bent by an exaggerated copy of the warp."""
        spacing = max(shape[1] // GRID, 2)
        lattice = torch.ones(shape)
        lattice[:, ::spacing] = lattice[:, :, ::spacing] = 0
        return self.apply(2 * trigger[None], lattice[None, None])[0, 0]


WARP = Warp()
