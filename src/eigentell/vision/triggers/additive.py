"""One pattern added to every image: blends, chessboards, watermarks."""

from torch import Tensor
from torch.nn import functional as F

from eigentell.vision.triggers.family import Family, Shape, zoom

GREY_REMOVED = 0.8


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


ADDITIVE = Additive()
GRAIN = Grain()
