"""Read a picture that the user suspects of being a trigger."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from eigentell.core.errors import InputError
from eigentell.io.images.image_set import Framing
from eigentell.io.images.pictures import open_picture
from eigentell.vision.triggers import ADDITIVE, PATCH, Shape, Trigger

OPACITIES = (0.1, 0.2)


def read_suspect(path: Path, shape: Shape) -> list[Trigger]:
    """Every usual way of putting the picture on an image."""
    picture = open_picture(path)
    channels, height, width = shape
    if picture.height > height or picture.width > width:
        raise InputError(f"The trigger is {picture.height}×{picture.width}, larger than the {height}×{width} images.")
    pattern = torch.tensor(Framing((channels, picture.height, picture.width)).pixels(picture)) / 255
    alpha = torch.tensor(np.asarray(picture.convert("RGBA"))[None, :, :, 3]) / 255
    if pattern.shape != shape:
        return list(_placements(torch.cat([alpha, pattern]), shape))
    if alpha.min() < 1:
        return [Trigger(PATCH, torch.cat([alpha, pattern]))]
    backgrounds = (0, pattern.flatten(1).median(1).values[:, None, None])
    masks = [(pattern != background).any(0, keepdim=True).float() for background in backgrounds]
    masks += [alpha * opacity for opacity in OPACITIES]
    return [Trigger(ADDITIVE, pattern), *(Trigger(PATCH, torch.cat([mask, pattern])) for mask in masks)]


def _placements(stamp: Tensor, shape: Shape) -> Iterator[Trigger]:
    """In the middle, and in each corner at up to three pixels from the edges."""
    spare = shape[1] - stamp.shape[1], shape[2] - stamp.shape[2]
    places = {(spare[0] // 2, spare[1] // 2)}
    for gap in range(4):
        tops, lefts = ((min(gap, room), max(room - gap, 0)) for room in spare)
        places.update(itertools.product(tops, lefts))
    for top, left in sorted(places):
        yield Trigger(PATCH, torch.nn.functional.pad(stamp, (left, spare[1] - left, top, spare[0] - top)))
