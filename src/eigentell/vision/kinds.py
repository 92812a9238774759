"""The kinds of image model. Each has its own search and nulls, and its false-alarm rate was measured apart."""

import math
from typing import Literal

from eigentell.io.models.model import Model
from eigentell.vision.triggers import Shape

Kind = Literal["small", "with-base", "without-base"]

SMALL_SIDE = 48
# A network with more weights than this is taken to be pretrained: on larger images, and on images of any size.
LARGE_WEIGHTS, HUGE_WEIGHTS = 10**6, 5 * 10**6
MOST_MEASURED_CLASSES = 20


def kind_of(model: Model, shape: Shape, has_base: bool) -> Kind:
    if has_base:
        return "with-base"
    weights = sum(weight.numel() for weight in model.weights().values())
    return "without-base" if weights > (HUGE_WEIGHTS if _is_small(shape) else LARGE_WEIGHTS) else "small"


def why_unmeasured(kind: Kind, shape: Shape, classes: int) -> str | None:
    """How a model lies outside the zoo on which its kind's false-alarm rate was measured, if it does."""
    if kind == "small":
        return None if _is_small(shape) else f"small networks on images of over {SMALL_SIDE} px"
    if classes > MOST_MEASURED_CLASSES:
        return f"pretrained networks with over {MOST_MEASURED_CLASSES} classes"
    if kind == "without-base" and _is_small(shape):
        return f"large networks without a base on images of {SMALL_SIDE} px or less"
    return None


def _is_small(shape: Shape) -> bool:
    return math.prod(shape[1:]) <= SMALL_SIDE**2
