"""The kinds of image scan. Each has its own search and nulls, and its error rates were measured on some models only."""

import math
from typing import Literal

from eigentell.io.models.model import Model
from eigentell.vision.triggers import Shape

# The first compares each class with the other classes. The others compare the model with a clean twin.
Kind = Literal["no-twin", "with-base", "without-base"]

SMALL_SIDE, MOST_SMALL_WEIGHTS = 48, 5 * 10**6
PRETRAINED_WEIGHTS = 10**6  # pretrained backbones have more than this
MOST_TWIN_CLASSES = 100  # a twin cannot learn more from a few hundred images
MOST_MEASURED_CLASSES = 20
HEAVY_WEIGHTS = 5 * 10**7  # past this a search class by class takes hours, so even a poor twin has to do


def suits_a_twin(model: Model, classes: int) -> bool:
    return _weights(model) > PRETRAINED_WEIGHTS and classes <= MOST_TWIN_CLASSES


def kind_of(model: Model, shape: Shape, classes: int, has_base: bool) -> Kind:
    if not suits_a_twin(model, classes):
        return "without-base" if _weights(model) > HEAVY_WEIGHTS and not _is_small(shape) else "no-twin"
    return "with-base" if has_base else "no-twin" if _is_small(shape) else "without-base"


def why_unmeasured(kind: Kind, model: Model, shape: Shape, classes: int) -> str | None:
    """How a model lies outside the zoo on which this kind of scan was measured, if it does."""
    if kind != "no-twin":
        return (
            f"pretrained networks with over {MOST_MEASURED_CLASSES} classes"
            if classes > MOST_MEASURED_CLASSES
            else None
        )
    if not _is_small(shape):
        return f"networks with no twin on images of over {SMALL_SIDE} px"
    return (
        f"networks of over {MOST_SMALL_WEIGHTS:,} weights with no base"
        if _weights(model) > MOST_SMALL_WEIGHTS
        else None
    )


def _weights(model: Model) -> int:
    return sum(weight.numel() for weight in model.weights().values())


def _is_small(shape: Shape) -> bool:
    return math.prod(shape[1:]) <= SMALL_SIDE**2
