"""A fingerprint of the function that a classifier computes, which a hash of its weights does not give."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.io.images.arrays import ArrayImages
from eigentell.io.images.image_set import Framing

PICTURES, CELLS, PROJECTIONS = 3, 8, 4
TOLERANCE = 0.01  # allows for the rounding of another device


@torch.no_grad()
def probe(classify: Callable[[Tensor], Tensor], framing: Framing) -> list[float]:
    """A few projections of the logits of fixed synthetic pictures."""
    channels, height, width = framing.shape
    random = np.random.RandomState(0)  # the one generator whose stream NumPy promises to keep
    cells = torch.from_numpy(random.rand(PICTURES, channels, CELLS, CELLS)).float()
    zoom = 2 if channels in (1, 3) else 1  # a larger picture goes through the model's own resizing and cropping
    pictures = ArrayImages(framing, F.interpolate(cells, (zoom * height, zoom * width)).numpy(), white=1)
    logits = torch.cat([classify(picture) for picture in pictures.read_all().split(1)]).cpu().double()
    logits = (logits - logits.mean(1, keepdim=True)).nan_to_num(0, 0, 0)
    return (logits @ torch.from_numpy(random.randn(logits.shape[1], PROJECTIONS))).flatten().tolist()


def same_function(first: Sequence[float], second: Sequence[float]) -> bool:
    return len(first) == len(second) and math.dist(first, second) <= TOLERANCE * math.hypot(*first)
