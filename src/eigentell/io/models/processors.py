"""Prepare pictures with a library's own processor, split into a step on pixels and a normalisation."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from eigentell.core.errors import InputError
from eigentell.io.images.image_set import Framing
from eigentell.io.models.model import Model

Processor = Callable[[Image.Image], Tensor]  # from a picture to the network's C×H×W input
PROBE_SIDE = 64
MAX_ASPECT = 16  # a processor enlarges the short side, and the long one would grow with it without limit


@dataclass(frozen=True)
class ProcessorFraming(Framing):
    """`crop` and `resample` serve only where the size is changed, or the processor's own depends on the picture."""

    reframe: Callable[[Image.Image], Image.Image] = field(kw_only=True)

    def pixels(self, picture: Image.Image) -> np.ndarray:
        width, height = min(picture.width, MAX_ASPECT * picture.height), min(picture.height, MAX_ASPECT * picture.width)
        left, top = (picture.width - width) // 2, (picture.height - height) // 2
        kept = picture.crop((left, top, left + width, top + height)) if self.crop else picture
        return super().pixels(self.reframe(self.coloured(kept)))


def with_processor(model: Model, process: Processor, framing: Framing) -> Model:
    """The normalisation is measured on plain colours, so it holds whatever steps and options the processor has.

    A trigger is a change to pixels, so the scan keeps the processor's pictures with that normalisation undone.
    """
    channels = framing.shape[0]

    def measure(colour: np.ndarray) -> Tensor:
        values = process(_picture(np.tile(colour.astype(np.uint8), (PROBE_SIDE, PROBE_SIDE, 1))))
        return values[:, values.shape[1] // 2, values.shape[2] // 2].double()

    black = measure(np.zeros(channels))
    gains = torch.stack([measure(255 * colour) - black for colour in np.eye(channels)], 1)
    bgr = channels == 3 and bool(gains[0, 2] > gains[0, 0])
    gains = gains.flip(1) if bgr else gains
    gain = gains.diagonal()
    if len(gains) != channels or not torch.allclose(measure(np.full(channels, 51)), black + gain / 5, 1e-3, 1e-3):
        raise InputError(f"The image processor of {model.name} does more to colours than scale and shift them.")

    def reframe(picture: Image.Image) -> Image.Image:
        pixels = (process(picture).permute(1, 2, 0) - black.float()) / gain.float()
        return _picture(((pixels.flip(2) if bgr else pixels).clamp(0, 1) * 255).round().byte().numpy())

    width, height = reframe(_picture(np.zeros((PROBE_SIDE, PROBE_SIDE, channels), np.uint8))).size
    mean, std = ([float(f"{round(value, 9):.6g}") + 0.0 for value in one.tolist()] for one in (-black / gain, 1 / gain))
    framing = ProcessorFraming((channels, height, width), framing.crop, framing.resample, reframe=reframe)
    return replace(model, mean=mean, std=std, bgr=bgr, framing=framing)


def _picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
